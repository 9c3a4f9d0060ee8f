package notify

import (
	"strings"
	"testing"

	"github.com/weir/weir/internal/incident"
)

func says(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in\n%s", part, text)
		}
	}
}

func TestWhatNeedsAnOperatorStandsOut(t *testing.T) {
	e := alert("a", 1, start, 1).Event
	e.Incident.Defence = &incident.Defence{Mode: "approve", Note: "the uplink is full", Measures: []incident.Measure{
		{State: incident.Lifted},
		{State: incident.InForce, Description: "drop UDP", Enforcer: "xdp", DroppedPackets: 1200},
		{State: incident.Refused, Description: "blackhole", Reason: "it is @here"},
		{State: incident.Awaiting, ID: "abc", Description: strings.Repeat("long ", 300)},
	}}
	title, body := letter([]incident.Event{e}, 8)
	says(t, title, "APPROVAL NEEDED. Attack started")
	says(t, body, "approve mode, 1,200 packets dropped\nNote: the uplink is full\nAWAITING APPROVAL: long",
		"weir rules approve abc\nREFUSED: blackhole\nReason: it is ＠here\nIn force: drop UDP (xdp)\n... and 1 more")
	says(t, syslogLine(&e, "udp"), "mode=approve awaiting=1 refused=1 active=1 lifted=1] AWAITING", "weir rules approve abc; Note: the uplink")

	e.Incident.Defence.Measures = e.Incident.Defence.Measures[:3]
	says(t, subject(&e), "RULE REFUSED. Attack started")
	e.Incident.Defence.Measures = []incident.Measure{{State: incident.Observed, Description: "drop UDP"}}
	_, body = letter([]incident.Event{e}, 8)
	says(t, body, "weir would: drop UDP")
}

func TestMergedAndWithdrawnAttacksHaveNotEnded(t *testing.T) {
	merged, withdrawn := alert("a", 1, end, 2).Event, alert("a", 2, end, 2).Event
	merged.Incident.State, merged.Incident.MergedInto, withdrawn.Incident.State = incident.Merged, "abc", incident.Withdrawn
	title, body := letter([]incident.Event{merged}, 8)
	says(t, title+body, "Attack goes on as incident abc: ", "When: since")
	title, body = letter([]incident.Event{withdrawn}, 8)
	says(t, title+body, "Attack alert withdrawn: ", "no attack of its own")
	title, _ = letter([]incident.Event{merged, withdrawn}, 8)
	says(t, title, "0 ended, 1 merged, 1 withdrawn")
}
