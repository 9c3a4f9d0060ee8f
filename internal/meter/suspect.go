package meter

import (
	"net/netip"
	"time"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/traffic"
)

// MaxSuspects is the number of targets that can be under examination at once.
const MaxSuspects = 256

const (
	// RunLength is how many consecutive packets a suspect keeps for detectors that want them.
	RunLength = 125
	// A burst that nobody holds is let go after this long without a suspicious second.
	patience = int64(30 * time.Second)
	// Audits and changes in volume need less: they raise their burst again if they go on.
	briefPatience = int64(3 * time.Second)
)

// suspicion is how many unproved packets in a second put a host under examination, and wideFactor
// how many times that a prefix needs. It only has to be below what any detector would call an
// attack, and is a power of two from four up.
var suspicion = [flow.Signals]uint32{
	flow.SYN: 64, flow.BareSYN: 32, flow.SYNACK: 64, flow.StrayACK: 128, flow.StrayData: 128,
	flow.StrayFIN: 128, flow.StrayRST: 64, flow.OddFlags: 32, flow.Handshake: 32, flow.HTTPRequest: 32,
	flow.Trickle: 4, flow.ClosedWindow: 4, flow.Datagram: 64, flow.Stream: 256, flow.Reflected: 8,
	flow.DNSQuery: 256, flow.QUICInitial: 64, flow.ICMP: 64, flow.ICMPError: 16, flow.Fragment: 16,
	flow.Tunnel: 64, flow.OtherIP: 64,
}

const wideFactor = 8

// hostOnly are the signals of attacks on an application, which mean nothing summed over a prefix.
var hostOnly = flow.SetOf(flow.Handshake, flow.HTTPRequest, flow.Trickle, flow.ClosedWindow, flow.Stream)

// Observation is a packet and how it stood.
type Observation struct {
	traffic.Record
	Verdict flow.Verdict
}

