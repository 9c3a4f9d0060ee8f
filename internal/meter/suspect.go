package meter

import (
	"net/netip"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/traffic"
)

// DefaultRunLength is how many consecutive packets a suspect keeps for detectors that want them.
const DefaultRunLength = 125

// Observation is a packet and how it stood.
type Observation struct {
	traffic.Record
	Verdict flow.Verdict
}

// Suspect is a target that is under examination.
type Suspect struct {
	Prefix netip.Prefix
	// Remote is set for an address outside the own networks.
	Remote bool
	Bursts [flow.Signals]*Burst
	// Run is up to Config.RunLength consecutive packets, of any signal, from the latest window's start.
	Run []Observation

	meter   *Meter
	id      targetID
	wide    bool
	base    Counts // all finished seconds
	open    flow.Set
	held    flow.Set
	cover   netip.Prefix // the part of Prefix that the claimed signals go to
	keepTil [flow.Signals]int64
}

// Totals returns running counts, whose differences say what the suspect received.
func (s *Suspect) Totals() Counts {
	c := s.base
	c.add(&s.target().counts, 1)
	return c
}

func (s *Suspect) target() *target { return s.meter.targets.at(s.id) }

// Usual returns the baseline of a signal's packets.
func (s *Suspect) Usual(signal flow.Signal) (Level, Source) {
	b, source := s.meter.reference(s.id)
	return b.series[signal].level(), source
}

// Claimed returns the signals that have been found to be an attack on the suspect.
func (s *Suspect) Claimed() flow.Set { return s.target().claimed }

// Hold keeps the signal under examination until Release, and returns its burst. That is nil if
// there is no room for one.
func (s *Suspect) Hold(signal flow.Signal) *Burst {
	b := s.meter.watch(s.id, signal)
	if b != nil {
		s.held |= flow.SetOf(signal)
	}
	return b
}

// Claim says that the signal's packets to cover are an attack. They are then left out of wider
// prefixes and the peacetime samples, and raise no further suspicion inside cover.
func (s *Suspect) Claim(signal flow.Signal, cover netip.Prefix) {
	t := s.target()
	if !t.claimed.Has(signal) {
		// The prefixes have counted the attack up to now.
		for id := t.parent; id != 0; id = s.meter.targets.at(id).parent {
			s.meter.targets.baselines[id].freeze(s.meter.targets.second + 1)
		}
	}
	t.claimed |= flow.SetOf(signal)
	s.cover = cover
}

// Release undoes Hold and Claim.
func (s *Suspect) Release(signal flow.Signal) {
	s.held &^= flow.SetOf(signal)
	s.target().claimed &^= flow.SetOf(signal)
}

// Freeze keeps the last minute or two, and the next five, out of the suspect's baselines.
func (s *Suspect) Freeze() {
	s.meter.targets.baselines[s.id].freeze(s.meter.targets.second + freezeAfter)
}

// Covered reports whether an attack on a wider prefix already accounts for the signal here.
func (s *Suspect) Covered(signal flow.Signal) bool { return s.meter.covered(s.id, signal) }

func (m *Meter) covered(id targetID, signal flow.Signal) bool {
	t := m.targets.at(id)
	if t.claimed.Has(signal) {
		return false // its prefixes do not get to see these packets
	}
	for p := m.targets.at(t.parent); p != m.targets.at(0); p = m.targets.at(p.parent) {
		if p.claimed.Has(signal) && m.suspects[p.suspect-1].cover.Overlaps(t.key.prefix()) {
			return true
		}
	}
	return false
}

// Renew ends the window of a held signal now, so that what comes next is judged by itself. It is
// for use between loads.
func (s *Suspect) Renew(signal flow.Signal) {
	s.meter.look(s.Bursts[signal], WindowEnd)
	s.meter.startWindow(s.Bursts[signal], false)
}
