package judge

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/meter"
)

const (
	// leakMemory is how long a packet that no rule matched counts as part of the present.
	leakMemory = 2 * second
	maxLeaks   = 512
	// A rule that has matched nothing for idleRule is no longer proposed.
	idleRule = 60 * second

	// A window is ended early when changedShare of its latest packets, at changedRate, match no rule.
	changedShare, changedRate = 0.3, 1000
	renewalPause              = 2 * second
)

// coverage is the rules of a running attack, and what gets past them.
type coverage struct {
	rules     []trackedRule
	leaks     []sample // the latest of the attack's packets that no rule matched
	renewedAt int64    // when a window was last ended early

	// The attack's packets and bytes since the last Pressures, and how many packets a second that was then.
	packets, bytes float64
	rate           float64

	mining
}

type trackedRule struct {
	incident.Rule
	matchedAt int64
}

func (c *coverage) proposals() []incident.Rule {
	rules := make([]incident.Rule, len(c.rules))
	for i, r := range c.rules {
		rules[i] = r.Rule
	}
	return rules
}

func (c *coverage) matches(p *meter.Probe) bool {
	for i := range c.rules {
		if r := &c.rules[i]; r.Value.Matches(&p.Sample) {
			r.matchedAt = p.Time
			return true
		}
	}
	return false
}

// gauge holds the latest probes of a running attack against its rules.
func (j *Judge) gauge(d *dossier) {
	now, c := j.meter.Now(), &d.cover
	if d.severity != incident.Attack {
		return
	}
	var changed []claim
	for i := range d.held {
		cl := &d.held[i]
		if d.claimOn(cl.suspect, cl.signal) == cl && j.gaugeBurst(d, cl) {
			changed = append(changed, *cl)
		}
	}
	c.leaks = slices.DeleteFunc(c.leaks, func(s sample) bool { return s.Time < now-leakMemory })
	if len(c.rules) > 1 {
		latest := slices.MaxFunc(c.rules, func(a, b trackedRule) int { return cmp.Compare(a.matchedAt, b.matchedAt) }).matchedAt
		c.rules = slices.DeleteFunc(c.rules, func(r trackedRule) bool { return r.matchedAt < latest-idleRule })
	}

	// The detectors do not look at a window again once it is confirmed, and its end may be a second off.
	for _, cl := range changed {
		if b := cl.suspect.Bursts[cl.signal]; b.Confirmed && now-c.renewedAt >= renewalPause {
			c.renewedAt = now
			cl.suspect.Renew(cl.signal)
		}
	}
}

// gaugeBurst reports whether much of what a burst has had of late is matched by no rule and held to be no attack.
func (j *Judge) gaugeBurst(d *dossier, cl *claim) (changed bool) {
	b, c := cl.suspect.Bursts[cl.signal], &d.cover
	if !j.following || len(b.Probes) == 0 {
		return false
	}
	member := cl.member
	if f := j.findings[b]; f != nil && f.severity == incident.Attack {
		member = f.member
	} else if !cl.companion {
		return false // its probes wait until the window is confirmed
	}
	weight, since := float64(b.Packets)/float64(len(b.Probes)), max(cl.gaugedAt, b.Start)
	var all, strange float64
	for i := len(b.Probes) - 1; i >= 0 && b.Probes[i].Time > cl.gaugedAt; i-- {
		p := &b.Probes[i]
		if !d.target.Contains(p.Dst.Netip()) {
			continue
		}
		all += weight
		matched := c.matches(p)
		if !matched && member != nil && !member(p) {
			strange += weight
			continue
		}
		c.packets, c.bytes = c.packets+weight, c.bytes+weight*float64(p.WireLen)
		if !matched && len(c.rules) > 0 {
			c.leaks = append(c.leaks, sample{p.Sample, p.Key, cl.signal})
			c.leaks[len(c.leaks)-1].Weight = float32(weight)
		}
	}
	cl.gaugedAt = b.Probes[len(b.Probes)-1].Time
	if len(c.leaks) > 2*maxLeaks {
		for i := range len(c.leaks) / 2 {
			c.leaks[i] = c.leaks[2*i]
			c.leaks[i].Weight += c.leaks[2*i+1].Weight
		}
		c.leaks = c.leaks[:len(c.leaks)/2]
	}
	return len(c.rules) > 0 && strange > changedShare*all && strange > changedRate*meter.Seconds(j.meter.Now()-since)
}

// Pressure is the present size of an attack.
type Pressure struct {
	Target netip.Prefix `json:"target"`
	PPS    float64      `json:"pps"`
	BPS    float64      `json:"bps"`
}

// Pressures returns the rates of the running attacks since the last call, which should be about a second ago.
func (j *Judge) Pressures() (pressures []Pressure) {
	now := j.meter.Now()
	seconds := meter.Seconds(now - j.pressuresAt)
	if j.pressuresAt = now; seconds <= 0 {
		return nil
	}
	for _, d := range j.open {
		if c := &d.cover; d.severity == incident.Attack {
			pressures = append(pressures, Pressure{d.target, c.packets / seconds, 8 * c.bytes / seconds})
			c.rate, c.packets, c.bytes = c.packets/seconds, 0, 0
		}
	}
	return pressures
}