// Suspect is a target that is under examination.
type Suspect struct {
	Prefix netip.Prefix
	// Remote is set for an address outside the own networks, which own hosts are sending to.
	Remote bool
	Bursts [flow.Signals]*Burst
	// Run is up to RunLength consecutive packets, of any signal, from the latest window's start.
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

// Total returns the running count of one signal.
func (s *Suspect) Total(signal flow.Signal) Cell {
	a, b := s.base.Signals[signal], s.target().counts.Signals[signal]
	return Cell{a.Bytes + b.Bytes, a.Packets + b.Packets, a.Proved + b.Proved}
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

// consider is stage 1's test of a doubtful signal.
func (m *Meter) consider(id targetID, signal flow.Signal) {
	t := m.targets.at(id)
	cell, needed := t.counts.Signals[signal], suspicion[signal]
	if t.key.length < 128 {
		if hostOnly.Has(signal) {
			return
		}
		needed *= wideFactor
	}
	// The more suspects there are, the more it takes to be one, up to 16 times.
	needed <<= len(m.suspects) / (MaxSuspects / 4)
	// Checking at each multiple spares a busy target the work in between.
	if cell.Packets&(needed-1) != 0 || cell.Packets < needed+cell.Proved+cell.Proved/4 {
		return
	}
	if b := &m.targets.baselines[id]; b.mature() && b.series[signal].level().Z(float64(cell.Packets)) < clipAt {
		return
	}
	if m.covered(id, signal) {
		m.targets.baselines[id].freeze(m.targets.second + freezeAfter)
		return
	}
	if b := m.watch(id, signal); b != nil {
		b.Audit = false
		b.suspect.keepTil[signal] = m.now + patience
	}
}

func (m *Meter) raiseChange(id targetID, signal flow.Signal, c Change) {
	if m.targets.at(id).key.remote || m.covered(id, signal) {
		return
	}
	if b := m.watch(id, signal); b != nil {
		if b.Packets == 0 && b.Change == nil && b.Start == m.now && !signal.Doubtful() {
			// Change detection needs a few seconds, whose packets are estimated from the last one's.
			b.Onset = max(c.Since, c.At-longestWindow)
			b.Earlier = uint64(float64(m.targets.at(id).counts.Signals[signal].Packets) * Seconds(c.At-b.Onset))
		}
		if b.Change == nil || b.Change.At != c.At {
			b.Change = &c
		}
		b.Audit = false
		b.suspect.keepTil[signal] = max(b.suspect.keepTil[signal], m.now+briefPatience)
	}
}

// watch returns the target's burst for the signal, and opens it if need be.
func (m *Meter) watch(id targetID, signal flow.Signal) *Burst {
	t := m.targets.at(id)
	if t.suspect != 0 && m.suspects[t.suspect-1].Bursts[signal] != nil {
		return m.suspects[t.suspect-1].Bursts[signal]
	}
	if !m.makeRoom(t, signal) {
		m.unexamined++
		return nil
	}
	s := m.suspectOf(id)
	var b *Burst
	if n := len(m.spareBursts); n > 0 {
		b, m.spareBursts = m.spareBursts[n-1], m.spareBursts[:n-1]
	} else if m.bursts < deepBursts {
		b = newBurst(deepProbes)
	} else {
		b = newBurst(fewProbes)
	}
	m.bursts++
	b.Signal, b.suspect, b.Change, b.Audit, b.Last = signal, s, nil, false, m.now
	s.Bursts[signal], s.keepTil[signal] = b, m.now+briefPatience
	s.open |= flow.SetOf(signal)
	m.startWindow(b, true)
	return b
}

func (m *Meter) suspectOf(id targetID) *Suspect {
	t := m.targets.at(id)
	if t.suspect == 0 {
		m.suspects = append(m.suspects, &Suspect{
			Prefix: t.key.prefix(), Remote: t.key.remote, Run: make([]Observation, 0, RunLength),
			meter: m, id: id, wide: t.key.length < 128,
		})
		t.suspect = uint16(len(m.suspects))
	}
	return m.suspects[t.suspect-1]
}

// makeRoom drops the slowest burst that nobody holds, if the tables are full and the newcomer
// is much faster. Otherwise many mild suspects could hide a flood.
func (m *Meter) makeRoom(t *target, signal flow.Signal) bool {
	needsSuspect := t.suspect == 0 && len(m.suspects) == MaxSuspects
	if !needsSuspect && m.bursts < maxBursts {
		return true
	}
	least := float64(t.counts.Signals[signal].Packets) / 2
	if m.looking || least <= m.refusedRate {
		return false // the observer may be using any of them, or a like search has just failed
	}
	var slowest *Burst
	for _, s := range m.suspects {
		if needsSuspect && s.held != 0 {
			continue
		}
		var weakest *Burst
		var sum float64
		for open := range (s.open &^ s.held).Each {
			weakest = s.Bursts[open]
			sum += float64(weakest.Packets) / max(Seconds(m.now-weakest.Start), 0.01)
		}
		if weakest != nil && s.target() != t && m.now-weakest.Start > onsetMinAge && sum < least {
			slowest, least = weakest, sum
		}
	}
	if slowest == nil {
		m.refusedRate = 1.5 * least
		return false
	}
	s := slowest.suspect
	for open := range (s.open &^ s.held).Each {
		m.closeBurst(s.Bursts[open])
	}
	m.dismissIdle()
	return true
}

func (m *Meter) closeBurst(b *Burst) {
	s := b.suspect
	s.Bursts[b.Signal] = nil
	s.open &^= flow.SetOf(b.Signal)
	s.target().attention = s.open
	b.suspect = nil
	m.bursts--
	m.spareBursts = append(m.spareBursts, b)
	// Deep bursts go to the top of the stack, to be used first.
	if i := len(m.spareBursts) - 1; cap(b.Probes) < deepProbes {
		for ; i > 0 && cap(m.spareBursts[i-1].Probes) == deepProbes; i-- {
			m.spareBursts[i], m.spareBursts[i-1] = m.spareBursts[i-1], b
		}
	}
}

// dismissIdle drops the suspects that have no burst left.
func (m *Meter) dismissIdle() {
	kept := m.suspects[:0]
	for _, s := range m.suspects {
		s.target().suspect = 0
		if s.open != 0 {
			kept = append(kept, s)
			s.target().suspect = uint16(len(kept))
		}
	}
	clear(m.suspects[len(kept):])
	m.suspects = kept
}
