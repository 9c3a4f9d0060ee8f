package agent

import (
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/internal/agent/bus"
	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/detect/judge"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/rule/mine"
)

const (
	busyStep, idleStep = time.Second, 5 * time.Second
	// recountPause is how often the defender checks that it has missed no incident's end.
	recountPause = time.Minute
)

// defender mines rules, and applies the ladder and its guards through the enforcers.
type defender struct {
	shell
	ledger    defend.Ledger
	enforcers []defend.Enforcer

	defence   *defend.Defender
	alarm     *time.Timer
	countedAt time.Time
}

func newDefender(s shell, ledger defend.Ledger, enforcers []defend.Enforcer) *defender {
	d := &defender{shell: s, ledger: ledger, enforcers: enforcers}
	askRules.Serve(d.inbox, func(p mine.Problem) ([]incident.Rule, error) {
		p.Portable = d.defence.NeedsPortableRules()
		return judge.Rules(p), nil
	})
	askDefender.Serve(d.inbox, func(r defend.Request) (defend.Answer, error) {
		answer, reports, err := d.defence.Do(d.ctx, r, time.Now())
		if d.check(err); r.Command != defend.Show {
			d.publish(reports)
		}
		return answer, nil
	})
	newSettings.Handle(d.inbox, func(s settings) error { d.defence.Configure(s.defence(), time.Now()); d.stepSoon(); return nil })
	events.Handle(d.inbox, func(e incident.Event) error {
		if d.defence.Follow(e.Incident, time.Now()); !d.defence.Idle() {
			d.stepSoon()
		}
		return nil
	})
	summaries.Handle(d.inbox, func(s summary) error {
		for _, p := range s.Pressures {
			d.defence.Feel(p.Target, p.PPS, p.BPS, time.Now())
		}
		return nil
	})
	return d
}

func (d *defender) run() error {
	s, err := ask(&d.shell, askSettings, false)
	if err != nil {
		return err
	}
	if d.defence, err = defend.New(d.ctx, s.defence(), d.enforcers, d.ledger, time.Now()); err != nil {
		return err
	}
	d.alarm, d.countedAt = time.NewTimer(idleStep), time.Time{}
	defer d.alarm.Stop()
	d.step()
	return d.serveAnd(d.alarm.C, d.step)
}

// stepSoon takes one step for many events, when they come in a storm.
func (d *defender) stepSoon() {
	if len(d.inbox.Messages) == 0 {
		d.step()
	} else {
		d.alarm.Reset(0)
	}
}

func (d *defender) step() {
	if listedAt := time.Now(); listedAt.Sub(d.countedAt) >= recountPause {
		d.recount(listedAt)
	}
	reports, err := d.defence.Step(d.ctx, time.Now())
	d.check(err)
	d.publish(reports)
}

func (d *defender) recount(listedAt time.Time) {
	d.countedAt = listedAt
	latest, err := ask(&d.shell, askActive, bus.None{})
	if d.check(err); err != nil {
		return
	}
	var active []incident.Incident
	for _, e := range latest {
		active = append(active, e.Incident)
	}
	d.defence.Recount(active, listedAt, time.Now())
}

// publish follows each step.
func (d *defender) publish(reports []defend.Report) {
	for _, r := range reports {
		d.check(defences.Publish(d.bus, r))
	}
	if d.alarm.Reset(busyStep); d.defence.Idle() {
		d.alarm.Reset(idleStep)
	}

	status := d.defence.Status(d.ctx)
	var failures, sessions []error
	for _, e := range status.Enforcers {
		if e.Problem != "" {
			failures = append(failures, fmt.Errorf("%s: %s", e.Name, e.Problem))
		}
		for _, peer := range e.Peers {
			if !peer.Up {
				sessions = append(sessions, fmt.Errorf("%s is down (its state is %s)", peer.Address, peer.State))
			}
		}
	}
	when := func(holds bool, text string) error {
		if holds {
			return errors.New(text)
		}
		return nil
	}
	d.Set("an enforcer is failing", errors.Join(failures...))
	d.Set("a BGP session is down", errors.Join(sessions...))
	d.Set("the defence is halted", when(status.Halted, "'weir rules resume' starts it again"))
	d.Set("the uplink is full", when(d.defence.UplinkFull(), "filtering here cannot help: the attack has to be stopped upstream"))
}
