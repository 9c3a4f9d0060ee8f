package cli

import (
	"fmt"
	"io"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/api"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/report"
)

func newStatsCommand() *cobra.Command {
	q, traffic := query{"by": {"time"}}, false
	cmd := withDaemon(&cobra.Command{
		Use:   "stats",
		Short: "Count incidents by time, target, vector or source, or traffic by time or target",
		Example: `  weir stats --by vector --since 30d
  weir stats --traffic --by target --since 1h`,
		Args: cobra.NoArgs,
	}, func(c *call) error {
		if traffic {
			return showTraffic(c, q)
		}
		var counted api.Tallies
		if err := c.Get(c.cmd.Context(), "/stats/incidents", url.Values(q), &counted); err != nil {
			return err
		}
		rows := [][]string{append([]string{strings.ToUpper(string(counted.By)), "INCIDENTS"}, report.VolumeTitles...)}
		for _, t := range counted.Tallies {
			rows = append(rows, append([]string{t.Key, incident.Count(float64(t.Incidents))}, report.Volume(t.Packets, t.Bytes, t.PeakPPS, t.PeakBPS)...))
		}
		return c.show(counted, func(w io.Writer) error { return report.Table(w, rows) })
	})
	flags := cmd.Flags()
	q.choice(flags, "by", "time|target|vector|source", "what to count by")
	q.choice(flags, "step", "minute|hour|day", "the length of a line, by time (default day, or for traffic what fits)")
	flags.BoolVar(&traffic, "traffic", false, "count traffic instead of incidents, by default the last day's")
	q.filters(flags)
	q.limit(flags, 100, 1500)
	for _, ofIncidents := range []string{"state", "severity", "verdict", "group", "vector"} {
		cmd.MarkFlagsMutuallyExclusive("traffic", ofIncidents)
	}
	return cmd
}

func showTraffic(c *call, q query) error {
	by, path, unused := q["by"][0], "/stats/traffic", []string{"limit"}
	if by == "target" {
		path, unused = "/stats/targets", []string{"target", "step"}
	} else if by != "time" {
		return usageError{fmt.Errorf("traffic is counted by time or target, not by %s", by)}
	}
	delete(q, "by")
	for _, name := range unused {
		if c.cmd.Flags().Changed(name) {
			return usageError{fmt.Errorf("--%s does not go with --traffic --by %s", name, by)}
		}
		delete(q, name)
	}
	var traffic api.Traffic
	if err := c.Get(c.cmd.Context(), path, url.Values(q), &traffic); err != nil {
		return err
	}
	if len(traffic.Traffic) == 0 {
		return c.say(traffic, "No traffic from %s to %s UTC.", report.Moment(traffic.Since), report.Moment(traffic.Until))
	}
	rows := [][]string{append([]string{strings.ToUpper(by)}, report.VolumeTitles...)}
	for _, t := range traffic.Traffic {
		key := t.Target.String()
		if by == "time" {
			key = t.Time.Format(time.RFC3339)
		}
		rows = append(rows, append([]string{key}, report.Volume(t.Packets, t.Bytes, t.PeakPPS, t.PeakBPS)...))
	}
	return c.show(traffic, func(w io.Writer) error { return report.Table(w, rows) })
}
