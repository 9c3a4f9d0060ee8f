package report

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/internal/incident"
)

// Table writes rows in aligned columns. Whatever a cell holds stays text on one line.
func Table(w io.Writer, rows [][]string) error {
	var aligned, trimmed strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			fmt.Fprint(columns, plain(cell), "\t")
		}
		fmt.Fprintln(columns)
	}
	if err := columns.Flush(); err != nil {
		return err
	}
	for line := range strings.Lines(aligned.String()) {
		fmt.Fprintln(&trimmed, strings.TrimRight(line, " \n"))
	}
	_, err := io.WriteString(w, trimmed.String())
	return err
}

// Incidents writes a table with a line for each incident.
func Incidents(w io.Writer, incidents []incident.Incident) error {
	rows := [][]string{{"ID", "START (UTC)", "FOR", "STATE", "SEVERITY", "VERDICT", "PEAK/S", "WHAT"}}
	for i := range incidents {
		inc := &incidents[i]
		rows = append(rows, []string{
			inc.ID, Moment(inc.Start), between(inc.Start, inc.End), string(inc.State), string(inc.Severity), string(inc.Verdict),
			count(inc.PeakPPS), Headline(inc),
		})
	}
	return Table(w, rows)
}

// Moment writes a time in UTC, to the second.
func Moment(t time.Time) string { return t.UTC().Format(time.DateTime) }

// VolumeTitles head the cells of Volume.
var VolumeTitles = []string{"PACKETS", "BYTES", "PEAK PACKETS/S", "PEAK RATE"}

// Volume returns the cells that say how much traffic there was.
func Volume(packets, bytes, peakPPS, peakBPS uint64) []string {
	return []string{count(packets), humanize.Bytes(bytes), count(peakPPS), incident.Bits(float64(peakBPS))}
}
