package judge

import (
	"maps"
	"math"
	"net/netip"
	"slices"

	"github.com/weir/weir/internal/detect"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/meter"
	"github.com/weir/weir/internal/traffic"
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
	foundAt       int64 // the first finding in this window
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
	gaugedAt  int64                   // the time of the latest probe that was held against the rules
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
	transit  bool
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

	told  told
	cover coverage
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
		return d.claims(c.Suspect, c.Burst.Signal) || d.preludes.Has(c.Burst.Signal)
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

// absorb takes over another dossier's bursts and all that it has filed.
func (d *dossier) absorb(o *dossier) {
	d.held = append(d.held, o.held...)
	d.told.absorb(&o.told)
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
	for _, a := range slices.SortedFunc(maps.Keys(o.senders), traffic.Addr.Compare) {
		d.senders.add(a, o.senders[a], maxSenders)
	}
	for _, s := range o.samples.kept {
		d.samples.add(s, o.samples.weight)
	}
}

// rate is the packets a second of the dossier's running windows, or zero once it has gone quiet.
func (d *dossier) rate(now int64) (rate float64) {
	if now-d.latestSign() > 2*second {
		return 0
	}
	for _, cl := range d.held {
		b := cl.suspect.Bursts[cl.signal]
		if now-b.Start < meter.TickLength {
			return math.Inf(1) // it has just filled a window
		}
		rate += float64(b.Packets) / meter.Seconds(now-b.Start)
	}
	return rate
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
