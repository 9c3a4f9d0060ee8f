package defend

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/incident"
)

// byPreference is the order in which enforcers are offered an operator's rule.
var byPreference = []string{XDP, Nftables, BGP, ExaBGP, BanScript, Simulated}

var (
	errUnknown = errors.New("no open rule or active incident has this id")
	errUnarmed = errors.New("no enforcer is configured: see --enforce, or defence in the config file")
)

// Do carries out an operator's request, and takes a Step if that has changed anything.
func (d *Defender) Do(ctx context.Context, r Request, now time.Time) (a Answer, reports []Report, err error) {
	var touched []*measure
	var refusal error
	switch r.Command {
	case Show:
		touched = slices.DeleteFunc(slices.Collect(d.measures), func(m *measure) bool { return m.State == incident.Lifted })
	case Block:
		touched, refusal = d.block(r, now)
	case Unblock:
		touched, refusal = d.unblock(r, now)
	case Grant:
		touched, refusal = d.grant(r, now)
	case Halt, Resume:
		d.halted = r.Command == Halt
		touched = d.choose(func(m *measure) bool { return d.halted && m.State != incident.Observed })
		for _, m := range touched {
			d.set(m, incident.Lifted, "everything was withdrawn by "+r.Actor, now)
		}
		err = d.ledger.SetHalted(ctx, d.halted)
	default:
		refusal = fmt.Errorf("unknown command %q", r.Command)
	}
	// The step may make a lifted measure anew, as one that is only observed.
	lifted := map[*measure]incident.Measure{}
	for _, m := range touched {
		if m.State == incident.Lifted {
			lifted[m] = m.Measure
		}
	}
	if r.Command != Show && refusal == nil {
		var stepErr error
		reports, stepErr = d.Step(ctx, now)
		err = errors.Join(err, stepErr)
	}

	a = Answer{Unknown: errors.Is(refusal, errUnknown), Measures: []incident.Measure{}, Status: d.Status(ctx)}
	for _, m := range touched {
		shown, wasLifted := lifted[m]
		if !wasLifted {
			shown = m.Measure
		}
		if a.Measures = append(a.Measures, shown); shown.State == incident.Refused && refusal == nil && r.Command != Show {
			refusal = errors.New(m.Reason)
		}
	}
	if refusal != nil {
		a.Refusal = refusal.Error()
	}
	return a, reports, err
}

// choose returns the open measures that pass the test.
func (d *Defender) choose(test func(*measure) bool) (chosen []*measure) {
	for m := range d.measures {
		if !m.State.Over() && test(m) {
			chosen = append(chosen, m)
		}
	}
	return chosen
}

func (d *Defender) block(r Request, now time.Time) ([]*measure, error) {
	switch {
	case d.unarmed:
		return nil, errUnarmed
	case r.Rule == nil:
		return nil, errors.New("there is no rule to apply")
	case r.For <= 0 || r.For > MaxBlock:
		return nil, fmt.Errorf("a rule lasts for more than nothing and at most %v", MaxBlock)
	case r.Enforcer != "" && d.post(r.Enforcer) == nil:
		return nil, fmt.Errorf("the enforcer %q is not configured", r.Enforcer)
	}
	wanted := *r.Rule
	wanted.Dst = wanted.Dst.Masked()
	if err := d.guard.check(wanted); err != nil {
		return nil, err
	}
	var objections []error
	for _, name := range byPreference {
		p := d.post(name)
		if p == nil || r.Enforcer != "" && r.Enforcer != name {
			continue
		}
		// Asking again for a rule that is in force only sets its expiry.
		same := d.choose(func(m *measure) bool { return m.Incident == "" && m.post == p && m.Rule.ID() == wanted.ID() })
		m := &measure{post: p, Measure: incident.Measure{
			ID: idOf(now.String(), name, wanted), Actor: r.Actor, Enforcer: name, Rule: wanted, Description: wanted.String(), Created: now.UTC(),
		}}
		if len(same) > 0 {
			m = same[0]
		} else if err := d.objection(m, true); err != nil {
			objections = append(objections, err)
			continue
		} else {
			d.manual = append(d.manual, m)
			d.admit(m, incident.Pending, now)
		}
		m.Expires, m.unsaved, p.stale = now.Add(r.For).UTC(), true, true
		return []*measure{m}, nil
	}
	return nil, errors.Join(objections...)
}

func named(id string) func(*measure) bool {
	return func(m *measure) bool { return m.ID == id || m.Incident == id && id != "" }
}

func (d *Defender) unblock(r Request, now time.Time) ([]*measure, error) {
	chosen, whole := d.choose(named(r.ID)), d.findAttack(r.ID)
	if whole != nil {
		whole.dismissed[r.ID] = true
	} else if len(chosen) == 0 {
		return nil, errUnknown
	}
	for _, m := range chosen {
		if c := d.findAttack(m.Incident); c != nil {
			c.dismissed[m.ID] = true
		}
		m.Dismissal = r.ID
		d.set(m, incident.Lifted, "lifted by "+r.Actor, now)
	}
	return chosen, nil
}

func (d *Defender) grant(r Request, now time.Time) ([]*measure, error) {
	chosen := d.choose(named(r.ID))
	if len(chosen) == 0 {
		return nil, errUnknown
	}
	chosen = slices.DeleteFunc(chosen, func(m *measure) bool { return m.State != incident.Awaiting && m.State != incident.Observed })
	switch {
	case d.unarmed:
		return nil, errUnarmed
	case len(chosen) == 0:
		return nil, errors.New("nothing with this id awaits approval")
	}
	for _, m := range chosen {
		m.Actor = r.Actor
		d.admit(m, incident.Pending, now)
	}
	return chosen, nil
}
