package report

import (
	"fmt"
	"io"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/internal/incident"
)

// Measures writes a table with a line for each measure.
func Measures(w io.Writer, measures []incident.Measure) error {
	if len(measures) == 0 {
		return Table(w, [][]string{{"No rules."}})
	}
	rows := [][]string{{"ID", "STATE", "ENFORCER", "RULE", "DROPPED", "EXPIRES (UTC)", "REASON"}}
	for i := range measures {
		m := &measures[i]
		dropped, expires := "-", "-"
		if m.DroppedPackets > 0 {
			dropped = count(m.DroppedPackets)
		}
		if !m.Expires.IsZero() && !m.State.Over() {
			expires = Moment(m.Expires)
		}
		rows = append(rows, []string{m.ID, string(m.State), m.Enforcer, m.Description, dropped, expires, m.Reason})
	}
	return Table(w, rows)
}

// defence writes what is done about an incident.
func (p page) defence(d *incident.Defence) {
	fmt.Fprintln(p)
	if len(d.Measures) == 0 {
		p.field("Defence", "%s mode; no measure", plain(d.Mode))
	} else {
		p.field("Defence", "%s mode", plain(d.Mode))
	}
	for i := range d.Measures {
		p.measure(&d.Measures[i])
	}
	if d.Note != "" {
		p.field("", "%s", p.styled(yellow, plain(d.Note)))
	}
}

func (p page) measure(m *incident.Measure) {
	state, what := plain(string(m.State)), m.Description
	switch m.State {
	case incident.Observed:
		what = "weir would " + what
	case incident.InForce:
		state = p.styled(green, state)
	case incident.Awaiting:
		state = p.styled(yellow, "AWAITING APPROVAL")
	case incident.Refused:
		state = p.styled(red, "REFUSED")
	}
	if m.Enforcer != "" {
		what += " (" + m.Enforcer + ")"
	}
	p.field("", "%s %s: %s", plain(m.ID), state, plain(what))
	if m.DroppedPackets > 0 {
		p.field("", "  packets dropped: %s (%s)", count(m.DroppedPackets), humanize.Bytes(m.DroppedBytes))
	}
	if m.Reason != "" {
		p.field("", "  %s", plain(m.Reason))
	}
	if m.State == incident.Awaiting {
		p.field("", "  to apply it: weir rules approve %s", plain(m.ID))
	}
}
