package defend

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/rule"
)

// Ledger is where the defender keeps what is to be in force.
type Ledger interface {
	SaveMeasures(context.Context, []incident.Measure) error
	OpenMeasures(context.Context) ([]incident.Measure, error)
	Dismissals(ctx context.Context, incidentID string) ([]string, error)
	SetHalted(context.Context, bool) error
	Halted(context.Context) (bool, error)
	Audit(ctx context.Context, actor, action, subject, detail string) error
}

// Defender climbs and descends the ladders. It reads no clock, and is not safe for concurrent use.
type Defender struct {
	ledger   Ledger
	posts    []*post
	settings Settings
	guard    *guard
	// With no enforcer it is unarmed, and only says what a local one would do.
	unarmed, halted bool
	full            bool // the uplink

	attacks []*attack
	manual  []*measure
	changes []incident.Measure // for the audit trail
}

// New returns a defender that carries on with the ledger's open measures. It applies nothing before the first Step.
func New(ctx context.Context, s Settings, enforcers []Enforcer, ledger Ledger, now time.Time) (*Defender, error) {
	d := &Defender{ledger: ledger, unarmed: len(enforcers) == 0}
	if d.unarmed {
		enforcers = []Enforcer{NewSimulator()}
	}
	for _, e := range enforcers {
		d.posts = append(d.posts, &post{Enforcer: e, Traits: e.Traits(), stale: true})
	}
	open, err := ledger.OpenMeasures(ctx)
	if err != nil {
		return nil, err
	}
	if d.halted, err = ledger.Halted(ctx); err != nil {
		return nil, err
	}
	for _, stored := range open {
		m := &measure{Measure: stored, post: d.post(stored.Enforcer), resumed: true, busyAt: now}
		if m.post == nil {
			m.post = &post{}
			d.set(m, incident.Lifted, stored.Enforcer+" is no longer configured", now)
		} else if m.State == incident.InForce {
			m.State, m.caveat, m.Changed = incident.Pending, m.Reason, now.UTC() // until it has been read back
		}
		if m.Incident == "" {
			d.manual = append(d.manual, m)
		} else {
			c := d.attack(m.Incident, now)
			c.measures = append(c.measures, m)
		}
	}
	d.Configure(s, now)
	return d, nil
}

// Configure applies new settings, and takes back the measures that they forbid.
func (d *Defender) Configure(s Settings, now time.Time) {
	var sessions []rule.Match
	for _, p := range d.posts {
		sessions, p.stale = append(sessions, p.Spares...), true
	}
	d.settings, d.guard = s, newGuard(&s, sessions)
	for m := range d.measures {
		if m.triedAt = (time.Time{}); m.State.Over() {
			continue
		}
		if err := d.objection(m, false); err != nil {
			d.set(m, incident.Refused, err.Error(), now)
		}
	}
}

// NeedsPortableRules reports whether the only filters are upstream, and so in FlowSpec.
func (d *Defender) NeedsPortableRules() bool {
	filters := func(where func(Visibility) bool) bool {
		return slices.ContainsFunc(d.posts, func(p *post) bool { return where(p.Drops) && slices.Contains(p.Actions, rule.Drop) })
	}
	return filters(func(v Visibility) bool { return v == Invisible }) && !filters(func(v Visibility) bool { return v != Invisible })
}

func (d *Defender) measures(yield func(*measure) bool) {
	lists := [][]*measure{d.manual}
	for _, c := range d.attacks {
		lists = append(lists, c.measures)
	}
	for _, list := range lists {
		for _, m := range list {
			if !yield(m) {
				return
			}
		}
	}
}

func (d *Defender) findAttack(id string) *attack {
	if i := slices.IndexFunc(d.attacks, func(c *attack) bool { return c.ID == id }); i >= 0 {
		return d.attacks[i]
	}
	return nil
}

func (d *Defender) attack(id string, now time.Time) *attack {
	c := d.findAttack(id)
	if c == nil {
		c = &attack{Incident: incident.Incident{ID: id}, firstSeen: now, dismissed: map[string]bool{}}
		d.attacks = append(d.attacks, c)
	}
	return c
}

// Follow takes in the latest of an incident.
func (d *Defender) Follow(inc incident.Incident, now time.Time) {
	running := inc.State == incident.Active && inc.Severity == incident.Attack && inc.Direction != incident.Transit && inc.Silenced != incident.Allowlisted
	if !running && d.findAttack(inc.ID) == nil {
		return
	}
	c := d.attack(inc.ID, now)
	if inc.End.After(c.End) {
		c.newsAt = now
	}
	if c.Incident, c.heardAt = inc, now; !running && c.overAt.IsZero() {
		c.overAt = now
	}
}

