package defend

import (
	"slices"
	"time"

	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/rule"
)

const (
	// A rung has failed when, for patience, more than failedShare of the attack and failedPPS get past
	// it, beyond what its limits let through.
	patience               = 5 * time.Second
	failedShare, failedPPS = 0.1, 1000
	// rulesWait is how long an attack with no rule waits for one before a last resort.
	rulesWait = 2 * time.Second
	// A filter that is no longer proposed goes once it has dropped nothing for idleAfter.
	idleAfter = 30 * time.Second
	// An attack that is merged keeps its measures for handOver, until its successor has its own.
	handOver = 5 * time.Second
	// An uplink is full when attacks alone take this share of it.
	fullShare = 0.8
	// longestLift is how many times FirstLift the back-off grows to.
	longestLift = 16
	// An attack that has no measured rate is taken to be at its peak for this long after news of it.
	newsLasts = 12 * time.Second
)

// attack is an active incident that may need defending.
type attack struct {
	incident.Incident
	stance   Stance
	measures []*measure
	pps, bps float64

	firstSeen, heardAt, newsAt, measuredAt, overAt time.Time

	climbed      []Rung // are applied in full, besides each proposal's first rung
	failingSince time.Time
	dismissed    map[string]bool // measures, or the incident itself, that an operator has lifted
	recalled     bool            // dismissed has those from before a restart
	note         string

	told   string // the outline of the last report
	toldAt time.Time
}

func (c *attack) find(id string) *measure {
	if i := slices.IndexFunc(c.measures, func(m *measure) bool { return m.ID == id }); i >= 0 {
		return c.measures[i]
	}
	return nil
}

func (c *attack) any(test func(*measure) bool) bool { return slices.ContainsFunc(c.measures, test) }

// defend brings an attack's measures up to date.
func (d *Defender) defend(c *attack, now time.Time) {
	c.stance = d.settings.stanceOn(c.Own())
	if c.Silenced != "" || d.halted || d.unarmed {
		c.stance.Mode = Observe
	}
	if now.Sub(c.measuredAt) > newsLasts/4 {
		if c.pps, c.bps = 0, 0; c.measuredAt.IsZero() && now.Sub(c.newsAt) < newsLasts {
			c.pps, c.bps = float64(c.PeakPPS), float64(c.PeakBPS)
		}
	}
	for _, m := range c.measures {
		d.review(c, m, now)
	}
	if c.dismissed[c.ID] || !c.overAt.IsZero() {
		return
	}

	wanted := map[string]bool{}
	take := func(steps []step) (taken bool) {
		for _, s := range steps {
			m := d.measureFor(c, s, now)
			if m != nil {
				wanted[m.ID] = true
			}
			taken = taken || m == nil || m.State != incident.Refused
		}
		return taken
	}
	ladder, proposals := c.stance.ladderFor(&c.Incident), apart(c.Rules)
	for _, p := range proposals {
		taken := false
		for _, rung := range ladder {
			if !taken || slices.Contains(c.climbed, rung) {
				taken = take(d.filterSteps(rung, p, c)) || taken
			}
		}
	}
	if d.failing(c, now) {
		for _, rung := range ladder {
			var steps []step
			if rung.lastResort() {
				steps = d.lastSteps(rung, c)
			} else {
				for _, p := range proposals {
					steps = append(steps, d.filterSteps(rung, p, c)...)
				}
			}
			if take(slices.DeleteFunc(steps, func(s step) bool { return !d.mayClimbTo(c, s) })) {
				c.climbed, c.failingSince = append(c.climbed, rung), time.Time{}
				break
			}
		}
	}
	for _, m := range c.measures {
		unproposed := !wanted[m.ID] && !m.State.Over() && !Rung(m.Rung).lastResort()
		if unproposed && (m.State == incident.Observed || m.State == incident.Awaiting || m.post.Drops != Invisible && now.Sub(m.busyAt) > idleAfter) {
			d.set(m, incident.Lifted, "the attack no longer has such packets", now)
		}
	}
}

// mayClimbTo reports whether a step is new, and could help.
func (d *Defender) mayClimbTo(c *attack, s step) bool {
	id := s.id(c.ID)
	if m := c.find(id); m != nil && !m.State.Over() || c.dismissed[id] {
		return false
	}
	if s.rung.lastResort() {
		// A filter that has not reached its router has not failed, and an operator who lifts one does not mean worse.
		return len(c.dismissed) == 0 && !c.any(func(m *measure) bool { return m.post == s.post && m.State == incident.Pending })
	}
	return !d.full || !s.rung.local() // nothing that is done behind a full uplink can help
}

