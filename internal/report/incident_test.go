package report

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/incident"
)

func TestAnIncidentWithLittleKnown(t *testing.T) {
	start := time.Date(2021, 6, 5, 0, 0, 0, 0, time.UTC)
	inc := incident.Incident{
		ID: "abc", Kind: incident.Flood, Severity: incident.Attack, State: incident.Merged, MergedInto: "def", Verdict: incident.FalseAlarm,
		Target: netip.MustParsePrefix("192.0.2.10/32"), Source: netip.MustParsePrefix("203.0.113.7/32"),
		Start: start, Detected: start.Add(time.Second), End: start.Add(time.Minute), Counted: "requests", Packets: 9000, PeakPPS: 200,
		Groups: []string{"web", "eu"}, Silenced: "maintenance",
		Logs: []incident.LogNote{{Topic: "server errors", Log: "access.log", Count: 1200, Line: "GET /\x1b[2J\n503"}},
	}
	const want = `ATTACK flood on 192.0.2.10
  Incident  abc, merged into def
  Groups    web, eu
  Silenced  maintenance
  Verdict   false-alarm
  When      2021-06-05 00:00:00.000 UTC for 1m0s, detected after 1 s
  Size      peak 200 requests/s; 9,000 in all
  Sources   mostly 203.0.113.7
  Logs      server errors, 1,200 lines in access.log: GET /�[2J 503
`
	var got strings.Builder
	if err := Incident(&got, &inc, false); err != nil || got.String() != want {
		t.Errorf("got %v and\n%s\nwant\n%s", err, &got, want)
	}
}

func TestCellsStayInTheirColumns(t *testing.T) {
	var got strings.Builder
	const want = "A      B\na b c  �[0m\nd\n"
	if err := Table(&got, [][]string{{"A", "B"}, {"a\tb\nc", "\x1b[0m"}, {"d", ""}}); err != nil || got.String() != want {
		t.Errorf("got %v and %q, want %q", err, &got, want)
	}
}

func TestTheDefenceOfAnIncident(t *testing.T) {
	inc := incident.Incident{Defence: &incident.Defence{Mode: "approve", Note: "the uplink is full", Measures: []incident.Measure{
		{ID: "a", State: incident.Observed, Description: "drop UDP"},
		{ID: "b", State: incident.InForce, Description: "drop GRE", Enforcer: "xdp", DroppedPackets: 1200, DroppedBytes: 72_000},
		{ID: "c", State: incident.Refused, Description: "divert", Reason: "no\npeer"},
		{ID: "d", State: incident.Awaiting, Description: "blackhole"},
	}}}
	const want = `
  Defence   approve mode
            a observed: weir would drop UDP
            b active: drop GRE (xdp)
              packets dropped: 1,200 (72 kB)
            c REFUSED: divert
              no peer
            d AWAITING APPROVAL: blackhole
              to apply it: weir rules approve d
            the uplink is full
`
	var got strings.Builder
	if err := Incident(&got, &inc, false); err != nil || !strings.HasSuffix(got.String(), want) {
		t.Errorf("got %v and\n%s\nwant it to end with%s", err, &got, want)
	}
}
