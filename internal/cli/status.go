package cli

import (
	"fmt"
	"io"
	"net/url"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/agent/roster"
	"github.com/weir/weir/internal/api"
	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/report"
)

// glance is a daemon's status with its newest active attacks.
type glance struct {
	roster.Status
	Attacks     []incident.Incident `json:"attacks"`
	MoreAttacks bool                `json:"more_attacks"`
	Defence     *defend.Status      `json:"defence"`
	Awaiting    int                 `json:"awaiting_approval"`
}

func newStatusCommand() *cobra.Command {
	return withDaemon(&cobra.Command{Use: "status", Short: "Show how the daemon is, at a glance", Args: cobra.NoArgs}, func(c *call) error {
		var status roster.Status
		if err := c.Get(c.cmd.Context(), "/status", nil, &status); err != nil {
			return err
		}
		var page api.IncidentPage
		if err := c.Get(c.cmd.Context(), "/incidents", url.Values{"state": {"active"}, "severity": {"attack"}, "limit": {"10"}}, &page); err != nil {
			c.note("weir: warning: the active attacks are unknown: " + err.Error()) // the agents' problems say why
		}
		var rules api.RulePage
		if err := c.Get(c.cmd.Context(), "/rules", nil, &rules); err != nil {
			c.note("weir: warning: the defence is unknown: " + err.Error())
		}
		g := glance{Status: status, Attacks: page.Incidents, MoreAttacks: page.Next != "", Defence: rules.Status}
		for _, m := range rules.Measures {
			if m.State == incident.Awaiting {
				g.Awaiting++
			}
		}
		return c.show(g, g.write)
	})
}

func (g *glance) write(w io.Writer) error {
	var rows [][]string
	last := ""
	add := func(label, line string, args ...any) {
		if label == last {
			label = ""
		} else {
			last = label
		}
		rows = append(rows, []string{label, fmt.Sprintf(line, args...)})
	}
	count := func(n uint64) string { return incident.Count(float64(n)) }

	source := g.Source
	if g.Finished {
		source += ", finished"
	}
	add("Source", "%s; running since %s UTC", source, report.Moment(g.Started))
	add("Traffic", "%s packets/s and %s; %s packets (%s) in all", count(g.PPS), incident.Bits(float64(g.BPS)), count(g.Packets), humanize.Bytes(g.Bytes))
	for _, ifc := range g.Interfaces {
		state := "DOWN"
		if ifc.Up {
			state = "up"
		}
		add("Interfaces", "%s is %s: %s packets, %s dropped by the kernel", ifc.Name, state, count(ifc.Packets), count(ifc.Dropped))
	}
	add("Baselines", "%s", count(uint64(g.Baselines)))

	for i := range g.Attacks {
		inc := &g.Attacks[i]
		add("Attacks", "%s  %s, peak %s %s/s", inc.ID, report.Headline(inc), count(inc.PeakPPS), inc.Counted)
	}
	switch {
	case g.Attacks == nil:
		add("Attacks", "unknown")
	case len(g.Attacks) == 0:
		add("Attacks", "none")
	case g.MoreAttacks:
		add("Attacks", "and more: see 'weir incidents --state active'")
	}

	if g.Defence == nil {
		add("Defence", "unknown")
	} else {
		rows = append(rows, defenceRows(g.Defence)...)
	}
	if g.Awaiting > 0 {
		add("Approval", "awaited for %s: see 'weir rules'", english.Plural(g.Awaiting, "rule", ""))
	}

	healthy := 0
	for _, agent := range g.Agents {
		if agent.Healthy {
			healthy++
		}
	}
	add("Agents", "%d of %d healthy", healthy, len(g.Agents))
	for _, agent := range g.Agents {
		if !agent.Running {
			add("Agents", "%s is not running", agent.Role)
		}
		for _, p := range agent.Problems {
			add("Agents", "%s: %s, since %s UTC", agent.Role, p.Summary, report.Moment(p.Since))
			if p.Detail != "" {
				add("Agents", "  %s", p.Detail)
			}
		}
	}
	return report.Table(w, rows)
}

// defenceRows gives the mode, and how each enforcer and peer is.
func defenceRows(s *defend.Status) [][]string {
	rows := [][]string{{"Defence", string(s.Mode) + " mode"}}
	add := func(line string, args ...any) { rows = append(rows, []string{"", fmt.Sprintf(line, args...)}) }
	if s.Halted {
		add("HALTED: weir takes no measure until 'weir rules resume'")
	}
	if len(s.Enforcers) == 0 {
		add("no enforcer is configured, so nothing is dropped")
	}
	for _, e := range s.Enforcers {
		dropped := ""
		if e.DroppedPackets > 0 {
			dropped = fmt.Sprintf("; %s packets (%s) dropped", incident.Count(float64(e.DroppedPackets)), humanize.Bytes(e.DroppedBytes))
		}
		add("%s has %s in force%s", e.Name, english.Plural(e.Rules, "rule", ""), dropped)
		if e.Problem != "" {
			add("%s has a PROBLEM: %s", e.Name, e.Problem)
		}
		for _, peer := range e.Peers {
			if peer.Up {
				add("  peer %s is up, with %s", peer.Address, english.Plural(peer.Routes, "route", ""))
			} else {
				add("  peer %s is DOWN (%s)", peer.Address, peer.State)
			}
		}
	}
	return rows
}
