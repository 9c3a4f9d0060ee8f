package docket

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/incident"
)

// court is a docket with a clock, which remembers the events.
type court struct {
	Docket
	t        *testing.T
	now      time.Time
	silenced string
	events   []incident.Event
}

func newCourt(t *testing.T) *court {
	c := &court{t: t, now: time.Unix(1e9, 0)}
	c.Place = func(netip.Prefix, time.Time) Placement {
		if c.silenced != "" {
			return Placement{Silenced: c.silenced, Allowlisted: c.silenced == "allowlist"}
		}
		return Placement{Receivers: []string{"pager"}}
	}
	return c
}

var someRules = []incident.Rule{{ID: "r1"}}

func (c *court) file(key, target string, state incident.State, edits ...func(*incident.Finding)) {
	f := incident.Finding{Key: key, Incident: incident.Incident{
		Kind: incident.Flood, Severity: incident.Attack, Direction: incident.Inbound, Target: netip.MustParsePrefix(target), State: state,
		Vectors: []string{"syn-flood"}, Start: c.now, Detected: c.now, End: c.now, Counted: "packets", Packets: 100, PeakPPS: 1000,
		Evidence: []incident.Evidence{{Detector: key}}, Rules: someRules,
	}}
	for _, edit := range edits {
		edit(&f)
	}
	c.File(f, c.now)
}

func noRules(f *incident.Finding) { f.Incident.Rules = nil }

// want lets time pass, and checks the alerts, as "start 192.0.2.1/32 active".
func (c *court) want(after time.Duration, want ...string) {
	c.t.Helper()
	c.now = c.now.Add(after)
	events, _ := c.Due(c.now)
	c.events = append(c.events, events...)
	var got []string
	for _, e := range events {
		if len(e.Alerts()) > 0 {
			got = append(got, fmt.Sprint(e.Phase, " ", e.Incident.Target, " ", e.Incident.State))
		}
	}
	if !slices.Equal(got, want) {
		c.t.Fatalf("alerts %q, want %q", got, want)
	}
}

func (c *court) latest() incident.Incident { return c.events[len(c.events)-1].Incident }

const host, subnet = "192.0.2.1/32", "192.0.2.0/24"

func TestStartWaitsBrieflyForRules(t *testing.T) {
	c := newCourt(t)
	c.file("packets/1", host, incident.Active, noRules)
	c.want(0)
	c.Propose("packets/1", someRules)
	c.want(0, "start 192.0.2.1/32 active")
	if len(c.latest().Rules) != 1 {
		t.Error("the start has no rule")
	}

	c.file("packets/2", "192.0.2.2/32", incident.Active, noRules)
	if _, next := c.Due(c.now); !next.Equal(c.now.Add(RulesWait)) {
		t.Errorf("the next call is due in %v", next.Sub(c.now))
	}
	c.want(RulesWait, "start 192.0.2.2/32 active")
	c.Propose("packets/2", someRules)
	c.want(time.Millisecond, "change 192.0.2.2/32 active")
}

func TestOnlyNewsIsAChange(t *testing.T) {
	c := newCourt(t)
	c.file("packets/1", host, incident.Active)
	c.want(0, "start 192.0.2.1/32 active")
	c.file("packets/1", host, incident.Active, noRules, func(f *incident.Finding) { f.Incident.PeakPPS = 1900 })
	c.want(time.Minute)
	c.file("packets/1", host, incident.Active, func(f *incident.Finding) { f.Incident.PeakPPS = 2100 })
	c.want(0, "change 192.0.2.1/32 active")
	c.file("packets/1", host, incident.Active, func(f *incident.Finding) { f.Incident.Vectors = []string{"udp-flood"} })
	c.want(time.Second)
	c.want(changePause, "change 192.0.2.1/32 active")
	c.file("packets/1", host, incident.Ended)
	c.want(0, "end 192.0.2.1/32 ended")
	c.Propose("packets/1", []incident.Rule{{ID: "last"}})
	c.want(time.Second)
	for i, e := range c.events {
		if e.Revision != uint64(i+1) || e.Incident.ID != c.latest().ID || len(e.Incident.Rules) != 1 {
			t.Errorf("event %d has revision %d, id %s and rules %v", i, e.Revision, e.Incident.ID, e.Incident.Rules)
		}
	}
	if c.want(afterlife); c.latest().Rules[0].ID != "last" || len(c.entries) != 0 {
		t.Errorf("it ends with %v, and %d entries remain", c.latest().Rules, len(c.entries))
	}
}

func TestEveryStartGetsItsEndWhenHostsBecomeASubnet(t *testing.T) {
	c := newCourt(t)
	c.file("packets/1", host, incident.Active)
	c.file("packets/2", "192.0.2.2/32", incident.Active)
	c.want(0, "start 192.0.2.1/32 active", "start 192.0.2.2/32 active")
	c.file("packets/2", subnet, incident.Active, func(f *incident.Finding) { f.Absorbed = []string{"packets/1"} })
	c.want(time.Second, "start 192.0.2.0/24 active", "end 192.0.2.2/32 merged", "end 192.0.2.1/32 merged")
	if wide := c.events[2].Incident; c.events[3].Incident.MergedInto != wide.ID || c.latest().MergedInto != wide.ID {
		t.Errorf("the hosts do not point to %s", wide.ID)
	}
	c.file("packets/2", subnet, incident.Ended)
	c.want(time.Second, "end 192.0.2.0/24 ended")
}