// Recount takes in all active incidents. An attack that is not among them, and that has not been
// heard of since they were listed, has ended unseen.
func (d *Defender) Recount(active []incident.Incident, listedAt, now time.Time) {
	for _, inc := range active {
		if c := d.findAttack(inc.ID); c == nil || c.heardAt.IsZero() {
			if d.Follow(inc, now); c != nil {
				c.newsAt = time.Time{}
			}
		}
	}
	for _, c := range d.attacks {
		if c.overAt.IsZero() && c.heardAt.Before(listedAt) && !slices.ContainsFunc(active, func(inc incident.Incident) bool { return inc.ID == c.ID }) {
			c.State, c.overAt = incident.Ended, now
		}
	}
}

// Feel takes in the present rates of the attack on a target.
func (d *Defender) Feel(target netip.Prefix, pps, bps float64, now time.Time) {
	for _, c := range d.attacks {
		if c.Target != target || !c.overAt.IsZero() {
			continue
		}
		for _, m := range c.measures {
			if simulator, ok := m.post.Enforcer.(*Simulator); ok && m.State == incident.InForce {
				simulator.drop(m.ID, m.share*pps, m.share*bps/8)
			}
		}
		c.pps, c.bps, c.measuredAt = pps, bps, now
	}
}

// Idle reports whether there is nothing to follow up, so that a Step every few seconds will do.
func (d *Defender) Idle() bool { return len(d.attacks)+len(d.manual) == 0 }

// Step decides, stores what is to be in force, applies it and reads it back. It goes on if the
// ledger fails: a full disk must not leave a victim undefended, and its rules expire by themselves.
func (d *Defender) Step(ctx context.Context, now time.Time) ([]Report, error) {
	var load float64
	for _, c := range d.attacks {
		if c.Direction == incident.Inbound {
			load += c.bps
		}
	}
	d.full = d.settings.UplinkBPS > 0 && load >= fullShare*d.settings.UplinkBPS
	var err error
	for _, c := range d.attacks {
		if !c.recalled {
			ids, readErr := d.ledger.Dismissals(ctx, c.ID)
			c.recalled, err = true, errors.Join(err, readErr)
			for _, id := range ids {
				c.dismissed[id] = true
			}
		}
		if !c.heardAt.IsZero() || !c.overAt.IsZero() {
			d.defend(c, now)
		}
	}
	for m := range d.measures {
		d.renew(m, now)
	}
	err = errors.Join(err, d.save(ctx))
	for _, p := range d.posts {
		d.reconcile(ctx, p, now)
	}
	err = errors.Join(err, d.save(ctx), d.audit(ctx))

	reports := d.reports(now)
	gone := func(m *measure) bool { return m.State.Over() && (!m.unsaved || now.Sub(m.Changed) > time.Hour) }
	d.manual = slices.DeleteFunc(d.manual, gone)
	d.attacks = slices.DeleteFunc(d.attacks, func(c *attack) bool { return !c.overAt.IsZero() && !c.any(func(m *measure) bool { return !gone(m) }) })
	return reports, err
}

// renew moves an incident's measure's expiry on, and lifts an operator's at its own.
func (d *Defender) renew(m *measure, now time.Time) {
	lifetime := d.settings.Limits.Lifetime
	switch {
	case !m.applied():
	case m.Incident == "" && !now.Before(m.Expires):
		d.set(m, incident.Lifted, "it has expired", now)
	case m.Incident != "" && m.Expires.Sub(now) < lifetime*4/5:
		m.Expires, m.unsaved, m.post.stale = now.Add(lifetime).UTC(), true, true
	}
}

func (d *Defender) save(ctx context.Context) error {
	var changed []incident.Measure
	for m := range d.measures {
		if m.unsaved {
			changed = append(changed, m.Measure)
		}
	}
	if len(changed) == 0 {
		return nil
	}
	if err := d.ledger.SaveMeasures(ctx, changed); err != nil {
		return err
	}
	for m := range d.measures {
		m.unsaved = false
	}
	return nil
}

func (d *Defender) audit(ctx context.Context) (err error) {
	for _, m := range d.changes {
		if err == nil && !d.unarmed {
			detail := fmt.Sprintf("%s: %s", m.Enforcer, m.Description)
			if m.Reason != "" {
				detail += " (" + m.Reason + ")"
			}
			err = d.ledger.Audit(ctx, Actor, "rule "+string(m.State), m.ID, detail)
		}
	}
	d.changes = nil
	return err
}
