// Package docket keeps a daemon's running incidents. It joins what packets, thresholds and logs
// have found into one incident for each attack, and says when one starts, changes and ends.
package docket

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/incident"
)

const (
	// grace is how long an incident outlives the process or agent that found it, so that an attack
	// that goes on through a restart stays one incident.
	grace = 30 * time.Second
	// A finding that has not been repeated for this long was lost on the way.
	forgotten = 10 * time.Minute
	// An incident that is over waits this long for its last rules.
	afterlife = 2 * time.Minute
	maxOver   = 256
	// Log notes from this long before an incident belong to it.
	leadIn = 30 * time.Second
)

// Placement is what the operator's settings say of an incident.
type Placement struct {
	Groups, Receivers []string
	Silenced          string
	Allowlisted       bool
}

// Docket is the list of incidents. It reads no clock, and is not safe for concurrent use.
type Docket struct {
	// Place may be changed at any time.
	Place func(own netip.Prefix, at time.Time) Placement

	entries []*entry
	notes   []incident.LogNote // of the last leadIn
}

// Resume takes on the incidents that were active when the last docket stopped.
func (d *Docket) Resume(latest []incident.Event, now time.Time) {
	for _, ev := range latest {
		inc := ev.Incident
		if slices.ContainsFunc(d.entries, func(e *entry) bool { return e.shown.ID == inc.ID }) {
			continue
		}
		d.entries = append(d.entries, &entry{
			earlier: &inc, graceEnds: now.Add(grace), logs: inc.Logs, defence: inc.Defence,
			shown: inc, revision: ev.Revision, alerted: inc, alertedAt: now, heard: ev.Receivers,
			started: inc.Severity == incident.Attack && (inc.Silenced == "" || len(ev.Receivers) > 0),
		})
	}
}

// Orphan says that the findings whose keys begin with origin will not be heard of again.
func (d *Docket) Orphan(origin string, now time.Time) {
	for _, e := range d.entries {
		e.fold(func(p *part) bool {
			lost := strings.HasPrefix(p.key, origin)
			if lost && p.active() {
				e.graceEnds = now.Add(grace)
			}
			return lost
		})
	}
}

// File adds a finding, or replaces the one with its key.
func (d *Docket) File(f incident.Finding, now time.Time) {
	e, p := d.find(f.Key)
	if p == nil {
		if f.Incident.State == incident.Withdrawn {
			return
		}
		e, p = d.homeOf(f), &part{key: f.Key}
		e.fold(func(p *part) bool { return !p.active() })
		e.parts, e.graceEnds = append(e.parts, p), time.Time{}
	}
	if f.Incident.State == incident.Withdrawn {
		p.State = incident.Withdrawn
	} else {
		if len(f.Incident.Rules) == 0 {
			f.Incident.Rules = p.Rules
		}
		p.Incident = f.Incident
	}
	p.heardAt, e.dirty = now, true

	for _, key := range f.Absorbed {
		if other, absorbed := d.find(key); absorbed != nil && other != e {
			absorbed.State, other.successor, other.dirty = incident.Merged, e, true
		} else if absorbed != nil {
			absorbed.State = incident.Withdrawn // the finding counts its packets now
		}
	}
}

// Propose gives a finding its rules.
func (d *Docket) Propose(key string, rules []incident.Rule) {
	if e, p := d.find(key); p != nil {
		p.Rules, e.dirty = rules, true
	}
}

// Defend says what is done about an incident. While its attack may be hidden by that, it does not end.
func (d *Docket) Defend(id string, defence incident.Defence, hidden bool, now time.Time) {
	for _, e := range d.entries {
		if e.shown.ID != id {
			continue
		}
		if e.defence, e.dirty = &defence, true; hidden && e.overAt.IsZero() {
			e.graceEnds = now.Add(grace)
		}
	}
}

// Note attaches a log note to the incidents that it concerns, and to those that begin soon.
func (d *Docket) Note(n incident.LogNote) {
	d.notes = append(slices.DeleteFunc(d.notes, func(old incident.LogNote) bool { return n.Last.Sub(old.Last) > leadIn }), n)
	for _, e := range d.entries {
		if e.overAt.IsZero() && e.revision > 0 {
			e.attach(n, &e.shown)
		}
	}
}

func (d *Docket) find(key string) (*entry, *part) {
	for _, e := range d.entries {
		for _, p := range e.parts {
			if p.key == key {
				return e, p
			}
		}
	}
	return nil, nil
}

// homeOf returns the entry that a new finding belongs in, which may be a new one.
func (d *Docket) homeOf(f incident.Finding) *entry {
	for _, key := range f.Absorbed {
		if e, p := d.find(key); p != nil && e.overAt.IsZero() && p.Target == f.Incident.Target {
			return e
		}
	}
	var home *entry
	for _, e := range d.entries {
		if e.overAt.IsZero() && e.takes(f) && (home == nil || e.shown.Target == f.Incident.Target) {
			home = e
		}
	}
	if home == nil {
		home = &entry{}
		d.entries = append(d.entries, home)
	}
	return home
}

// Due returns the events that have fallen due, and when to ask again. That is never if the time is zero.
func (d *Docket) Due(now time.Time) (events []incident.Event, next time.Time) {
	var endings []*entry
	for _, e := range d.entries {
		e.expire(now)
		if e.successor != nil && !e.active(now) {
			endings = append(endings, e) // after its successor has started, and so has a name
		} else {
			events = d.advance(events, e, now)
		}
	}
	for _, e := range endings {
		if !e.successor.waitsUntil.After(now) {
			events = d.advance(events, e, now)
		}
	}

	over := 0
	for i := len(d.entries) - 1; i >= 0; i-- {
		e := d.entries[i]
		wake := now.Add(time.Second)
		if !e.overAt.IsZero() {
			if over++; over > maxOver || now.Sub(e.overAt) >= afterlife {
				d.entries = slices.Delete(d.entries, i, i+1)
				continue
			}
			wake = e.overAt.Add(afterlife)
		} else if e.waitsUntil.After(now) {
			wake = e.waitsUntil
		}
		if next.IsZero() || wake.Before(next) {
			next = wake
		}
	}
	return events, next
}
