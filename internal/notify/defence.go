package notify

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/internal/incident"
)

// listedMeasures keeps a chat message short.
const listedMeasures = 3

// byUrgency orders the states by how much a reader needs to know of them.
var byUrgency = []incident.MeasureState{
	incident.Awaiting, incident.Refused, incident.InForce, incident.Pending, incident.Paused, incident.Observed, incident.Lifted,
}

func urgentFirst(d *incident.Defence) []incident.Measure {
	if d == nil {
		return nil
	}
	return slices.SortedStableFunc(slices.Values(d.Measures), func(a, b incident.Measure) int {
		return cmp.Compare(slices.Index(byUrgency, a.State), slices.Index(byUrgency, b.State))
	})
}

// callToAction goes ahead of a subject, where no cut can lose it.
func callToAction(e *incident.Event) string {
	switch measures := urgentFirst(e.Incident.Defence); {
	case len(measures) == 0 || e.Phase == incident.End:
	case measures[0].State == incident.Awaiting:
		return "APPROVAL NEEDED. "
	case measures[0].State == incident.Refused:
		return "RULE REFUSED. "
	}
	return ""
}

// defenceLines says what is done about an incident, the most urgent first.
func defenceLines(e *incident.Event) (lines []string) {
	d := e.Incident.Defence
	if d == nil {
		return nil
	}
	measures, summary := urgentFirst(d), "Defence: "+d.Mode+" mode"
	var dropped uint64
	for _, m := range measures {
		dropped += m.DroppedPackets
	}
	if len(measures) == 0 {
		summary += ", no measure"
	} else if dropped > 0 {
		summary += ", " + incident.Count(float64(dropped)) + " packets dropped"
	}
	lines = append(lines, summary)
	if d.Note != "" {
		lines = append(lines, "Note: "+d.Note)
	}
	for _, m := range measures[:min(len(measures), listedMeasures)] {
		lines = append(lines, measureLines(&m, e.Phase == incident.End)...)
	}
	if more := len(measures) - listedMeasures; more > 0 {
		lines = append(lines, fmt.Sprintf("... and %d more: weir rules --incident %s", more, e.Incident.ID))
	}
	return lines
}

// measureLines gives the reason and the command lines of their own, so that a long rule cannot push them out.
func measureLines(m *incident.Measure, ended bool) []string {
	label := map[incident.MeasureState]string{
		incident.Observed: "weir would", incident.Awaiting: "AWAITING APPROVAL", incident.Pending: "Not yet in force",
		incident.InForce: "In force", incident.Paused: "Paused", incident.Refused: "REFUSED", incident.Lifted: "Lifted",
	}[m.State]
	lines := []string{label + ": " + m.Description}
	if m.Enforcer != "" {
		lines[0] += " (" + m.Enforcer + ")"
	}
	if m.Reason != "" {
		lines = append(lines, "Reason: "+m.Reason)
	}
	if m.State == incident.Awaiting && !ended {
		lines = append(lines, "To apply it: weir rules approve "+m.ID)
	}
	return lines
}

// defenceInBrief is for syslog's one line: the count of measures in each state, and the most urgent one.
func defenceInBrief(e *incident.Event) (fields, words string) {
	d := e.Incident.Defence
	if d == nil {
		return "", ""
	}
	counts := map[incident.MeasureState]int{}
	for _, m := range d.Measures {
		counts[m.State]++
	}
	fields = " mode=" + d.Mode
	for _, state := range byUrgency {
		if counts[state] > 0 {
			fields += fmt.Sprintf(" %s=%d", state, counts[state])
		}
	}
	var lines []string
	if measures := urgentFirst(d); len(measures) > 0 {
		lines = measureLines(&measures[0], e.Phase == incident.End)
	}
	if d.Note != "" {
		lines = append(lines, "Note: "+d.Note)
	}
	for i := range lines {
		lines[i] = " " + oneLine(lines[i], 160)
	}
	return fields, strings.Join(lines, ";")
}
