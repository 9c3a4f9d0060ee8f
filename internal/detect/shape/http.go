package shape

import (
	"bytes"

	"github.com/weir/weir/internal/detect"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/meter"
)

// From persistent requests a source in one window, the sources are not passing visitors.
const persistent = 8

// minBots is the number of sources below which a flood of requests may be a proxy or a load test.
const minBots = 10

// requestTarget returns the path and the query of a request line, as far as the probe kept it.
func requestTarget(p *meter.Probe) (path, query []byte) {
	_, target, _ := bytes.Cut(p.Payload(), []byte(" "))
	target, _, _ = bytes.Cut(target, []byte(" "))
	path, query, _ = bytes.Cut(target, []byte("?"))
	return path, query
}

func pathOf(p *meter.Probe) uint64 {
	path, _ := requestTarget(p)
	return digest(path)
}

func queryOf(p *meter.Probe) uint64 {
	_, query := requestTarget(p)
	return digest(query)
}

func lastSegment(p *meter.Probe) []byte {
	path, _ := requestTarget(p)
	return path[bytes.LastIndexByte(path, '/')+1:]
}

func atTopLevel(p *meter.Probe) bool {
	path, _ := requestTarget(p)
	return bytes.LastIndexByte(path, '/') == 0
}

// pathShape is the same for paths in one folder that all have, or all lack, a file extension.
func pathShape(p *meter.Probe) uint64 {
	path, _ := requestTarget(p)
	name := lastSegment(p)
	return digest(path[:len(path)-len(name)]) + uint64(min(bytes.Count(name, []byte(".")), 1))
}

// habit is what a flood of requests asks for.
type habit struct {
	member       func(*meter.Probe) bool
	onePath      bool // or else a new one each time
	dodgesCaches bool
}

// habitOf finds a kind of request that stands out, if there is one.
func (e *exam) habitOf(probes detect.Probes) (habit, bool) {
	paths := probes.Spread(pathOf)
	forTop := func(p *meter.Probe) bool { return pathOf(p) == paths.Top }
	// Real visitors ask for the same path, but with no query or a few.
	newQuery := exceptRepeated(probes, queryOf)
	dodging := func(p *meter.Probe) bool { return forTop(p) && newQuery(p) }
	if e.standsOut(probes.Share(dodging), 0.5) {
		return habit{dodging, true, true}, true
	}
	if paths.TopShare >= 0.7 {
		return habit{forTop, true, false}, true
	}

	oneOff := exceptRepeated(probes, pathOf)
	shape := probes.Where(oneOff).Spread(pathShape).Top
	novel := func(p *meter.Probe) bool { return oneOff(p) && pathShape(p) == shape }
	asking := probes.Where(novel)
	// An API's ids are all different too, but are decimal or hexadecimal, and follow a resource's name.
	alphabet := moreThanHex
	if asking.Share(atTopLevel) > 0.5 {
		alphabet = anyDigit
	}
	random := randomLetters(asking, lastSegment, alphabet)
	share := float64(len(asking)) / float64(len(probes))
	return habit{novel, false, random}, share >= 0.7 || random && e.standsOut(share, 0.7)
}

// httpRequests weighs plain-text requests. A flash crowd also wants one page, but each visitor
// asks once and then fetches what the page refers to; bots ask again and again.
func (e *exam) httpRequests() {
	h, found := e.habitOf(e.Probes())
	if !found {
		return
	}
	asking := e.Probes().Where(h.member)
	share := float64(len(asking)) / float64(len(e.Probes()))
	perSource := e.packets / e.Burst.Sources()
	eachSecond := perSource / max(e.Burst.Span(), 0.01)
	hammering := perSource >= 2.5 && eachSecond >= 5
	// Browsers' cookies and referrers give their requests hundreds of lengths.
	stamped := h.dodgesCaches && len(asking) >= 50 && asking.Spread(detect.Length).Repeated >= 0.85
	// A large botnet takes seconds to come round again, but a few of its members do so at once.
	returning := perSource >= persistent || perSource >= 3 && share >= 0.9 && e.Surge() ||
		h.dodgesCaches && (perSource >= 2.5 || (stamped || e.Surge()) && asking.Spread(detect.Src).Repeated >= 0.04)
	if !e.goesOn() && (!hammering && !returning || behindNAT(asking) || !h.dodgesCaches && e.fromRegulars(asking)) {
		return
	}

	e.flood("http-flood")
	e.Member, e.SourcesProven = h.member, true
	// The clients of an API may ask all day, though hardly this fast for one thing.
	const frantic = 20
	plausible := !h.dodgesCaches && (!h.onePath || !e.Surge() && !e.goesOn() && eachSecond < frantic)
	e.NoticeOnly = e.Burst.Sources() < minBots || plausible
	e.add(2, "%s sent %s", e.from(), e.volume())
	if h.onePath {
		path, _ := requestTarget(asking[0])
		e.add(2, "%s of them ask for the path %q", incident.Percent(share), path)
	} else {
		e.add(2, "%s of them ask for a path that no other does", incident.Percent(share))
	}
	if h.dodgesCaches {
		e.add(1, "each has a new random part, which gets it past caches")
	}
	switch {
	case hammering:
		e.add(2, "each source sends %s requests a second", incident.About(eachSecond))
	case h.dodgesCaches && perSource >= persistent:
		e.add(1.5, "each source has sent %s of them", incident.About(perSource))
	case stamped:
		e.add(1.5, "they have only a few lengths, unlike the requests of different browsers")
	case e.goesOn() && (h.dodgesCaches || e.Surge()):
		e.add(1.5, "they carry on the pattern of the attack")
	}
}

// behindNAT reports whether the sources that repeat themselves are gateways, which show the
// differing TTLs of the many machines behind them.
func behindNAT(probes detect.Probes) bool {
	first := make(map[uint64]uint8, len(probes))
	var repeats, differing int
	for _, p := range probes {
		ttl, seen := first[detect.Src(p)]
		if !seen {
			first[detect.Src(p)] = p.TTL
			continue
		}
		repeats++
		if ttl != p.TTL {
			differing++
		}
	}
	return differing > repeats/4
}
