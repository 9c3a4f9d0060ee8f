package report

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir/internal/incident"
)

// Incident writes one incident in full for a person, in ANSI colours if asked.
func Incident(w io.Writer, inc *incident.Incident, colour bool) error {
	p := page{bufio.NewWriter(w), colour}
	p.incident(inc)
	return p.Flush()
}

// Headline says in one line what an incident is: syn-flood on 192.0.2.10 (tcp, to port 443).
func Headline(inc *incident.Incident) string {
	what := strings.Join(inc.Vectors, " + ")
	if what == "" {
		what = string(inc.Kind)
	}
	if inc.Target.IsValid() {
		what += " on " + address(inc.Target)
	} else if inc.Source.IsValid() {
		what += " from " + address(inc.Source)
	}
	var service, details []string
	if inc.Protocol == "mixed" {
		service = append(service, "several protocols")
	} else if inc.Protocol != "" {
		service = append(service, inc.Protocol)
	}
	if len(inc.Ports) > 0 {
		ports := strings.Trim(strings.ReplaceAll(fmt.Sprint(inc.Ports), " ", ", "), "[]")
		service = append(service, "to "+english.PluralWord(len(inc.Ports), "port", "")+" "+ports)
	}
	if len(service) > 0 {
		details = append(details, strings.Join(service, ", "))
	}
	details = append(details, inc.Patterns...)
	if inc.Direction == incident.Outbound {
		details = append(details, "sent by your own hosts")
	}
	if len(details) > 0 {
		what += " (" + strings.Join(details, "; ") + ")"
	}
	return plain(what)
}

func (p page) incident(inc *incident.Incident) {
	badge := p.styled(red, "ATTACK")
	if inc.Severity == incident.Notice {
		badge = p.styled(yellow, "NOTICE")
	}
	fmt.Fprintf(p, "%s %s\n", badge, p.styled(bold, Headline(inc)))
	p.standing(inc)

	detected := "at its end"
	if !inc.Detected.After(inc.End) || inc.State == incident.Active {
		detected = "after " + between(inc.Start, inc.Detected)
	}
	p.field("When", "%s for %s, detected %s", inc.Start.UTC().Format(timeLayout), between(inc.Start, inc.End), detected)
	p.field("Size", "peak %s; %s in all", peak(inc), count(inc.Packets))
	if len(inc.Timeline.PPS) > 0 {
		p.field("Timeline", "%s %s", sparkline(inc.Timeline.PPS), p.styled(faint, "("+incident.Duration(inc.Timeline.StepSeconds)+" a step)"))
	}
	p.optional("Sources", sources(inc))
	for i, e := range inc.Evidence {
		p.field(firstOnly(i, "Why"), "%s %s", p.styled(faint, fmt.Sprintf("%+4.1f %-6s", e.Weight, plain(e.Detector))), plain(e.Text))
	}
	for i, note := range inc.Logs {
		p.field(firstOnly(i, "Logs"), "%s, %s in %s: %s",
			plain(note.Topic), count(note.Count)+" "+english.PluralWord(int(min(note.Count, 2)), "line", ""), plain(note.Log), p.styled(faint, plain(note.Line)))
	}
	for i := range inc.Rules {
		label := "Rule"
		if len(inc.Rules) > 1 {
			label = fmt.Sprint("Rule ", i+1)
		}
		p.rule(label, &inc.Rules[i])
	}
	if inc.Defence != nil {
		p.defence(inc.Defence)
	}
}

// standing writes what only a daemon knows of an incident.
func (p page) standing(inc *incident.Incident) {
	if inc.State == "" {
		return
	}
	state := string(inc.State)
	if inc.MergedInto != "" {
		state += " into " + inc.MergedInto
	}
	p.optional("Incident", inc.ID+", "+state)
	p.optional("Groups", strings.Join(inc.Groups, ", "))
	p.optional("Silenced", inc.Silenced)
	p.optional("Verdict", string(inc.Verdict))
}

func (p page) optional(label, text string) {
	if text != "" {
		p.field(label, "%s", plain(text))
	}
}

func peak(inc *incident.Incident) string {
	rate := count(inc.PeakPPS) + " " + plain(inc.Counted) + "/s"
	if inc.PeakBPS == 0 { // an access log knows no sizes
		return rate
	}
	return rate + " and " + incident.Bits(float64(inc.PeakBPS))
}

func sources(inc *incident.Incident) string {
	if inc.Source.IsSingleIP() && len(inc.TopSources) > 0 {
		return address(inc.Source) + " sent " + incident.Percent(inc.TopSources[0].Share)
	}
	var crowd, parts, top []string
	if inc.Sources > 0 {
		crowd = append(crowd, incident.About(float64(inc.Sources))+" at a time")
	}
	if inc.Source.IsValid() {
		crowd = append(crowd, "mostly "+address(inc.Source))
	}
	if len(crowd) > 0 {
		parts = append(parts, strings.Join(crowd, ", "))
	}
	for _, s := range inc.TopSources {
		top = append(top, address(s.Prefix)+" "+incident.Percent(s.Share))
	}
	if len(top) > 0 {
		parts = append(parts, "top: "+strings.Join(top, ", "))
	} else if inc.Sources > 0 {
		parts = append(parts, "none stands out")
	}
	return strings.Join(parts, "; ")
}

// plain keeps text from traffic, logs or users on one line, and from steering a terminal.
func plain(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsGraphic(r):
			return unicode.ReplacementChar
		}
		return r
	}, text)
}
