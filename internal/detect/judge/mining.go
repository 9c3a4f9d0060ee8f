package judge

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/meter"
	"github.com/weir/weir/internal/rule/mine"
)

const (
	// What gets past the rules is mined from leakRate packets a second over twice the usual, if that
	// is leakShare of the attack. It takes enoughLeaks samples or, once leakWait has passed, fewLeaks.
	leakRate, leakShare   = 50, 0.002
	enoughLeaks, fewLeaks = 100, 16
	leakWait              = 4 * meter.TickLength
	// leastGain is the share of the leak that a further rule must match.
	leastGain = 0.2
	maxRules  = 16

	// The pause after mining doubles for as long as something goes on leaking.
	firstPause, longestMiningPause = 2 * meter.TickLength, 30 * second
)

// mining is the state of a running attack's mining. Its rules are mined once, and then only added
// to, so that those in force do not flap.
type mining struct {
	target  netip.Prefix // of the rules
	minedAt int64
	pause   int64
	// leak is the share of the attack that the outstanding job is on: 1 for all of it, and 0 with no job.
	leak float64
}

// NextProblem returns the samples of the finding that most needs rules: a running one, and else one that has ended.
func (j *Judge) NextProblem() (key string, problem mine.Problem, ok bool) {
	waiting := slices.DeleteFunc(slices.Clone(j.open), func(d *dossier) bool { return d.told.key == "" || !d.deservesRules() })
	slices.SortStableFunc(waiting, func(a, b *dossier) int { return cmp.Compare(a.cover.minedAt, b.cover.minedAt) })
	for _, d := range waiting {
		if problem, ok = j.problemOf(d); ok {
			return d.told.key, problem, true
		}
	}
	if len(j.unmined) == 0 {
		return "", problem, false
	}
	u := j.unmined[0]
	j.unmined = slices.Delete(j.unmined, 0, 1)
	return u.told.key, j.problem(u, liveLegitimate), true
}

func (j *Judge) problemOf(d *dossier) (problem mine.Problem, ok bool) {
	now, c := j.meter.Now(), &d.cover
	if now-c.minedAt < c.pause && c.target == d.target {
		return problem, false
	}
	// The culprits of an attack over real connections show only over time, so it is mined whole again.
	whole := len(c.rules) == 0 || c.target != d.target || len(d.senders) > 0 && len(c.leaks) > 0
	var leaks []sample
	var rate, usual float64
	if !whole {
		if leaks, rate, usual = j.leakOf(d); len(leaks) == 0 {
			return problem, false
		}
	}
	if now-c.minedAt > c.pause+leakMemory {
		c.pause = 0
	}
	c.minedAt, c.pause, c.target = now, min(max(2*c.pause, firstPause), longestMiningPause), d.target

	u, ok := j.sortSamples(j.snapshot(d))
	if !ok {
		return problem, false
	}
	if c.leak = 1; !whole {
		u.attack, c.leak = append(u.attack[:0], leaks...), min(rate/max(c.rate, 1), 0.99)
	}
	j.forgetAttack(u.dossier, u.attack)
	problem = j.problem(u, liveLegitimate)
	if !whole {
		problem.Lookalikes = usual / rate
	}
	return problem, true
}

// leakOf returns the samples that get past the rules, if they are worth mining, with their rate and
// the usual rate of their kinds.
func (j *Judge) leakOf(d *dossier) (leaks []sample, rate, usual float64) {
	now, c := j.meter.Now(), &d.cover
	if len(c.leaks) < fewLeaks {
		return nil, 0, 0
	}
	var signals flow.Set
	first := now
	for _, s := range c.leaks {
		if !j.vindicated(d, s.key, s.signal) {
			leaks, rate = append(leaks, s), rate+float64(s.Weight)
			signals, first = signals|flow.SetOf(s.signal), min(first, s.Time)
		}
	}
	for _, cl := range d.held {
		if level, source := cl.suspect.Usual(cl.signal); signals.Has(cl.signal) && source >= meter.Young {
			usual += level.Rate()
		}
	}
	rate /= meter.Seconds(max(now-first, meter.TickLength))
	if len(leaks) < fewLeaks || len(leaks) < enoughLeaks && now-first < leakWait || rate < max(2*usual+leakRate, leakShare*c.rate) {
		return nil, 0, 0
	}
	return leaks, rate, usual
}

// Adopt takes the rules that were mined for a finding, and returns all that it now has.
func (j *Judge) Adopt(key string, mined []incident.Rule) []incident.Rule {
	i := slices.IndexFunc(j.open, func(d *dossier) bool { return d.told.key == key })
	if i < 0 {
		return mined
	}
	c := &j.open[i].cover
	if c.leak == 1 {
		c.rules = nil
	}
	var gained float64
	kept := len(c.rules)
	for _, r := range mined {
		if c.leak == 1 || r.AttackShare >= leastGain && !slices.ContainsFunc(c.rules, func(o trackedRule) bool { return o.ID == r.ID }) {
			r.AttackShare = rounded(r.AttackShare * c.leak)
			c.rules, gained = append(c.rules, trackedRule{r, j.meter.Now()}), gained+r.AttackShare
		}
	}
	for i := range c.rules[:kept] {
		c.rules[i].AttackShare = rounded(c.rules[i].AttackShare * (1 - gained))
	}
	if len(c.rules) > maxRules {
		slices.SortStableFunc(c.rules, func(a, b trackedRule) int { return cmp.Compare(b.matchedAt, a.matchedAt) })
		c.rules = c.rules[:maxRules]
	}
	c.leak, c.leaks = 0, slices.DeleteFunc(c.leaks, func(s sample) bool { return c.matches(&meter.Probe{Sample: s.Sample}) })
	return c.proposals()
}

// Pressing reports whether an attack seems to be changing, so that new rules may be near.
func (j *Judge) Pressing() bool {
	now := j.meter.Now()
	return slices.ContainsFunc(j.open, func(d *dossier) bool { return now-d.cover.renewedAt < leakWait })
}
