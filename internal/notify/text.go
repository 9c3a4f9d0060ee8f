package notify

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir/internal/incident"
)

const testPhase incident.Phase = "test"

const timeLayout = "2006-01-02 15:04:05 UTC"

// testEvent has the fields of a real one, and a target from the range for documentation.
func testEvent(now time.Time) incident.Event {
	now = now.UTC()
	return incident.Event{Phase: testPhase, Time: now, Revision: 1, Incident: incident.Incident{
		ID: "test", Kind: incident.Anomaly, Severity: incident.Notice, Direction: incident.Inbound,
		Target: netip.MustParsePrefix("192.0.2.1/32"), Vectors: []string{"test"}, Patterns: []string{}, Ports: []uint16{},
		Start: now, Detected: now, End: now, Counted: "packets", Timeline: incident.Timeline{Start: now, PPS: []float64{}},
		TopSources: []incident.Source{}, Rules: []incident.Rule{},
		Evidence: []incident.Evidence{{Detector: "test", Text: "This is a test. There is no attack."}},
	}}
}

// letter writes events for a person. A digest names at most listed incidents.
func letter(events []incident.Event, listed int) (title, body string) {
	var lines []string
	switch e := &events[0]; {
	case len(events) > 1:
		title, lines = digest(events, listed)
	case e.Phase == testPhase:
		title, lines = subject(e), []string{"Alerts will reach you here."}
	default:
		title, lines = subject(e), details(e)
	}
	for i, line := range lines {
		lines[i] = inert(oneLine(line, 220))
	}
	if name, err := os.Hostname(); err == nil {
		lines = append(lines, "Sent by weir on "+name)
	}
	return inert(oneLine(title, 160)), strings.Join(lines, "\n")
}

// subject says what happened, where and how hard. It holds no text from traffic.
func subject(e *incident.Event) string {
	inc := &e.Incident
	verb := "started"
	switch {
	case e.Phase == testPhase:
		return "Test alert from weir: there is no attack"
	case e.Phase == incident.Change:
		verb = "changed"
	case inc.State == incident.Merged:
		verb = "goes on as incident " + inc.MergedInto
	case inc.State == incident.Withdrawn:
		verb = "alert withdrawn"
	case e.Phase == incident.End:
		verb = "ended"
	}
	what := "Attack"
	if inc.Direction == incident.Outbound {
		what = "Outbound attack"
	}
	where := "on " + host(inc.Target)
	if inc.Direction == incident.Outbound && inc.Source.IsValid() {
		where = "from " + host(inc.Source) + " " + where
	}
	vectors := strings.Join(inc.Vectors[:min(len(inc.Vectors), 3)], " + ")
	size := incident.Count(float64(inc.PeakPPS)) + " " + cmp.Or(inc.Counted, "packets") + "/s"
	if inc.PeakBPS > 0 {
		size += ", " + incident.Bits(float64(inc.PeakBPS))
	}
	return callToAction(e) + fmt.Sprintf("%s %s: %s %s, %s", what, verb, vectors, where, size)
}

func details(e *incident.Event) []string {
	inc := &e.Incident
	where := []string{host(inc.Target), inc.Protocol}
	if len(inc.Ports) > 0 {
		where[1] += " " + english.PluralWord(len(inc.Ports), "port", "") + " " + strings.Trim(fmt.Sprint(inc.Ports), "[]")
	}
	when := "since " + inc.Start.UTC().Format(timeLayout)
	if e.Phase == incident.End && inc.State != incident.Merged {
		when = inc.Start.UTC().Format(timeLayout) + " for " + incident.Duration(inc.End.Sub(inc.Start).Seconds())
	}
	sources := incident.About(float64(inc.Sources))
	if inc.Source.IsValid() {
		sources += ", mostly " + host(inc.Source)
	}
	lines := []string{"Target: " + strings.Join(slices.Concat(where, inc.Patterns), ", "), "When: " + when, "Sources: " + sources}
	if len(inc.Groups) > 0 {
		lines = append(lines, "Groups: "+strings.Join(inc.Groups, ", "))
	}
	if inc.MergedInto != "" {
		lines = append(lines, "It goes on as part of incident "+inc.MergedInto)
	}
	if inc.State == incident.Withdrawn {
		lines = append(lines, "It turned out to be no attack of its own: a false alarm, or a side effect of another attack")
	}
	lines = append(lines, defenceLines(e)...)
	if e.Phase != incident.End {
		lines = append(lines, reasons(inc)...)
	}
	return append(lines, "Incident: "+inc.ID)
}

