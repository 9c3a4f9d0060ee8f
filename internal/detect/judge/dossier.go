package judge

import (
	"net/netip"
	"slices"

	"github.com/weir/weir/internal/detect"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/meter"
)

// finding is the judge's decision on one window of one burst.
type finding struct {
	kind          incident.Kind
	severity      incident.Severity
	score         float64
	packets       uint64
	vectors       []string
	evidence      []incident.Evidence
	member        func(*meter.Probe) bool
	sourcesProven bool
}

func (f *finding) outranks(o *finding) bool {
	if f.severity != o.severity {
		return f.severity == incident.Attack
	}
	return f.kind != incident.Anomaly && o.kind == incident.Anomaly
}

// claim is a burst that a dossier holds.
type claim struct {
	suspect *meter.Suspect
	signal  flow.Signal
	// companion is set for a signal that comes with one of the attack's vectors.
	companion bool
	member    func(*meter.Probe) bool // of a companion; nil takes all
}

// strand is what one signal contributes to a dossier.
type strand struct {
	best    *finding // the evidence that is shown; nil for a mere companion
	packets float64
	// usual is how many of those packets the baseline would have expected anyway.
	usual      float64
	filedUntil int64
}

// dossier is an open incident.
type dossier struct {
	target   netip.Prefix
	remote   bool
	kind     incident.Kind // Exhaustion if any vector is, since that decides how long to wait
	severity incident.Severity
	held     []claim

	// Clock readings. start and end come from filed windows; lastSign includes running ones.
	start, detected, end, lastSign int64

	strands    [flow.Signals]strand
	companions flow.Set
	preludes   flow.Set
	vectors    map[string]float64 // packets by vector
	sources    float64
	timeline   timeline
	samples    sampler
	senders    senders
}

func newDossier(target netip.Prefix, c *detect.Case, deep bool) *dossier {
	d := &dossier{
		target: target, remote: c.Suspect.Remote, kind: c.Kind, severity: incident.Notice,
		detected: c.Now, vectors: map[string]float64{}, senders: senders{}, samples: sampler{limit: fewSamples},
	}
	if deep && c.Kind != incident.Anomaly {
		d.samples.limit = deepSamples
	}
	return d
}

// takes reports whether a finding on an overlapping target belongs here.
func (d *dossier) takes(target netip.Prefix, c *detect.Case, f *finding) bool {
	switch {
	case f.kind == incident.Anomaly || d.kind == incident.Anomaly:
		return f.kind == d.kind
	case f.severity == incident.Notice && d.severity == incident.Attack:
		// Weak evidence keeps a vector going, but does not add one.
		return d.claims(c.Suspect, c.Burst.Signal)
	default:
		return d.target == target || d.follows(c.Suspect)
	}
}

func (d *dossier) claimOn(s *meter.Suspect, signal flow.Signal) *claim {
	for i := range d.held {
		if cl := &d.held[i]; cl.suspect == s && cl.signal == signal {
			return cl
		}
	}
	return nil
}

func (d *dossier) claims(s *meter.Suspect, signal flow.Signal) bool {
	return d.claimOn(s, signal) != nil
}

func (d *dossier) follows(s *meter.Suspect) bool {
	return slices.ContainsFunc(d.held, func(cl claim) bool { return cl.suspect == s })
}

// withPorts are the companions to which the finding's own test of membership applies.
var withPorts = flow.SetOf(flow.Datagram, flow.Stream)

// confirm records that the burst's running window shows the incident.
func (d *dossier) confirm(c *detect.Case, f *finding, target netip.Prefix) {
	b := c.Burst
	b.Confirmed = f.severity == incident.Attack
	d.lastSign = max(d.lastSign, b.Last)
	if d.kind != incident.Anomaly {
		d.target = span(d.target, target)
	}
	if f.kind == incident.Exhaustion {
		d.kind = f.kind
	}
	if f.severity == incident.Attack && d.severity != incident.Attack {
		d.severity, d.detected = incident.Attack, c.Now
	}
	d.strands[b.Signal].offer(f)

	d.hold(c.Suspect, b.Signal)
	if f.severity != incident.Attack {
		return
	}
	c.Suspect.Freeze()
	c.Suspect.Claim(b.Signal, d.target)
	d.companions |= c.Companions
	d.preludes |= c.Preludes
	for signal := range c.Companions.Each {
		if cl := d.hold(c.Suspect, signal); cl != nil {
			cl.companion = true
			if withPorts.Has(signal) {
				cl.member = f.member
			}
			c.Suspect.Claim(signal, d.target)
		}
	}
}

