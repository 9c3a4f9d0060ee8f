package defend

import (
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/incident"
)

const (
	// reportEvery is how often the counts of an unchanged defence are passed on.
	reportEvery = 10 * time.Second
	// maxReported keeps a long attack's lifted measures from swelling its incident. The store has them all.
	maxReported = 32
)

// Report is the latest of one incident's defence.
type Report struct {
	Incident string           `json:"incident"`
	Defence  incident.Defence `json:"defence"`
	// Hidden says that the attack may go on unseen behind a measure, so the incident must not end.
	Hidden bool `json:"hidden"`
}

func (d *Defender) reports(now time.Time) (reports []Report) {
	for _, c := range d.attacks {
		if len(c.measures) > maxReported {
			if i := slices.IndexFunc(c.measures, func(m *measure) bool { return m.State == incident.Lifted && !m.unsaved }); i >= 0 {
				c.measures = slices.Delete(c.measures, i, i+1)
			}
		}
		r := Report{c.ID, incident.Defence{Mode: string(c.stance.Mode), Measures: []incident.Measure{}, Note: d.noteOn(c, now)}, c.hidden(d.settings.Limits.FirstLift, now)}
		outline := fmt.Sprint(r.Defence.Mode, r.Defence.Note, r.Hidden)
		for _, m := range c.measures {
			r.Defence.Measures, outline = append(r.Defence.Measures, m.Measure), outline+m.ID+string(m.State)+m.Reason
		}
		silent := c.stance.Mode == "" || len(c.measures) == 0 && r.Defence.Note == "" && c.told == ""
		if !silent && (outline != c.told || c.any((*measure).applied) && now.Sub(c.toldAt) >= reportEvery) {
			c.told, c.toldAt, reports = outline, now, append(reports, r)
		}
	}
	return reports
}

func (d *Defender) noteOn(c *attack, now time.Time) string {
	stuck := !c.failingSince.IsZero() && now.Sub(c.failingSince) > 2*patience
	switch {
	case !c.overAt.IsZero():
	case d.halted:
		c.note = "the defence is halted: 'weir rules resume' starts it again"
	case c.Silenced != "":
		c.note = "weir only observes during " + c.Silenced
	case d.full && c.Direction == incident.Inbound:
		c.note = "attacks fill the uplink, so filtering here cannot help: they have to be stopped upstream"
	case stuck && c.stance.Mode != Observe:
		c.note = "much of the attack gets through, and the ladder has no further rung that may be taken"
	default:
		c.note = ""
	}
	return c.note
}

// UplinkFull reports whether attacks leave no room for other traffic.
func (d *Defender) UplinkFull() bool { return d.full }
