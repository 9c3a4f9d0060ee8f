package meter

import (
	"time"

	"github.com/weir/weir/internal/flow"
)

const (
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
	flow.DNSQuery: 128, flow.QUICInitial: 64, flow.ICMP: 64, flow.ICMPError: 16, flow.Fragment: 16,
	flow.Tunnel: 64, flow.OtherIP: 64,
}

const wideFactor = 8

// hostOnly are the signals of attacks on an application, which mean nothing summed over a prefix.
var hostOnly = flow.SetOf(flow.Handshake, flow.HTTPRequest, flow.Trickle, flow.ClosedWindow, flow.Stream)

// consider is stage 1's test of a doubtful signal, whose count has just risen by weight.
func (m *Meter) consider(id targetID, signal flow.Signal, weight uint32) {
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
	if cell.Packets&(needed-1) >= weight || cell.Packets < needed+cell.Proved+cell.Proved/4 {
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

// Expectant reports whether packets have just begun to come fast somewhere, so that a verdict may be near.
func (m *Meter) Expectant() bool {
	for _, s := range m.suspects {
		for signal := range (s.open &^ s.Claimed()).Each {
			if b := s.Bursts[signal]; b.Onset < b.Start && m.now-b.Onset < 4*TickLength && b.Packets >= lookEvery && !s.Covered(signal) {
				return true
			}
		}
	}
	return false
}