// offer keeps the most telling finding: the surest, and of those about as sure, the largest.
func (s *strand) offer(f *finding) {
	switch best := s.best; {
	case f == nil:
	case best == nil, f.outranks(best):
		s.best = f
	case best.outranks(f):
	case f.score > best.score+1, f.score >= best.score-1 && f.packets > best.packets:
		s.best = f
	}
}

// hold returns the claim on a burst, or nil if the meter has no room for it.
func (d *dossier) hold(s *meter.Suspect, signal flow.Signal) *claim {
	if s.Hold(signal) == nil {
		return nil
	}
	if !d.claims(s, signal) {
		d.held = append(d.held, claim{suspect: s, signal: signal})
	}
	return d.claimOn(s, signal)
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
	if level, source := cl.suspect.Usual(b.Signal); source >= meter.Young {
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
		probes = trimCalm(probes, weight, usual, d.start == 0 || b.Start > d.end+companionSlack)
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
		if f.member == nil {
			d.strands[b.Signal].usual += usual * meter.Seconds(end-start)
		}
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
		if cl.signal == of.signal && cl.suspect != of.suspect && contains(of.suspect.Prefix, cl.suspect.Prefix) {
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

// trimCalm cuts off the ends of a window in which packets came no faster than in peacetime, or
// far slower than in the rest of it.
func trimCalm(probes detect.Probes, weight, usual float64, lead bool) detect.Probes {
	const calmShare = 0.1
	span := meter.Seconds(probes[len(probes)-1].Time - probes[0].Time)
	if span == 0 {
		return probes
	}
	mean := weight * float64(len(probes)) / span
	calm := min(2*usual+calmShare*mean, mean)
	// The surplus over the calm rate is lowest where the attack begins and highest where it ends.
	var first, last int
	var lowest, highest float64
	for i, p := range probes {
		surplus := weight*float64(i) - calm*meter.Seconds(p.Time-probes[0].Time)
		if surplus >= highest {
			last, highest = i, surplus
		}
		if lead && surplus < lowest {
			first, lowest = i, surplus
		}
	}
	if first > last {
		return probes
	}
	return probes[first : last+1]
}

// absorb takes over another dossier's bursts and all that it has filed.
func (d *dossier) absorb(o *dossier) {
	d.held = append(d.held, o.held...)
	if o.kind == incident.Exhaustion {
		d.kind = o.kind
	}
	d.detected = min(d.detected, o.detected)
	if o.start != 0 {
		d.extend(o.start, o.end)
	}
	d.lastSign = max(d.lastSign, o.lastSign)
	for i, s := range o.strands {
		d.strands[i].offer(s.best)
		d.strands[i].packets += s.packets
		d.strands[i].usual += s.usual
	}
	d.companions |= o.companions
	d.preludes |= o.preludes
	for v, packets := range o.vectors {
		d.vectors[v] += packets
	}
	d.sources = max(d.sources, o.sources)
	d.timeline.absorb(&o.timeline)
	for a, c := range o.senders {
		d.senders.add(a, c, maxSenders+len(o.senders)) // with no limit, the order cannot matter
	}
	for _, s := range o.samples.kept {
		d.samples.add(s, o.samples.weight)
	}
}

// signals returns the signals that the dossier holds or has filed.
func (d *dossier) signals() flow.Set {
	var set flow.Set
	for _, cl := range d.held {
		set |= flow.SetOf(cl.signal)
	}
	return set
}

// found returns the signals that have evidence of their own.
func (d *dossier) found() flow.Set {
	var set flow.Set
	for signal := range flow.Signals {
		if d.strands[signal].best != nil {
			set |= flow.SetOf(signal)
		}
	}
	return set
}
