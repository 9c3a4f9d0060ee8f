package agent

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/weir/weir/internal/agent/bus"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/meter"
	"github.com/weir/weir/internal/store"
)

const (
	flushPause = 10 * time.Second
	prunePause = 5 * time.Minute
	// This much waits in memory while the database takes nothing.
	maxUnsavedEvents, maxUnsavedRollups = 1024, 1 << 15
	baselinesPerPage                    = 1024
)

// archivist stores incidents, evidence, roll-ups and baselines. An event is announced once it has tried to store it.
type archivist struct {
	shell
	store     *store.Store
	retention chan store.Retention

	// These outlive a restart.
	unsaved   map[string]incident.Event // the latest of each incident
	traffic   rollups
	baselines map[netip.Prefix][]byte
	journaled bool // there may be events in the journal
}

func newArchivist(s shell, db *store.Store) *archivist {
	a := &archivist{shell: s, store: db, unsaved: map[string]incident.Event{}, traffic: rollups{}, baselines: map[netip.Prefix][]byte{}}
	events.Handle(a.inbox, a.record)
	captures.Handle(a.inbox, func(c captureChunk) error { return a.store.AppendCapture(a.ctx, c.Incident, c.Pcapng) })
	newSettings.Handle(a.inbox, func(s settings) error { a.setRetention(s.Retention); return nil })
	summaries.Handle(a.inbox, func(s summary) error {
		for _, r := range s.Traffic {
			a.traffic.add(r)
		}
		if len(a.traffic) > maxDigest {
			return a.saveTraffic()
		}
		return nil
	})
	baselines.Handle(a.inbox, func(changed map[netip.Prefix][]byte) error {
		if len(a.baselines) < meter.MaxTargets {
			maps.Copy(a.baselines, changed)
		}
		return a.saveBaselines()
	})
	askArchivistFlush.Serve(a.inbox, func(bus.None) (bus.None, error) { a.flush(); return bus.None{}, nil })
	askActive.Serve(a.inbox, a.active)
	askBaselines.Serve(a.inbox, func(after netip.Prefix) (page baselinePage, err error) {
		page.Baselines, page.Next, err = a.store.Baselines(a.ctx, after, baselinesPerPage)
		return page, err
	})
	return a
}

func (a *archivist) run() (err error) {
	s, err := ask(&a.shell, askSettings, false)
	if err != nil {
		return err
	}
	a.journaled, a.retention = true, make(chan store.Retention, 1)
	a.flush()
	stop := a.offstage(func(ctx context.Context) error { a.prune(ctx, s.Retention); return nil })
	defer func() { err = stop() }()
	ticker := time.NewTicker(flushPause)
	defer ticker.Stop()
	return a.serveAnd(ticker.C, a.flush)
}

func (a *archivist) record(e incident.Event) error {
	a.journaled = true
	id := e.Incident.ID
	fresh, err := a.store.Record(a.ctx, e, true)
	if _, waiting := a.unsaved[id]; err != nil && (waiting || len(a.unsaved) < maxUnsavedEvents) {
		a.unsaved[id] = e
	} else if err == nil {
		delete(a.unsaved, id)
		a.Count("events", 1)
	}
	return errors.Join(err, storedEvents.Publish(a.bus, storedEvent{e, err == nil && !fresh}))
}

// flush saves what is waiting in memory and in the journal.
func (a *archivist) flush() {
	a.check(a.saveEvents())
	a.check(a.saveTraffic())
	a.check(a.saveBaselines())
	if err := a.bus.Repair(); store.DiskFull(err) {
		a.check(err)
	} else {
		a.Set("the journal cannot be written", err)
	}
}

func (a *archivist) saveEvents() error {
	for id, e := range a.unsaved {
		if _, err := a.store.Record(a.ctx, e, false); err != nil { // its alerts went out from memory
			return err
		}
		delete(a.unsaved, id)
	}
	if !a.journaled || a.bus.Repair() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(a.ctx, patience)
	defer cancel()
	err := events.Sweep(ctx, a.bus, func(e incident.Event) error {
		fresh, err := a.store.Record(a.ctx, e, true)
		if fresh {
			a.Count("events_recovered", 1)
			err = storedEvents.Publish(a.bus, storedEvent{Event: e})
		}
		return err
	})
	a.journaled = err != nil
	return err
}

func (a *archivist) saveTraffic() error {
	if len(a.traffic) == 0 {
		return nil
	}
	rows := a.traffic.take()
	err := a.store.AddTraffic(a.ctx, rows)
	if err != nil && len(rows) < maxUnsavedRollups {
		for _, r := range rows {
			a.traffic.add(r)
		}
	}
	return err
}

func (a *archivist) saveBaselines() error {
	if len(a.baselines) == 0 {
		return nil
	}
	err := a.store.SaveBaselines(a.ctx, a.baselines)
	if err == nil {
		clear(a.baselines)
	}
	return err
}

func (a *archivist) active(bus.None) ([]incident.Event, error) {
	active, err := a.store.Active(a.ctx)
	active = slices.DeleteFunc(active, func(e incident.Event) bool { _, newer := a.unsaved[e.Incident.ID]; return newer })
	for _, e := range a.unsaved {
		if e.Incident.State == incident.Active {
			active = append(active, e)
		}
	}
	return active, err
}

func (a *archivist) setRetention(r store.Retention) {
	select {
	case <-a.retention:
	default:
	}
	a.retention <- r
}

// prune runs beside the archivist, so that no event waits for it.
func (a *archivist) prune(ctx context.Context, r store.Retention) {
	for {
		if err := a.store.Prune(ctx, r); ctx.Err() == nil {
			a.Trouble("old history cannot be removed", err)
		}
		select {
		case <-ctx.Done():
			return
		case r = <-a.retention:
		case <-time.After(prunePause):
		}
	}
}
