package shape

import (
	"bytes"
	"encoding/binary"

	"github.com/weir/weir/internal/detect"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/meter"
)

const (
	dnsHeaderLength = 12
	dnsTypeANY      = 255
)

// question is a DNS message's first question, as far as a probe kept it.
type question struct {
	first, rest []byte // the first label, and the others in wire form
	kind        uint16
}

func questionOf(p *meter.Probe) question {
	message := p.Payload()
	if len(message) <= dnsHeaderLength {
		return question{}
	}
	name := message[dnsHeaderLength:]
	end := 0
	for end < len(name) && name[end] != 0 {
		end += 1 + int(name[end])
	}
	var q question
	if end+3 <= len(name) {
		q.kind = binary.BigEndian.Uint16(name[end+1:])
	}
	end = min(end, len(name))
	if end > 0 {
		split := min(1+int(name[0]), end)
		q.first, q.rest = name[1:split], name[split:end]
	}
	return q
}

// zone returns the last two labels of the name's parent, in lower case, joined by dots.
func (q question) zone() []byte {
	var labels [][]byte
	for rest := q.rest; len(rest) > 0; {
		end := min(1+int(rest[0]), len(rest))
		labels, rest = append(labels, rest[1:end]), rest[end:]
	}
	return bytes.ToLower(bytes.Join(labels[max(len(labels)-2, 0):], []byte(".")))
}

// nameOf ignores letter case, which resolvers scramble on purpose.
func nameOf(p *meter.Probe) uint64 {
	q := questionOf(p)
	var h uint64
	for _, part := range [][]byte{q.first, q.rest} {
		for _, c := range part {
			h = (h ^ uint64(c|0x20)) * 0x100000001b3
		}
	}
	return h
}

func zoneOf(p *meter.Probe) uint64 { return digest(questionOf(p).zone()) }

// dnsQueries weighs queries by what they ask. The server answers a flood like anything else, and
// real resolvers open a new flow for each query, so neither silence nor flows tell anything.
func (e *exam) dnsQueries() {
	probes := e.Probes().Where(func(p *meter.Probe) bool { return p.Captured > dnsHeaderLength })
	if len(probes) == 0 {
		return
	}
	names := probes.Spread(nameOf)
	perSource := e.packets / e.Burst.Sources()
	spoofed := perSource < 1.25

	switch zone, share := e.randomSubdomains(probes); {
	case share >= 0.4:
		e.flood("dns-random-subdomain")
		e.add(2.5, "%s sent %s", e.from(), e.volume())
		e.add(4.5, "%s of them ask for random names under %q", incident.Percent(share), zone)
	case names.TopShare >= 0.5:
		e.flood("dns-query-flood")
		e.Member = func(p *meter.Probe) bool { return nameOf(p) == names.Top }
		e.add(2.5, "%s sent %s", e.from(), e.volume())
		e.add(2, "%s of them ask for the same name", incident.Percent(names.TopShare))
		if eachSecond := perSource / max(e.Burst.Span(), 0.01); eachSecond >= 3 && !spoofed {
			e.add(2, "each source asks %s times a second, though resolvers cache answers", incident.About(eachSecond))
		}
	case spoofed:
		e.flood("dns-query-flood")
		e.add(2, "%s sent %s", e.from(), e.volume())
	default:
		return
	}
	if spoofed {
		e.add(2, "almost every query has a new source, whereas real resolvers come back")
	}
	if share := probes.Share(func(p *meter.Probe) bool { return questionOf(p).kind == dnsTypeANY }); share >= 0.5 {
		e.add(2, "%s ask for ANY, which only amplification has a use for", incident.Percent(share))
	}
}

// randomSubdomains returns the zone with the most one-off, random-looking names, and their share
// of the probes. If that is not zero, it narrows the case to them.
func (e *exam) randomSubdomains(probes detect.Probes) (zone []byte, share float64) {
	oneOff := exceptRepeated(probes, nameOf)
	candidates := probes.Where(func(p *meter.Probe) bool {
		q := questionOf(p)
		return len(q.first) >= shortestRandomWord && len(q.rest) > 0 && oneOff(p)
	})
	if len(candidates) < len(probes)/3 {
		return nil, 0
	}
	top := candidates.Spread(zoneOf).Top
	candidates = candidates.Where(func(p *meter.Probe) bool { return zoneOf(p) == top })
	if !randomLetters(candidates, func(p *meter.Probe) []byte { return questionOf(p).first }) {
		return nil, 0
	}
	if share = float64(len(candidates)) / float64(len(probes)); share >= 0.4 {
		e.Member = func(p *meter.Probe) bool { return zoneOf(p) == top && oneOff(p) }
	}
	return questionOf(candidates[0]).zone(), share
}
