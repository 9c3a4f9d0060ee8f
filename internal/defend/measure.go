package defend

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/rule"
)

// Actor is the name under which weir's own decisions are recorded.
const Actor = "weir"

// retryAfter is when a refused measure is tried again, since there may be room by then.
const retryAfter = 30 * time.Second

// measure is a measure, and what the defender needs to follow it up.
type measure struct {
	incident.Measure
	post *post
	// caveat says why the rule is weaker than its proposal, and share how much of the attack that matched.
	caveat string
	share  float64

	unsaved, resumed bool
	triedAt          time.Time

	// The enforcer's latest counts, the packets a second that they show, and when they last moved.
	packets, bytes uint64
	counted        bool
	rate           float64
	readAt, busyAt time.Time

	lifts   int
	ppsThen float64 // the attack's rate when the measure was applied, or the least since it was paused
}

func idOf(owner, enforcer string, r rule.Rule) string {
	sum := sha256.Sum256([]byte(owner + " " + enforcer + " " + r.ID()))
	return fmt.Sprintf("%x", sum[:6])
}

func (s step) id(owner string) string { return idOf(owner, s.post.Name, s.rule) }

// applied reports whether the measure is in its enforcer's plan.
func (m *measure) applied() bool { return m.State == incident.Pending || m.State == incident.InForce }

func (m *measure) weight() int {
	if m.post.PerSource {
		return max(len(m.Rule.Sources), 1)
	}
	return 1
}

// admit is the only way into a state that leads to an enforcer, so that nothing gets round the guards.
func (d *Defender) admit(m *measure, state incident.MeasureState, now time.Time) {
	m.triedAt = now
	if err := d.objection(m, state == incident.Pending); err != nil {
		d.set(m, incident.Refused, err.Error(), now)
		return
	}
	m.busyAt = now
	d.set(m, state, m.caveat, now)
}

func (d *Defender) objection(m *measure, needsRoom bool) error {
	if err := d.guard.check(m.Rule); err != nil {
		return err
	}
	if !slices.Contains(m.post.Actions, m.Rule.Action) {
		return fmt.Errorf("%s cannot %s", m.Enforcer, m.Rule.Action)
	}
	if m.post.Drops != Invisible && allCovered(&d.guard.local, m.Rule.Sources) {
		return fmt.Errorf("%s filters what comes in, not what this machine sends", m.Enforcer)
	}
	if err := m.post.Check(m.Rule); err != nil {
		return fmt.Errorf("%s: %w", m.Enforcer, err)
	}
	if !needsRoom {
		return nil
	}
	load, blackholed := m.weight(), map[string]bool{m.Rule.Dst.String(): true}
	for o := range d.measures {
		if o != m && o.applied() && o.post == m.post {
			load += o.weight()
		}
		if o.applied() && o.Rule.Action == rule.Blackhole {
			blackholed[o.Rule.Dst.String()] = true
		}
	}
	switch {
	case load > m.post.MaxRules:
		return fmt.Errorf("%s has no room: it holds at most %d rules", m.Enforcer, m.post.MaxRules)
	case m.Rule.Action == rule.Blackhole && len(blackholed) > d.settings.Limits.Blackholes:
		return errors.New("there are as many blackholes as defence.limits allows")
	}
	return nil
}

func (d *Defender) set(m *measure, state incident.MeasureState, reason string, now time.Time) {
	if m.State == state && m.Reason == reason {
		return
	}
	was, wasApplied := m.State, m.applied()
	if m.State, m.Reason, m.unsaved = state, reason, true; was == state {
		return
	}
	m.Changed, m.rate = now.UTC(), 0
	if m.applied() != wasApplied {
		m.post.stale, m.packets, m.bytes, m.counted = true, 0, 0, true
	}
	if !m.applied() && m.Incident != "" {
		m.Expires = time.Time{}
	}
	if state == incident.InForce || state == incident.Refused || wasApplied && !m.applied() {
		d.changes = append(d.changes, m.Measure)
	}
}

// count takes in an enforcer's reading.
func (m *measure) count(r Reading, now time.Time) {
	if r.Packets < m.packets || r.Bytes < m.bytes {
		m.packets, m.bytes = 0, 0
	}
	if !m.counted { // what it dropped before a restart is in the stored counts, nearly
		m.packets, m.bytes, m.counted, m.readAt = min(r.Packets, m.DroppedPackets), min(r.Bytes, m.DroppedBytes), true, time.Time{}
	}
	const shortest = 500 * time.Millisecond
	span := now.Sub(m.readAt)
	if span < shortest {
		return
	}
	packets, bytes := r.Packets-m.packets, r.Bytes-m.bytes
	m.DroppedPackets, m.DroppedBytes = m.DroppedPackets+packets, m.DroppedBytes+bytes
	m.post.packets, m.post.bytes = m.post.packets+packets, m.post.bytes+bytes
	m.packets, m.bytes, m.rate, m.readAt = r.Packets, r.Bytes, float64(packets)/span.Seconds(), now
	if packets > 0 {
		m.busyAt = now
	}
}
