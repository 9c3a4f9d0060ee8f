package threshold

import (
	"maps"
	"slices"
)

// breach follows a subject that has passed its limit. Evidence adds up over a run of such
// seconds, so an excess that sampling hides in one of them shows after a few.
type breach struct {
	subject
	finding *finding // once the rule is broken
	now     tally
	refused bool // in this second

	// The run of seconds over the limit, up to the last one.
	run     estimate
	seconds int64
	start   int64

	peak counts // in any whole second
}

// suspect turns a slot that has passed its limit into a breach.
func (w *Watch) suspect(slot *slot, s *sighting) {
	if len(w.breaches) >= maxBreaches {
		w.Refused++
		slot.tally = tally{}
		return
	}
	slot.breach = &breach{subject: slot.subject, now: slot.tally}
	w.breaches[slot.subject] = slot.breach
	w.weigh(slot.breach, s)
}

func (w *Watch) follow(b *breach, s *sighting) {
	b.now.count(s)
	if f := b.finding; f != nil && f.serial != w.serial {
		f.serial = w.serial
		f.count(s)
	}
	if b.now.counts.exceeds(&b.rule.limits) {
		w.weigh(b, s)
	}
}

// weigh is called for each packet over the limit.
func (w *Watch) weigh(b *breach, s *sighting) {
	if b.finding == nil && (b.refused || b.seconds+1 < b.rule.seconds) {
		return
	}
	run := b.run
	run.add(&b.now.estimate)
	if !b.now.surelyExceeds(&b.rule.limits, 1) && !run.surelyExceeds(&b.rule.limits, b.seconds+1) {
		return
	}
	if b.finding != nil || w.raise(b, s) {
		b.finding.end = s.at
	}
}

// raise adds a breach to the finding of its host or group, and reports whether there was room.
func (w *Watch) raise(b *breach, s *sighting) bool {
	id := findingID{side: b.rule.side, host: b.host, total: b.rule.total}
	if id.total {
		id.group = b.rule.group
	}
	i := slices.IndexFunc(w.open, func(f *finding) bool { return f.findingID == id })
	switch {
	case i >= 0:
		b.finding = w.open[i]
		b.finding.now.raise(&b.now.counts)
	case len(w.open) >= maxFindings:
		w.Refused++
		b.refused = true
		return false
	default:
		b.finding = &finding{
			findingID: id, start: b.now.first, detected: s.at, serial: w.serial, reported: w.second,
			now: b.now.counts, all: b.now, shares: maps.Clone(b.rule.shares), peak: b.peak,
		}
		b.finding.recall(b)
		w.open = append(w.open, b.finding)
	}
	b.finding.breaches = append(b.finding.breaches, b)
	b.finding.due, w.anyDue = true, true
	return true
}

// turn closes a second. The run goes on only if the next follows it directly.
func (b *breach) turn(direct bool) {
	b.peak.raise(&b.now.counts)
	if direct && b.now.counts.exceeds(&b.rule.limits) {
		if b.seconds++; b.seconds == 1 {
			b.start = b.now.first
		}
		b.run.add(&b.now.estimate)
	} else {
		b.run, b.seconds = estimate{}, 0
	}
	b.now, b.refused = tally{}, false
}
