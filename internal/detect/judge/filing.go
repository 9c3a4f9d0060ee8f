package judge

import (
	"net/netip"
	"slices"
	"sort"

	"github.com/weir/weir/internal/detect"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/meter"
	"github.com/weir/weir/internal/rule"
)

// fileWindow adds a finished window to the dossier that holds its burst.
func (j *Judge) fileWindow(s *meter.Suspect, b *meter.Burst) {
	f := j.findings[b]
	defer delete(j.findings, b)
	for _, d := range j.open {
		if cl := d.claimOn(s, b.Signal); j.fileIn(d, cl, f) {
			j.gaugeBurst(d, cl)
			return
		}
	}
}

// fileIn adds the window of a claim's burst to the dossier, if there is a claim and the window belongs there.
func (j *Judge) fileIn(d *dossier, cl *claim, f *finding) bool {
	if f != nil && (f.kind == incident.Anomaly) != (d.kind == incident.Anomaly) {
		f = nil // such as a surge that was found before the attack took this signal
	}
	if cl == nil || f == nil && !cl.companion {
		return false
	}
	b := cl.suspect.Bursts[cl.signal]
	d.file(cl, b, f)
	if f != nil && f.sourcesProven {
		j.fileSenders(d, b, f)
	}
	return true
}

// companionSlack is how far outside the attack's own span a companion's packets still count.
const companionSlack = 5 * meter.TickLength

// file adds a finished window. The finding is nil for a companion's.
func (d *dossier) file(cl *claim, b *meter.Burst, f *finding) {
	if len(b.Probes) == 0 {
		return
	}
	weight := float64(b.Packets) / float64(len(b.Probes))
	var usual float64
	if level, source := cl.suspect.Usual(b.Signal); source >= meter.Young && (f == nil || f.member == nil) {
		usual = level.Rate()
	}
	member, until := cl.member, d.latestSign()+companionSlack
	if f != nil {
		member, until = f.member, b.Last
	}
	narrower := d.narrowerClaims(cl)
	probes := make(detect.Probes, 0, len(b.Probes))
	for i := range b.Probes {
		p := &b.Probes[i]
		dst := p.Dst.Netip()
		counted := slices.ContainsFunc(narrower, func(n netip.Prefix) bool { return n.Contains(dst) })
		if d.target.Contains(dst) && !counted && p.Time <= until && (member == nil || member(p)) {
			probes = append(probes, p)
		}
	}
	if len(probes) == 0 {
		return
	}

	packets := 0.0
	if f != nil {
		whole := probes
		foundAt := f.foundAt
		if b.Start <= d.end+companionSlack {
			foundAt = b.Start // it carries on from the window before
		}
		probes = trimCalm(probes, weight, usual, foundAt)
		start, end := probes[0].Time, probes[len(probes)-1].Time
		if (probes[0] == whole[0] && f.member == nil || start-b.Start < meter.TickLength) && b.Onset > d.strands[b.Signal].filedUntil {
			start = b.Onset
			packets = float64(b.Earlier)
			d.timeline.spread(b.Onset, b.Start, packets, packets*float64(b.Bytes)/float64(b.Packets))
		}
		if b.Last-end < meter.TickLength/10 {
			end = b.Last
		}
		d.extend(start, end)
		d.strands[b.Signal].filedUntil = b.Last
		d.sources = max(d.sources, b.Sources())
		d.strands[b.Signal].usual += usual * meter.Seconds(end-start)
	}

	// Scaling by the window's true mean size takes the sampling noise out of the bit rate.
	var sampledBytes float64
	for i := range b.Probes {
		sampledBytes += float64(b.Probes[i].WireLen)
	}
	bytesWeight := float64(b.Bytes) / max(sampledBytes, 1)
	for _, p := range probes {
		d.timeline.add(p.Time, weight, bytesWeight*float64(p.WireLen))
		d.samples.add(sample{p.Sample, p.Key, b.Signal}, weight)
	}
	packets += weight * float64(len(probes))
	d.strands[b.Signal].packets += packets
	if f != nil {
		for _, v := range f.vectors {
			d.vectors[v] += packets
		}
	}
}

// narrowerClaims returns the parts of a claim's prefix whose own bursts have the same packets.
func (d *dossier) narrowerClaims(of *claim) []netip.Prefix {
	var parts []netip.Prefix
	for _, cl := range d.held {
		if cl.signal == of.signal && cl.suspect != of.suspect && rule.Covers(of.suspect.Prefix, cl.suspect.Prefix) {
			parts = append(parts, cl.suspect.Prefix)
		}
	}
	return parts
}

// latestSign includes the packets that have come since a running window was confirmed.
func (d *dossier) latestSign() int64 {
	last := d.lastSign
	for _, cl := range d.held {
		if b := cl.suspect.Bursts[cl.signal]; b.Confirmed {
			last = max(last, b.Last)
		}
	}
	return last
}

func (d *dossier) extend(start, end int64) {
	if d.start == 0 || start < d.start {
		d.start = start
	}
	d.end = max(d.end, end)
	d.lastSign = max(d.lastSign, end)
}

// trimCalm cuts off the ends of a window in which packets came much more slowly than in the rest.
// Each probe stands for weight packets.
func trimCalm(probes detect.Probes, weight, usual float64, foundAt int64) detect.Probes {
	rate := func(part detect.Probes) float64 {
		return weight * float64(len(part)-1) / max(meter.Seconds(part[len(part)-1].Time-part[0].Time), 1e-9)
	}
	// The surplus over a calm rate is lowest where the attack begins and highest where it ends.
	extremes := func(probes detect.Probes, calm float64) (lowest, highest int) {
		var least, most float64
		for i, p := range probes {
			surplus := weight*float64(i) - calm*meter.Seconds(p.Time-probes[0].Time)
			if surplus < least {
				lowest, least = i, surplus
			}
			if surplus >= most {
				highest, most = i, surplus
			}
		}
		return lowest, highest
	}

	const fewest, stepUp, fading = 20, 1.5, 0.1
	// It cannot have begun after it was found.
	if found := sort.Search(len(probes), func(i int) bool { return probes[i].Time > foundAt }); found > fewest {
		early := probes[:found]
		if first, _ := extremes(early, rate(early)); first > 0 && found-first >= fewest && rate(early[first:]) > stepUp*rate(early[:first+1]) {
			probes = probes[first:]
		}
	}
	// An attack may fade, so its end is where it falls to near the usual.
	if _, last := extremes(probes, min(2*usual+fading*rate(probes), 0.7*rate(probes))); last > 0 {
		probes = probes[:last+1]
	}
	return probes
}
