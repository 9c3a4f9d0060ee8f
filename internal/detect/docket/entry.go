package docket

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/detect/judge"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/rule"
)

const (
	maxLogNotes = 32
	// maxJoinedEvidence bounds what the hosts of a prefix can add to its incident.
	maxJoinedEvidence = 16
	// thresholdVector says only that a limit was passed, so any other vector says more.
	thresholdVector = "threshold"
)

// part is the latest of one finding.
type part struct {
	key string
	incident.Incident
	heardAt time.Time
}

func (p *part) active() bool { return p.State == incident.Active }

func (p *part) stands() bool { return p.active() || p.State == incident.Ended }

func fromPackets(key string) bool { return strings.HasPrefix(key, judge.Origin) }

// entry is one incident.
type entry struct {
	parts []*part
	// earlier sums up the parts that have been let go, and all from before a restart.
	earlier   *incident.Incident
	logs      []incident.LogNote
	defence   *incident.Defence
	graceEnds time.Time
	successor *entry
	dirty     bool

	shown    incident.Incident // in the latest event
	revision uint64
	overAt   time.Time

	started    bool
	waitsUntil time.Time // for rules, before it starts
	heard      []string  // the receivers that were told of the start
	alerted    incident.Incident
	alertedAt  time.Time
}

func (e *entry) active(now time.Time) bool {
	return now.Before(e.graceEnds) || slices.ContainsFunc(e.parts, (*part).active)
}

// expire ends the parts that have not been heard of.
func (e *entry) expire(now time.Time) {
	for _, p := range e.parts {
		if p.active() && now.Sub(p.heardAt) > forgotten {
			p.State = incident.Ended
		}
	}
}

// takes reports whether a new finding is the same attack, seen in another way or after a restart.
// The judge has its own reasons for keeping two findings apart.
func (e *entry) takes(f incident.Finding) bool {
	running := slices.ContainsFunc(e.parts, (*part).active)
	if !running && e.graceEnds.IsZero() ||
		fromPackets(f.Key) && slices.ContainsFunc(e.parts, func(p *part) bool { return fromPackets(p.key) && p.active() }) {
		return false
	}
	inc, other := e.compose(), &f.Incident
	if fromPackets(f.Key) && inc.Target != other.Target && inc.Direction != incident.Outbound {
		// An attack on a part is news. One on the whole is the same only if it is alike, or explains a threshold.
		alike := len(union(inc.Vectors, other.Vectors)) < len(inc.Vectors)+len(other.Vectors) || slices.Contains(inc.Vectors, thresholdVector)
		if !alike || !rule.Covers(other.Target, inc.Target) {
			return false
		}
	}
	return inc.Direction == other.Direction && (inc.Kind == incident.Anomaly) == (other.Kind == incident.Anomaly) &&
		(inc.Own().Overlaps(other.Own()) || !inc.Own().IsValid() && inc.Target == other.Target)
}

// fold lets go of parts, and keeps their sum.
func (e *entry) fold(done func(*part) bool) {
	var gone entry
	e.parts = slices.DeleteFunc(e.parts, func(p *part) bool {
		if !done(p) {
			return false
		}
		if p.stands() {
			gone.parts = append(gone.parts, p)
		}
		return true
	})
	if len(gone.parts) > 0 {
		gone.earlier = e.earlier
		sum := gone.compose()
		e.earlier = &sum
	}
}

// compose describes the incident by its most telling part, and adds what the others know.
func (e *entry) compose() incident.Incident {
	parts := slices.DeleteFunc(slices.Clone(e.parts), func(p *part) bool { return !p.stands() })
	slices.SortStableFunc(parts, func(a, b *part) int { return cmp.Compare(b.rank(), a.rank()) })
	if len(parts) == 0 {
		if e.earlier != nil {
			return *e.earlier
		}
		return e.shown
	}
	inc := parts[0].Incident
	for _, p := range parts[1:] {
		join(&inc, &p.Incident)
		if len(inc.Evidence) < maxJoinedEvidence {
			inc.Evidence, inc.Rules = slices.Concat(inc.Evidence, p.Evidence), append(slices.Clip(inc.Rules), p.Rules...)
		}
	}
	if before := e.earlier; before != nil {
		join(&inc, before)
		if before.Counted == inc.Counted && !before.End.After(parts[0].Start) {
			inc.Packets, inc.Bytes = inc.Packets+before.Packets, inc.Bytes+before.Bytes
		}
		if len(inc.Rules) == 0 {
			inc.Rules = before.Rules
		}
	}
	if len(inc.Vectors) > 1 {
		inc.Vectors = slices.DeleteFunc(slices.Clone(inc.Vectors), func(v string) bool { return v == thresholdVector })
	}
	return inc
}

func (p *part) rank() int {
	switch {
	case p.Severity != incident.Attack:
		return 0
	case fromPackets(p.key):
		return 3
	case slices.Contains(p.Vectors, thresholdVector):
		return 1
	default:
		return 2
	}
}

func join(inc, other *incident.Incident) {
	if other.Severity == incident.Attack {
		if inc.Severity != incident.Attack || other.Detected.Before(inc.Detected) {
			inc.Detected = other.Detected
		}
		inc.Severity = incident.Attack
	}
	if other.Start.Before(inc.Start) {
		inc.Start = other.Start
	}
	if other.End.After(inc.End) {
		inc.End = other.End
	}
	if other.Counted == inc.Counted {
		inc.PeakPPS, inc.PeakBPS = max(inc.PeakPPS, other.PeakPPS), max(inc.PeakBPS, other.PeakBPS)
	}
	inc.Vectors = union(inc.Vectors, other.Vectors)
}

// union keeps the order, and changes neither list.
func union(a, b []string) []string {
	for _, s := range b {
		if !slices.Contains(a, s) {
			a = append(slices.Clip(a), s)
		}
	}
	return a
}

// attach adds a note to the entry if it concerns the incident.
func (e *entry) attach(n incident.LogNote, inc *incident.Incident) {
	if len(n.Hosts) > 0 && !slices.ContainsFunc(n.Hosts, func(h netip.Prefix) bool { return h.Overlaps(inc.Own()) }) {
		return
	}
	e.logs = slices.Clone(e.logs)
	if i := slices.IndexFunc(e.logs, func(o incident.LogNote) bool { return o.Topic == n.Topic && o.Log == n.Log }); i >= 0 {
		e.logs[i].Count, e.logs[i].Last = e.logs[i].Count+n.Count, n.Last
	} else if len(e.logs) < maxLogNotes {
		e.logs, e.dirty = append(e.logs, n), true
	}
}
