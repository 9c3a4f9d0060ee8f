package meter

import "github.com/weir/weir/internal/flow"

const (
	// MaxSuspects is the number of targets that can be under examination at once.
	MaxSuspects = 256
	maxBursts   = 384

	// A few bursts that are attacks, or fast enough to be, keep more probes, for better rules.
	deepBursts, deepProbes = 16, 2048
	shallowProbes          = 256
)

// watch returns the target's burst for the signal, and opens it if need be.
func (m *Meter) watch(id targetID, signal flow.Signal) *Burst {
	t := m.targets.at(id)
	if t.suspect != 0 && m.suspects[t.suspect-1].Bursts[signal] != nil {
		return m.suspects[t.suspect-1].Bursts[signal]
	}
	if !m.makeRoom(t, signal) {
		m.unexamined++
		m.starved = max(m.starved, t.counts.Signals[signal].Packets)
		return nil
	}
	s := m.suspectOf(id)
	var b *Burst
	if n := len(m.spareBursts); n > 0 {
		b, m.spareBursts = m.spareBursts[n-1], m.spareBursts[:n-1]
	} else {
		b = newBurst()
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
			Prefix: t.key.prefix(), Remote: t.key.remote, Run: make([]Observation, 0, m.runLength),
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
	m.makeShallow(b)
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

// deepen gives a burst room for more probes, if it deserves that and there is some left.
func (m *Meter) deepen(b *Burst) bool {
	fast := b.Signal.Doubtful() && float64(b.Packets) >= onsetRate*b.Span()
	if b.shallow != nil || m.deep == deepBursts || !fast && !b.suspect.Claimed().Has(b.Signal) {
		return false
	}
	var probes []Probe
	if n := len(m.spareProbes); n > 0 {
		probes, m.spareProbes = m.spareProbes[n-1], m.spareProbes[:n-1]
	} else {
		probes = make([]Probe, 0, deepProbes)
	}
	m.deep++
	b.Probes, b.shallow = append(probes, b.Probes...), b.Probes[:0]
	return true
}

// makeShallow undoes deepen, and forgets the probes.
func (m *Meter) makeShallow(b *Burst) {
	if b.shallow != nil {
		m.deep--
		m.spareProbes = append(m.spareProbes, b.Probes[:0])
		b.Probes, b.shallow = b.shallow, nil
	}
}

// Starved returns the most packets in a second of a signal that found no room since the last call.
func (m *Meter) Starved() (packets uint32) {
	packets, m.starved = m.starved, 0
	return packets
}