func TestThresholdsLogsAndPacketsMakeOneIncident(t *testing.T) {
	c := newCourt(t)
	c.Note(incident.LogNote{Topic: "syn-cookies", Last: c.now, Count: 1})
	c.Note(incident.LogNote{Topic: "elsewhere", Last: c.now, Hosts: []netip.Prefix{netip.MustParsePrefix("198.51.100.1/32")}})
	c.file("threshold/1", host, incident.Active, noRules, func(f *incident.Finding) { f.Incident.Vectors = []string{thresholdVector} })
	c.want(0, "start 192.0.2.1/32 active")
	c.file("packets/1", host, incident.Active)
	c.Note(incident.LogNote{Topic: "syn-cookies", Last: c.now, Count: 2})
	c.want(time.Second, "change 192.0.2.1/32 active")
	if inc := c.latest(); !slices.Equal(inc.Vectors, []string{"syn-flood"}) || len(inc.Evidence) != 2 || len(inc.Logs) != 1 || inc.Logs[0].Count != 3 {
		t.Errorf("got %+v", inc)
	}
	c.file("packets/1", host, incident.Ended)
	c.want(time.Second)
	c.file("threshold/1", host, incident.Ended)
	c.want(time.Second, "end 192.0.2.1/32 ended")
}

func TestRestartEndsOrContinuesAnIncident(t *testing.T) {
	before := newCourt(t)
	before.file("packets/1", host, incident.Active)
	before.file("packets/2", "192.0.2.2/32", incident.Active)
	before.want(0, "start 192.0.2.1/32 active", "start 192.0.2.2/32 active")

	c := newCourt(t)
	c.now = c.now.Add(time.Minute)
	c.Resume(before.events, c.now)
	c.file("packets/1", "192.0.2.2/32", incident.Active)
	c.want(time.Second)
	if inc, first := c.latest(), before.latest(); inc.ID != first.ID || !inc.Start.Equal(first.Start) || inc.Packets != 200 {
		t.Errorf("it goes on as %+v", inc)
	}
	c.want(grace, "end 192.0.2.1/32 ended")
	c.Orphan("packets/", c.now)
	c.want(grace - time.Second)
	c.want(time.Second, "end 192.0.2.2/32 ended")
}

func TestSilenceHoldsBackOnlyTheStart(t *testing.T) {
	c := newCourt(t)
	c.silenced = "allowlist"
	c.file("packets/1", host, incident.Active)
	if c.want(0); c.latest().Silenced != "allowlist" || len(c.latest().Rules) != 0 {
		t.Errorf("got %+v", c.latest())
	}
	c.silenced = ""
	c.want(time.Second, "start 192.0.2.1/32 active")
	c.silenced = "maintenance: upgrade"
	c.file("packets/1", host, incident.Ended)
	c.want(time.Second, "end 192.0.2.1/32 ended")
}

func TestNoticesNeverAlertAndWithdrawnAttacksEnd(t *testing.T) {
	c := newCourt(t)
	c.file("packets/1", host, incident.Active, func(f *incident.Finding) { f.Incident.Severity = incident.Notice })
	c.want(time.Second)
	c.file("packets/1", host, incident.Active)
	c.want(0, "start 192.0.2.1/32 active")
	c.File(incident.Finding{Key: "packets/1", Incident: incident.Incident{State: incident.Withdrawn}}, c.now)
	c.want(0, "end 192.0.2.1/32 withdrawn")

	c.file("logs/1", subnet, incident.Ended)
	c.want(0, "start 192.0.2.0/24 active", "end 192.0.2.0/24 ended")
	c.file("packets/lost", "192.0.2.9/32", incident.Active)
	c.want(0, "start 192.0.2.9/32 active")
	if c.want(forgotten+time.Second, "end 192.0.2.9/32 ended"); !strings.Contains(c.latest().Evidence[0].Detector, "lost") {
		t.Errorf("got %+v", c.latest())
	}
}

func TestOverlappingIncidentsStayApart(t *testing.T) {
	udp := func(f *incident.Finding) { f.Incident.Vectors = []string{"udp-flood"} }
	c := newCourt(t)
	c.file("threshold/1", subnet, incident.Active, func(f *incident.Finding) { f.Incident.Vectors = []string{thresholdVector} })
	c.file("packets/1", host, incident.Active)
	c.want(0, "start 192.0.2.0/24 active", "start 192.0.2.1/32 active")
	c.file("packets/2", subnet, incident.Active, udp)
	c.want(time.Second)

	c.Orphan("packets/", c.now)
	c.file("packets/3", host, incident.Active)
	c.file("packets/4", subnet, incident.Active, udp)
	c.want(grace, "change 192.0.2.0/24 active")
}

func TestADefenceIsNewsAndKeepsAHiddenAttackOpen(t *testing.T) {
	c := newCourt(t)
	c.file("packets/1", host, incident.Active)
	c.want(0, "start 192.0.2.1/32 active")
	defend := func(states ...incident.MeasureState) {
		defence := incident.Defence{Mode: "automatic"}
		for i, state := range states {
			defence.Measures = append(defence.Measures, incident.Measure{ID: fmt.Sprint(i), State: state})
		}
		c.Defend(c.latest().ID, defence, states[0] == incident.InForce, c.now)
	}
	defend(incident.Pending)
	c.want(0)
	defend(incident.InForce)
	c.want(0, "change 192.0.2.1/32 active")
	defend(incident.InForce, incident.Refused)
	c.want(0, "change 192.0.2.1/32 active")
	c.file("packets/1", host, incident.Ended)
	for range 10 {
		defend(incident.InForce, incident.Refused)
		c.want(10 * time.Second)
	}
	defend(incident.Paused, incident.Refused)
	c.want(0)
	c.want(grace, "end 192.0.2.1/32 ended")
}