// reasons gives the weightiest evidence, what the logs said, and the first rule.
func reasons(inc *incident.Incident) (lines []string) {
	evidence := slices.SortedStableFunc(slices.Values(inc.Evidence), func(a, b incident.Evidence) int { return cmp.Compare(b.Weight, a.Weight) })
	for _, e := range evidence[:min(len(evidence), 3)] {
		lines = append(lines, "Why: "+e.Text)
	}
	var topics []string
	for _, note := range inc.Logs {
		topics = append(topics, note.Topic)
	}
	if slices.Sort(topics); len(topics) > 0 {
		lines = append(lines, "Logs: "+strings.Join(slices.Compact(topics), ", "))
	}
	if len(inc.Rules) == 0 {
		return lines
	}
	r := inc.Rules[0]
	effect := "It matches " + incident.Percent(r.AttackShare) + " of the attack and "
	switch {
	case r.Collateral == nil:
		effect += "an unknown share"
	case r.CollateralIsBound:
		effect += "probably under " + incident.Percent(*r.Collateral)
	default:
		effect += incident.Percent(*r.Collateral)
	}
	effect += " of legitimate traffic"
	if len(inc.Rules) > 1 {
		effect += fmt.Sprintf(" (rule 1 of %d)", len(inc.Rules))
	}
	return append(lines, "Proposed rule: "+r.Description, effect)
}

// digest counts the events, and lists each incident's latest: those that go on first, and the hardest of them first.
func digest(events []incident.Event, listed int) (title string, lines []string) {
	counts := make(map[incident.Phase]int)
	states := make(map[incident.State]int)
	var latest []*incident.Event
	for i := range events {
		counts[events[i].Phase]++
		if events[i].Phase == incident.End {
			states[events[i].Incident.State]++
		}
		if i+1 == len(events) || events[i+1].Incident.ID != events[i].Incident.ID {
			latest = append(latest, &events[i])
		}
	}
	over := func(e *incident.Event) int {
		if e.Phase == incident.End {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(latest, func(a, b *incident.Event) int {
		return cmp.Or(over(a)-over(b), cmp.Compare(b.Incident.PeakPPS, a.Incident.PeakPPS))
	})
	for _, e := range latest[:min(len(latest), listed)] {
		lines = append(lines, subject(e))
	}
	if more := len(latest) - listed; more > 0 {
		lines = append(lines, fmt.Sprintf("... and %d more, which weir incidents lists", more))
	}
	title = fmt.Sprintf("%s: %d started, %d changed, %d ended", english.Plural(len(latest), "attack", ""),
		counts[incident.Start], counts[incident.Change], counts[incident.End]-states[incident.Merged]-states[incident.Withdrawn])
	for _, state := range []incident.State{incident.Merged, incident.Withdrawn} {
		if states[state] > 0 {
			title += fmt.Sprintf(", %d %s", states[state], state)
		}
	}
	if slices.ContainsFunc(latest, func(e *incident.Event) bool { return callToAction(e) != "" }) {
		lines = append(lines, "Rules await approval or were refused: see weir rules --all")
	}
	return title, lines
}

// inert replaces the characters that make mentions, links and markup with their full-width twins.
// Each chat service has its own escapes, or none, but none gives these a meaning.
func inert(text string) string {
	const toFullWidth = '！' - '!'
	runes := []rune(text)
	inWord := func(i int) bool {
		return i >= 0 && i < len(runes) && (unicode.IsLetter(runes[i]) || unicode.IsDigit(runes[i]))
	}
	for i, c := range runes {
		switch {
		case strings.ContainsRune("@<>[]*`~|\\#&", c),
			c == '_' && (!inWord(i-1) || !inWord(i+1)),
			c == ':' && strings.HasPrefix(string(runes[i:]), "://"),
			c == '.' && inWord(i-1) && i+1 < len(runes) && unicode.IsLetter(runes[i+1]): // a bare domain becomes a link too
			runes[i] += toFullWidth
		}
	}
	return string(runes)
}

func host(p netip.Prefix) string {
	if p.IsSingleIP() {
		return p.Addr().String()
	}
	return p.String()
}