// measureFor returns the measure of a step, which may be new. It returns nil for one that is not needed.
func (d *Defender) measureFor(c *attack, s step, now time.Time) *measure {
	id := s.id(c.ID)
	m := c.find(id)
	switch {
	case c.dismissed[id]:
		return nil
	case m != nil && (!m.State.Over() || m.State == incident.Refused && now.Sub(m.triedAt) < retryAfter):
		return m
	case m == nil && s.reason != "" && c.heldByEarlierDrop(now):
		return nil // a restart has cost the peacetime samples, but the drop from before it works
	case m == nil:
		m = &measure{Measure: incident.Measure{
			ID: id, Incident: c.ID, Groups: c.Groups, Rung: string(s.rung), Enforcer: s.post.Name,
			Rule: s.rule, Description: s.rule.String(), Created: now.UTC(),
		}, post: s.post}
		c.measures = append(c.measures, m)
	}
	m.Actor = Actor // an approval does not outlast its measure
	m.share, m.caveat, m.ppsThen = s.share, s.reason, c.pps
	d.admit(m, stateIn[c.stance.Mode], now)
	return m
}

func (c *attack) heldByEarlierDrop(now time.Time) bool {
	return (c.failingSince.IsZero() || now.Sub(c.failingSince) < patience/2) &&
		c.any(func(m *measure) bool { return m.resumed && m.Rule.Action == rule.Drop && now.Sub(m.busyAt) < patience })
}

var stateIn = map[Mode]incident.MeasureState{Observe: incident.Observed, Approve: incident.Awaiting, Automatic: incident.Pending}

// failing reports whether it is time for the next rung.
func (d *Defender) failing(c *attack, now time.Time) bool {
	if !c.any(func(m *measure) bool { return !m.State.Over() }) {
		return len(c.Rules) > 0 || now.Sub(c.firstSeen) >= rulesWait
	}
	passing, allowed, upstream := c.pps, 0.0, false
	for _, m := range c.measures {
		switch m.State {
		case incident.Observed, incident.Awaiting:
			passing, upstream = passing-m.share*c.pps, upstream || m.post.Drops == Invisible // it is taken to work
		case incident.InForce:
			passing, allowed = passing-m.rate, allowed+1.5*float64(m.Rule.LimitPPS)
		}
	}
	if passing-allowed <= max(failedShare*c.pps, failedPPS) && (!d.full || upstream) {
		c.failingSince = time.Time{}
		return false
	}
	if c.failingSince.IsZero() {
		c.failingSince = now
	}
	return now.Sub(c.failingSince) >= patience
}

// review moves a measure on as its attack, the mode and time require.
func (d *Defender) review(c *attack, m *measure, now time.Time) {
	want := stateIn[c.stance.Mode]
	switch {
	case m.State.Over():
	case !c.overAt.IsZero():
		if c.State != incident.Merged || now.Sub(c.overAt) >= handOver {
			d.set(m, incident.Lifted, "the incident is "+string(c.State), now)
		}
	case Rung(m.Rung).lastResort() && (c.stance.Harm == Harm{} || !slices.Contains(c.stance.ladderFor(&c.Incident), Rung(m.Rung))):
		d.set(m, incident.Lifted, "the settings no longer allow it", now)
	case Rung(m.Rung).lastResort() && m.idle(now) && len(d.lastSteps(Rung(m.Rung), c)) == 0:
		d.set(m, incident.Lifted, "the attack is no longer harmful", now)
	case m.Actor == Actor && want != incident.Pending && m.State != want:
		d.set(m, want, m.caveat, now)
	case m.Actor == Actor && want == incident.Pending && (m.State == incident.Observed || m.State == incident.Awaiting):
		d.admit(m, want, now)
	case m.State == incident.InForce && m.post.Drops == Invisible:
		// If the attack can be seen in spite of the measure, there is nothing to learn by lifting it.
		hidden := c.pps < m.ppsThen/2 || c.pps == 0
		if hidden && now.Sub(m.Changed) >= d.settings.Limits.FirstLift*time.Duration(min(1<<m.lifts, longestLift)) {
			m.lifts, m.ppsThen = min(m.lifts+1, longestLift), c.pps
			d.set(m, incident.Paused, "lifted to see whether the attack goes on", now)
		}
	case m.State == incident.Paused:
		const noticeable = 100
		back := c.pps > 2*m.ppsThen+noticeable
		if Rung(m.Rung).lastResort() {
			back = len(d.lastSteps(Rung(m.Rung), c)) > 0 && back
		}
		if m.ppsThen = min(m.ppsThen, c.pps); back {
			m.ppsThen = c.pps
			d.admit(m, incident.Pending, now)
		}
	}
}

// idle reports whether a measure is neither in force nor about to be, so that its attack can be seen as it is.
func (m *measure) idle(now time.Time) bool {
	return m.State == incident.Observed || m.State == incident.Awaiting || m.State == incident.Pending && now.Sub(m.Changed) >= idleAfter
}

// hidden reports whether the attack may be going on without a sign, because of a measure. Blocked
// bots can only knock, which is too little to show as an attack; but so do cleaned hosts, so that
// counts only for so long.
func (c *attack) hidden(knockingCounts time.Duration, now time.Time) bool {
	return c.any(func(m *measure) bool {
		knocking := len(m.Rule.Sources) > 0 && m.Rule.Action == rule.Drop && now.Sub(m.busyAt) < idleAfter &&
			now.Sub(m.Changed) < knockingCounts && float64(m.DroppedPackets) >= now.Sub(m.Changed).Seconds()
		return m.applied() && !m.idle(now) && (m.post.Drops == Invisible || knocking)
	})
}
