package agent

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/notify"
	"github.com/weir/weir/internal/store"
)

// storeWait is how long an alert waits for the archivist. A disk that hangs must not silence weir.
const storeWait = time.Second

// admin sends the alerts, and keeps what the API shows of the present.
type admin struct {
	shell
	notifier *notify.Notifier
	// unstored are the alerts that wait for the archivist.
	unstored map[revision]*time.Timer

	told map[string]uint64 // the latest revision of each incident that the audience has had

	// The API reads these.
	settings atomic.Pointer[settings]
	summary  atomic.Pointer[summary]
	audience audience
}

type revision struct {
	incident string
	number   uint64
}

func newAdmin(s shell, db *store.Store, first settings) *admin {
	a := &admin{shell: s, notifier: notify.New(db, s.Log), unstored: map[revision]*time.Timer{}, told: map[string]uint64{}}
	a.notifier.SetReceivers(first.Receivers)
	a.settings.Store(&first)
	a.summary.Store(&summary{})
	summaries.Handle(a.inbox, func(s summary) error { a.summary.Store(&s); return nil })
	events.Handle(a.inbox, a.expect)
	storedEvents.Handle(a.inbox, a.announce)
	newSettings.Handle(a.inbox, func(s settings) error {
		a.settings.Store(&s)
		a.notifier.SetReceivers(s.Receivers)
		return nil
	})
	return a
}

func (a *admin) run() (err error) {
	stop := a.offstage(a.notifier.Run)
	defer func() { err = stop() }()
	return a.serve()
}

func (a *admin) expect(e incident.Event) error {
	if alerts := e.Alerts(); len(alerts) > 0 {
		if len(a.unstored) >= maxUnsavedEvents {
			clear(a.unstored) // the archivist is stuck, and their timers will send them
		}
		a.unstored[revision{e.Incident.ID, e.Revision}] = time.AfterFunc(storeWait, func() { a.notifier.Send(alerts...) })
	}
	return nil
}

func (a *admin) announce(e storedEvent) error {
	key := revision{e.Incident.ID, e.Revision}
	timer, expected := a.unstored[key]
	delete(a.unstored, key)
	// A second replay of a capture is known to the store, and still alerts.
	if expected && timer.Stop() || !expected && !e.Known {
		a.notifier.Send(e.Alerts()...)
	}
	if key.number > a.told[key.incident] || key.number == 1 && expected { // the journal may have brought it first
		if len(a.told) >= maxUnsavedEvents {
			clear(a.told)
		}
		a.told[key.incident] = key.number
		a.audience.tell(e.Event)
	}
	return nil
}

// checkReceivers brings the admin's health up to date.
func (a *admin) checkReceivers() {
	var problems []error
	var delivered, failed, dropped uint64
	for _, s := range a.notifier.Stats() {
		delivered, failed, dropped = delivered+s.Delivered, failed+s.Failed, dropped+s.Dropped
		if s.Problem != "" {
			problems = append(problems, fmt.Errorf("%s, with %d waiting: %s", s.Receiver, s.Queued, s.Problem))
		}
	}
	a.Set("alerts are not getting through", errors.Join(problems...))
	a.Reach("alerts_delivered", delivered)
	a.Reach("alert_attempts_failed", failed)
	a.Reach("alerts_dropped", dropped)
}
