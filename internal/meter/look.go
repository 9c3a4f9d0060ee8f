package meter

import (
	"time"

	"github.com/weir/weir/internal/flow"
)

// TickLength is the longest that a suspect goes without a look.
const TickLength = int64(100 * time.Millisecond)

// auditFloor is the packet rate below which a target is not worth a random audit.
const auditFloor = 1000

// Moment says why a burst is being shown.
type Moment uint8

// The moments.
const (
	Meanwhile Moment = iota
	WindowEnd        // the window's counts and probes are about to be cleared
	InputEnd         // no more packets will come
)

// Observer is stage 2. Its methods are called from Observe and Finish.
type Observer interface {
	// Look examines a burst.
	Look(s *Suspect, b *Burst, moment Moment)
	// Tick follows the looks of each tick in which there are suspects.
	Tick()
}

// attend gives a packet to the suspect that asked for it.
func (m *Meter) attend(t *target, p *packet) {
	s := m.suspects[t.suspect-1]
	if len(s.Run) < m.runLength {
		s.Run = append(s.Run, Observation{p.Record, p.verdict})
	} else {
		t.attention = s.open
	}
	b := s.Bursts[p.verdict.Signal]
	if b == nil {
		return
	}
	m.addToBurst(b, p)
	if b.Packets%lookEvery > uint64(p.Others) {
		return
	}
	if b.surged(m.now) {
		m.look(b, WindowEnd)
		m.startWindow(b, true)
		return
	}
	b.lookedAt = m.now
	m.look(b, Meanwhile)
}

func (m *Meter) look(b *Burst, moment Moment) {
	m.looking = true
	m.observer.Look(b.suspect, b, moment)
	m.looking = false
}

func (m *Meter) startWindow(b *Burst, sudden bool) {
	t := b.suspect.target()
	m.makeShallow(b)
	b.restart(m.now)
	if sudden && b.Signal.Doubtful() {
		b.Onset, b.Earlier = m.trail.onset(t.key, b.Signal, m.now)
		b.rose, b.habits = b.Onset, nil
	} else if m.now-b.rose > habitsAge && t.claimed == 0 {
		b.rose, b.habits = m.now-habitsAge/2, nil
	}
	// A run that is still filling up is as fresh as a new one.
	if len(b.suspect.Run) >= m.runLength && !m.looking {
		b.suspect.Run = b.suspect.Run[:0]
	}
	t.attention = flow.All
}

// tickUntil runs the ticks that fall due up to the given time.
func (m *Meter) tickUntil(now int64) {
	if m.now = now; now >= m.nextTick {
		m.runTicks(now)
	}
}

func (m *Meter) runTicks(now int64) {
	for m.nextTick <= now {
		m.now = m.nextTick
		if m.now%int64(time.Second) == 0 && m.weight > 0 {
			m.endSecond()
		}
		m.nextTick += TickLength
		m.refusedRate = 0
		if len(m.suspects) > 0 {
			m.lookAtAll(Meanwhile)
		} else if m.weight == 0 {
			m.nextTick = max(m.nextTick, now-now%TickLength)
		}
	}
	m.now = now
}

func (m *Meter) lookAtAll(moment Moment) {
	for _, s := range m.suspects {
		for signal := range s.open.Each {
			b := s.Bursts[signal]
			expired := m.now >= s.keepTil[signal] && !s.held.Has(signal)
			if moment == InputEnd || !expired && !b.due(m.now) {
				m.look(b, moment)
				continue
			}
			m.look(b, WindowEnd)
			if expired && !s.held.Has(signal) {
				m.closeBurst(b)
			} else {
				m.startWindow(b, false)
			}
		}
	}
	m.looking = true
	m.observer.Tick()
	m.looking = false
	m.dismissIdle()
}

func (m *Meter) endSecond() {
	var audited targetID
	var signal flow.Signal
	var eligible uint64
	for _, id := range m.active {
		t := m.targets.at(id)
		if !t.active {
			continue // evicted and admitted again, so listed twice
		}
		// Under thinning, a few packets say nothing of a rate, and count as none.
		if t.lastRate = t.counts.total(); t.lastRate > 2*(m.weight-1) {
			m.closeSecond(id, m.targets.second)
		}
		if m.OnSecond != nil && t.key.length == 128 && !t.key.remote {
			m.second.Hosts = append(m.second.Hosts, HostVolume{t.key.addr, Volume{uint64(t.lastRate), t.counts.bytes()}})
		}
		if t.suspect != 0 {
			m.suspects[t.suspect-1].base.add(&t.counts, 1)
		} else if t.lastRate >= auditFloor && t.key.length == 128 && !t.key.remote {
			if eligible++; m.random.Uint64()%eligible == 0 {
				audited, signal = id, t.counts.busiest()
			}
		}
		t.counts, t.active = Counts{}, false
	}
	m.active, m.weight = m.active[:0], 0
	m.targets.second++
	m.announceSecond()

	// An attacker can keep under every suspicion, so one busy host a second is examined anyway.
	if audited != 0 && len(m.suspects) < MaxSuspects/2 {
		if b := m.watch(audited, signal); b != nil {
			b.Audit = true
			b.suspect.keepTil[b.Signal] = m.now + 2*TickLength
		}
	}
}
