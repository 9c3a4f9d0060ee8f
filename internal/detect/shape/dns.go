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
	if len(probes) == 0 || e.randomSubdomains(probes) {
		return
	}

	names := probes.Spread(nameOf)
	forTop := func(p *meter.Probe) bool { return nameOf(p) == names.Top }
	// One name may be popular, but is hardly ever all that a server is asked.
	const nearlyAll = 0.9
	doubled := names.TopShare >= 0.45 && e.Excess() >= 0.45
	switch {
	case (names.TopShare >= nearlyAll || doubled) && e.forged(forTop), names.TopShare >= nearlyAll && e.repeatsItself(probes):
		e.Member = forTop
		e.add(2.5, "%s sent %s", e.from(), e.volume())
		e.add(2, "%s of them ask for the same name", incident.Percent(names.TopShare))
	case e.forged(nil):
		e.add(2, "%s sent %s", e.from(), e.volume())
	default:
		return
	}
	e.flood("dns-query-flood")

	forANY := probes.Share(func(p *meter.Probe) bool { return questionOf(p).kind == dnsTypeANY })
	if forANY >= 0.5 {
		e.add(2, "%s ask for ANY, which only amplification has a use for", incident.Percent(forANY))
	}
	if e.forged(e.Member) {
		e.add(2, "no source asks twice, whereas real resolvers come back")
		return
	}
	e.add(2, "each source asks again and again, though resolvers cache answers")
	// A load test or a record that may not be cached looks the same, at a modest rate.
	e.NoticeOnly = !e.Surge() && !e.goesOn() && forANY < 0.5 && e.Rate() < modestRate
}

// forged reports whether the sources of the probes that pass the test, if any, never repeat.
func (e *exam) forged(test func(*meter.Probe) bool) bool {
	all := make(detect.Probes, 0, len(e.Burst.Probes))
	for i := range e.Burst.Probes {
		if p := &e.Burst.Probes[i]; test == nil || test(p) {
			all = append(all, p)
		}
	}
	// A server's own clients are among them, and do repeat.
	allowed := 0.01
	if excess := e.Excess(); excess > 0 && test != nil {
		allowed += min(1-excess, 0.3)
	}
	return len(all) >= 100 && all.Spread(detect.Src).Repeated < allowed
}

func (e *exam) repeatsItself(probes detect.Probes) bool {
	const often = 3 // times a second
	return e.packets/e.Burst.Sources() >= max(often*e.Burst.Span(), 1.02) && (e.goesOn() || !e.fromRegulars(probes))
}

// randomSubdomains reports whether one-off, random-looking names in one zone stand out, and if so
// weighs them.
func (e *exam) randomSubdomains(probes detect.Probes) bool {
	const most = 0.4
	oneOff := exceptRepeated(probes, nameOf)
	candidates := probes.Where(func(p *meter.Probe) bool {
		q := questionOf(p)
		return len(q.first) >= shortestRandomWord && len(q.rest) > 0 && oneOff(p)
	})
	share := func() float64 { return float64(len(candidates)) / float64(len(probes)) }
	if !e.standsOut(share(), most) {
		return false
	}
	top := candidates.Spread(zoneOf).Top
	candidates = candidates.Where(func(p *meter.Probe) bool { return zoneOf(p) == top })
	if !e.standsOut(share(), most) || !randomLetters(candidates, func(p *meter.Probe) []byte { return questionOf(p).first }, anyDigit) {
		return false
	}

	e.flood("dns-random-subdomain")
	e.Member = func(p *meter.Probe) bool { return zoneOf(p) == top && oneOff(p) }
	e.add(2.5, "%s sent %s", e.from(), e.volume())
	e.add(4.5, "%s of them ask for random names under %q", incident.Percent(share()), questionOf(candidates[0]).zone())
	return true
}
