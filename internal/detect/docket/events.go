package docket

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir/weir/internal/incident"
)

const (
	// RulesWait is how long a start waits for the first rules, so that one alert says it all.
	RulesWait = 100 * time.Millisecond
	// changePause is the least time between a change and the alert before it, unless it brings the first rules.
	changePause = 10 * time.Second
	// A peak that has grown by this factor is a change.
	notableGrowth = 2
)

// advance appends the events that an entry is due.
func (d *Docket) advance(events []incident.Event, e *entry, now time.Time) []incident.Event {
	if !e.overAt.IsZero() && !e.dirty {
		return events
	}
	inc := e.compose()
	if e.revision == 0 && !inc.Target.IsValid() { // it was gone before it was shown
		e.overAt, e.dirty = now, false
		return events
	}
	place := d.Place(inc.Own(), now)
	if inc.Rules == nil || place.Allowlisted {
		inc.Rules = []incident.Rule{}
	}
	inc.State, inc.Groups = e.state(now), place.Groups

	// A script is promised an end for each target that it was given a start for.
	var superseded *entry
	if was := e.shown.Target; e.started && e.overAt.IsZero() && inc.Target.Bits() < was.Bits() && inc.Target.Overlaps(was) {
		old := *e
		superseded, e.started, e.revision, e.heard, e.waitsUntil = &old, false, 0, nil, now
	} else if e.started {
		inc.Target = was
	}

	starts := !e.started && e.overAt.IsZero() && inc.Severity == incident.Attack && place.Silenced == "" &&
		(inc.State == incident.Active || inc.State == incident.Ended && e.revision == 0)
	if starts && len(inc.Rules) == 0 && slices.ContainsFunc(e.parts, func(p *part) bool { return fromPackets(p.key) }) {
		if e.waitsUntil.IsZero() {
			e.waitsUntil = now.Add(RulesWait)
		}
		if now.Before(e.waitsUntil) {
			return events
		}
	}

	inc.ID, inc.Silenced = e.shown.ID, e.shown.Silenced
	if e.revision == 0 {
		d.open(e, &inc, now)
		inc.Silenced = place.Silenced
	}
	if !e.started && inc.State == incident.Active {
		inc.Silenced = place.Silenced
	}
	inc.Logs, inc.Defence = e.logs, e.defence

	if starts {
		e.started, e.heard = true, place.Receivers
		running := inc
		running.State = incident.Active
		events = append(events, e.emit(incident.Start, running, now))
	}
	if superseded != nil {
		last := superseded.shown
		last.State, last.MergedInto = incident.Merged, inc.ID
		events = append(events, superseded.emit(incident.End, last, now))
	}
	if phase, ok := e.nextPhase(&inc, now); ok {
		if inc.State == incident.Merged {
			inc.MergedInto = e.successor.shown.ID
		}
		events = append(events, e.emit(phase, inc, now))
	}
	return events
}

// open names an incident, and gives it the log notes from just before it.
func (d *Docket) open(e *entry, inc *incident.Incident, now time.Time) {
	inc.ID = inc.Hash()
	for _, other := range d.entries {
		if other.shown.ID == inc.ID { // it was withdrawn, and is back
			e.revision = max(e.revision, other.revision)
		}
	}
	e.logs, e.defence = nil, nil
	for _, n := range d.notes {
		if now.Sub(n.Last) <= leadIn {
			e.attach(n, inc)
		}
	}
}

func (e *entry) state(now time.Time) incident.State {
	switch {
	case e.active(now):
		return incident.Active
	case e.earlier != nil || slices.ContainsFunc(e.parts, (*part).stands):
		return incident.Ended
	case e.successor != nil:
		return incident.Merged
	default:
		return incident.Withdrawn
	}
}

func (e *entry) nextPhase(inc *incident.Incident, now time.Time) (incident.Phase, bool) {
	ends := inc.State != incident.Active && e.overAt.IsZero()
	if ends {
		e.overAt = now
	}
	switch {
	case e.started && ends:
		return incident.End, true
	case e.started && inc.State == incident.Active && e.changed(inc, now):
		return incident.Change, true
	default:
		return incident.Update, e.dirty || ends || inc.Silenced != e.shown.Silenced || !slices.Equal(inc.Groups, e.shown.Groups)
	}
}

func (e *entry) changed(inc *incident.Incident, now time.Time) bool {
	was := &e.alerted
	if len(was.Rules) == 0 && len(inc.Rules) > 0 {
		return true
	}
	urgent, news := defenceNews(was.Defence, inc.Defence)
	return urgent || now.Sub(e.alertedAt) >= changePause &&
		(news || len(union(was.Vectors, inc.Vectors)) > len(was.Vectors) || inc.PeakPPS > notableGrowth*was.PeakPPS || inc.PeakBPS > notableGrowth*was.PeakBPS)
}

// defenceNews compares a defence with the one last alerted. It is urgent when someone has to act,
// or when weir first does.
func defenceNews(was, is *incident.Defence) (urgent, news bool) {
	if is == nil {
		return false, false
	}
	was = cmp.Or(was, &incident.Defence{})
	acted := func(m incident.Measure) bool { return m.State == incident.InForce || m.State == incident.Paused }
	for _, m := range is.Measures {
		known := slices.ContainsFunc(was.Measures, func(o incident.Measure) bool { return o.ID == m.ID && (o.State == m.State || acted(o) && acted(m)) })
		switch {
		case known:
		case m.State == incident.Awaiting, m.State == incident.Refused && is.Mode != "observe":
			urgent = true
		case acted(m):
			news, urgent = true, urgent || !m.Rule.Filters() || !slices.ContainsFunc(was.Measures, acted)
		}
	}
	return urgent, news || is.Note != "" && is.Note != was.Note
}

func (e *entry) emit(phase incident.Phase, inc incident.Incident, now time.Time) incident.Event {
	e.revision++
	e.shown, e.dirty = inc, false
	if phase != incident.Update {
		e.alerted, e.alertedAt = inc, now
	}
	return incident.Event{Phase: phase, Time: now.UTC(), Revision: e.revision, Receivers: e.heard, Incident: inc}
}
