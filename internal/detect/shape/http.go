package shape

import (
	"bytes"
	"hash/crc32"

	"github.com/weir/weir/internal/detect"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/meter"
)

// minBots is the number of sources below which a flood of requests may be a proxy or a load test.
const minBots = 10

// digest is the same in every run, unlike the runtime's hashes, so that ties break alike.
func digest(b []byte) uint64 { return uint64(crc32.ChecksumIEEE(b)) }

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

// httpRequests weighs plain-text requests. A flash crowd also wants one page, but each visitor
// asks once and then fetches what the page refers to; bots ask again and again.
func (e *exam) httpRequests() {
	probes := e.Probes()
	paths := probes.Spread(pathOf)
	onePath, randomPaths := paths.TopShare >= 0.7, paths.Repeated <= 0.3
	if !onePath && !randomPaths {
		return
	}
	perSource := e.packets / e.Burst.Sources()
	eachSecond := perSource / max(e.Burst.Span(), 0.01)
	hammering := perSource >= 2.5 && eachSecond >= 5
	if !hammering && perSource < 8 || behindNAT(probes) {
		return
	}

	e.flood("http-flood")
	e.SourcesProven, e.NoticeOnly = true, e.Burst.Sources() < minBots
	e.add(2, "%s sent %s", e.from(), e.volume())
	if onePath {
		e.Member = func(p *meter.Probe) bool { return pathOf(p) == paths.Top }
		asking := probes.Where(e.Member)
		path, _ := requestTarget(asking[0])
		e.add(2, "%s of them ask for the path %q", incident.Percent(paths.TopShare), path)
		if asking.Spread(queryOf).Repeated < 0.5 {
			e.add(1, "the query keeps changing, which gets past caches")
		}
	} else {
		e.Member = exceptRepeated(probes, pathOf)
		e.add(2, "%s of them ask for a path that no other does", incident.Percent(1-paths.Repeated))
	}
	if hammering {
		e.add(2, "each source sends %s requests a second", incident.About(eachSecond))
	}
}

// exceptRepeated returns a test that rejects the values that several of the probes share.
func exceptRepeated(probes detect.Probes, field func(*meter.Probe) uint64) func(*meter.Probe) bool {
	seen := make(map[uint64]int, len(probes))
	for _, p := range probes {
		seen[field(p)]++
	}
	return func(p *meter.Probe) bool { return seen[field(p)] < 2 }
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
