package agent

import (
	"net/netip"
	"strings"
	"time"

	"github.com/weir/weir/internal/agent/bus"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/detect/docket"
	"github.com/weir/weir/internal/incident"
)

// detector joins findings, rules and log notes into incidents, and announces each revision.
type detector struct {
	shell
	docket  *docket.Docket
	alarm   *time.Timer
	resumed bool
}

func newDetector(s shell) *detector {
	d := &detector{shell: s}
	findings.Handle(d.inbox, func(f incident.Finding) error { d.docket.File(f, time.Now()); return d.announce() })
	proposals.Handle(d.inbox, func(p proposal) error { d.docket.Propose(p.Key, p.Rules); return d.announce() })
	restarts.Handle(d.inbox, func(origin string) error { d.docket.Orphan(origin, time.Now()); return d.announce() })
	newSettings.Handle(d.inbox, func(s settings) error { d.configure(s); return d.announce() })
	defences.Handle(d.inbox, func(r defend.Report) error {
		d.docket.Defend(r.Incident, r.Defence, r.Hidden, time.Now())
		return d.announce()
	})
	logNotes.Handle(d.inbox, func(n logNote) error {
		n.LogNote.Hosts = n.Hosts
		d.docket.Note(n.LogNote)
		return d.announce()
	})
	askDetectorFlush.Serve(d.inbox, func(bus.None) (bus.None, error) {
		return bus.None{}, d.announceAt(time.Now().Add(docket.RulesWait))
	})
	return d
}

func (d *detector) run() error {
	s, err := ask(&d.shell, askSettings, false)
	if err != nil {
		return err
	}
	d.docket, d.alarm, d.resumed = &docket.Docket{}, time.NewTimer(0), false
	defer d.alarm.Stop()
	d.configure(s)
	wake := func() {
		d.resume()
		d.check(d.announce())
	}
	wake()
	return d.serveAnd(d.alarm.C, wake)
}

func (d *detector) configure(s settings) {
	policy := config.NewPolicy(&s.Config)
	d.docket.Place = func(own netip.Prefix, at time.Time) docket.Placement { return docket.Placement(policy.Place(own, at)) }
}

// resume takes over the incidents that were active before a restart. Detection goes on if it cannot.
func (d *detector) resume() {
	if d.resumed {
		return
	}
	active, err := ask(&d.shell, askActive, bus.None{})
	d.check(err)
	d.docket.Resume(active, time.Now())
	d.resumed = err == nil
}

func (d *detector) announce() error { return d.announceAt(time.Now()) }

func (d *detector) announceAt(now time.Time) error {
	due, next := d.docket.Due(now)
	if !next.IsZero() {
		d.alarm.Reset(time.Until(next))
	} else if !d.resumed {
		d.alarm.Reset(time.Minute)
	}
	for _, e := range due {
		if inc := &e.Incident; e.Phase != incident.Update {
			d.Count(string(e.Phase)+"s", 1)
			d.Log.Info("attack "+string(e.Phase), "id", inc.ID, "target", inc.Target, "vectors", strings.Join(inc.Vectors, ","), "peak_pps", inc.PeakPPS, "state", inc.State)
		}
		if err := events.Keep(d.bus, e); err != nil {
			return err
		}
	}
	return nil
}
