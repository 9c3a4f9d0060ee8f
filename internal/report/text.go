package report

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/incident"
)

// The text report is for a glance. The JSON report has everything.
const (
	maxAttacks = 50
	maxNotices = 10
)

const worryingCollateral = 0.001

const timeLayout = "2006-01-02 15:04:05.000 UTC"

type page struct {
	*bufio.Writer
	colour bool
}

// Text writes the result for a person, in ANSI colours if asked.
func Text(w io.Writer, r *engine.Result, colour bool) error {
	p := page{bufio.NewWriter(w), colour}
	p.summary(r)
	attacks := r.Attacks()
	p.list(r.Incidents[:attacks], maxAttacks, "attack")
	p.list(r.Incidents[attacks:], maxNotices, "notice")
	return p.Flush()
}

// ANSI styles.
const (
	bold   = "1"
	faint  = "2"
	red    = "1;31"
	green  = "1;32"
	yellow = "1;33"
)

func (p page) styled(style, text string) string {
	if !p.colour {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}

// field writes a labelled line. An empty label continues the field above.
func (p page) field(label, format string, args ...any) {
	fmt.Fprintf(p, "  %s %s\n", p.styled(faint, fmt.Sprintf("%-9s", label)), fmt.Sprintf(format, args...))
}

func (p page) summary(r *engine.Result) {
	attacks := r.Attacks()
	verdict := p.styled(green, "No attacks found")
	if attacks > 0 {
		verdict = p.styled(red, english.Plural(attacks, "attack", ""))
	}
	if notices := len(r.Incidents) - attacks; notices > 0 {
		verdict += " and " + english.Plural(notices, "notice", "")
	}
	fmt.Fprintf(p, "%s in %s %s (%s)", verdict, count(r.Packets), english.PluralWord(int(min(r.Packets, 2)), "packet", ""), humanize.Bytes(r.Bytes))
	if !r.Start.IsZero() {
		fmt.Fprintf(p, " over %s from %s", between(r.Start, r.End), r.Start.Format(timeLayout))
	}
	fmt.Fprintln(p)
	p.reasons("Skipped", r.Skipped)
	p.reasons("Malformed", r.Malformed)
}

func (p page) reasons(title string, counts map[string]uint64) {
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, count(counts[reason])+" "+reason)
	}
	if len(parts) > 0 {
		fmt.Fprintln(p, p.styled(faint, title+": "+strings.Join(parts, ", ")))
	}
}

func (p page) list(incidents []incident.Incident, most int, noun string) {
	for i := range incidents[:min(len(incidents), most)] {
		fmt.Fprintln(p)
		p.incident(&incidents[i])
	}
	if more := len(incidents) - most; more > 0 {
		fmt.Fprintf(p, "\n... and %s, which --format json lists.\n", english.Plural(more, "more "+noun, ""))
	}
}

func (p page) rule(label string, r *incident.Rule) {
	fmt.Fprintln(p)
	p.field(label, "%s", p.styled(bold, r.Description))
	collateral := "; collateral unknown: there is no peacetime traffic to judge by"
	switch {
	case r.CollateralIsBound:
		collateral = " and none of the legitimate samples (so probably under " + incident.Percent(*r.Collateral) + " of that traffic)"
	case r.Collateral != nil && *r.Collateral > worryingCollateral:
		collateral = p.styled(yellow, ", BUT ALSO "+incident.Percent(*r.Collateral)+" of legitimate traffic")
	case r.Collateral != nil:
		collateral = " and " + incident.Percent(*r.Collateral) + " of legitimate traffic"
	}
	p.field("", "matches %s of the attack%s", incident.Percent(r.AttackShare), collateral)
	if r.Note != "" {
		p.field("", "%s", r.Note)
	}
	p.field("tcpdump", "%s", clipped(r.Tcpdump))
	p.field("nftables", "%s", clipped(r.Nftables))
	if r.FlowSpec != "" {
		p.field("FlowSpec", "%s", strings.ReplaceAll(clipped(r.FlowSpec), "\n", "\n            "))
	}
}

// clipped replaces a rule that lists a whole botnet. Part of a filter would be a wrong filter.
func clipped(text string) string {
	const longest = 1500
	if len(text) > longest {
		return "(too long for this report: see --format json)"
	}
	return strings.TrimSpace(text)
}

// sparkline draws rates as bars from zero to their peak, with a blank for silence.
func sparkline(rates []float64) string {
	bars := []rune("▁▂▃▄▅▆▇█")
	peak := slices.Max(rates)
	var line strings.Builder
	for _, rate := range rates {
		if rate == 0 {
			line.WriteByte(' ')
		} else {
			line.WriteRune(bars[min(int(rate/peak*float64(len(bars))), len(bars)-1)])
		}
	}
	return line.String()
}

func firstOnly(i int, label string) string {
	if i > 0 {
		return ""
	}
	return label
}

func address(p netip.Prefix) string {
	if p.IsSingleIP() {
		return p.Addr().String()
	}
	return p.String()
}

func count(n uint64) string { return incident.Count(float64(n)) }

func between(from, to time.Time) string { return incident.Duration(to.Sub(from).Abs().Seconds()) }
