package defend

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/rule"
)

// reconcileEvery is how often a plan is applied again, which repairs what others have changed.
const reconcileEvery = 10 * time.Second

// post is an enforcer, and how it stands.
type post struct {
	Enforcer
	Traits

	stale          bool // its plan has changed
	appliedAt      time.Time
	problem        error
	packets, bytes uint64
}

func (d *Defender) post(name string) *post {
	if i := slices.IndexFunc(d.posts, func(p *post) bool { return p.Name == name }); i >= 0 {
		return d.posts[i]
	}
	return nil
}

func (d *Defender) planOf(p *post) Plan {
	var plan Plan
	add := func(m *measure, inc *incident.Incident) {
		if m.post == p && m.applied() {
			plan.Orders = append(plan.Orders, Order{m.ID, m.Rule, m.Expires, inc})
		}
	}
	for _, m := range d.manual {
		add(m, nil)
	}
	for _, c := range d.attacks {
		for _, m := range c.measures {
			if inc := c.Incident; inc.Target.IsValid() {
				add(m, &inc)
			} else {
				add(m, nil)
			}
		}
	}
	rank := func(o Order) int { return slices.Index([]rule.Action{rule.SYNProxy, rule.RateLimit}, o.Action) }
	slices.SortStableFunc(plan.Orders, func(a, b Order) int { return cmp.Compare(rank(a), rank(b)) })
	plan.Spared = d.guard.sparedFrom(plan.Orders)
	return plan
}

// reconcile applies an enforcer's plan if that is due, and reads back what is in force.
func (d *Defender) reconcile(ctx context.Context, p *post, now time.Time) {
	plan := d.planOf(p)
	var applyErr error
	if due := p.stale || p.problem != nil || now.Sub(p.appliedAt) >= reconcileEvery; due {
		p.stale, p.appliedAt = false, now
		applyErr = p.Apply(ctx, plan)
	}
	if p.problem = applyErr; len(plan.Orders) == 0 {
		return
	}
	readings, err := p.Read(ctx)
	p.problem = cmp.Or(applyErr, err)
	for m := range d.measures {
		if m.post != p || !m.applied() {
			continue
		}
		switch r, found := readings[m.ID]; {
		case !found && p.problem != nil:
			d.set(m, incident.Pending, fmt.Sprintf("%s: %v", p.Name, p.problem), now)
		case !found:
			d.set(m, incident.Pending, p.Name+" does not show it", now)
			p.stale = true
		case r.Final:
			d.set(m, incident.Refused, p.Name+": "+r.Problem, now)
		case r.Problem != "":
			d.set(m, incident.Pending, p.Name+": "+r.Problem, now)
		default:
			d.set(m, incident.InForce, m.caveat, now)
			m.count(r, now)
		}
	}
}

// Status says how the defence is.
func (d *Defender) Status(ctx context.Context) Status {
	s := Status{Mode: d.settings.Stance.Mode, Halted: d.halted, Enforcers: []EnforcerStatus{}}
	if d.unarmed {
		s.Mode = Observe
		return s
	}
	for _, p := range d.posts {
		e := EnforcerStatus{Name: p.Name, DroppedPackets: p.packets, DroppedBytes: p.bytes}
		if p.problem != nil {
			e.Problem = p.problem.Error()
		}
		if peered, ok := p.Enforcer.(Peered); ok {
			e.Peers = peered.Peers(ctx)
		}
		for m := range d.measures {
			if m.post == p && m.State == incident.InForce {
				e.Rules++
			}
		}
		s.Enforcers = append(s.Enforcers, e)
	}
	return s
}
