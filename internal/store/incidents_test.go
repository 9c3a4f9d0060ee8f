package store

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/internal/incident"
)

func TestRecordKeepsTheLatestRevision(t *testing.T) {
	s, ctx := openIn(t, t.TempDir()), t.Context()
	start, change, end := event("a", 0), event("a", 0), event("a", 0, ended)
	change.Phase, change.Revision, change.Incident.Bytes = incident.Change, 2, math.MaxUint64
	end.Phase, end.Revision = incident.End, 3

	equal(t, "the start is fresh", must(s.Record(ctx, start, true)), true)
	equal(t, "its repeat is fresh", must(s.Record(ctx, start, true)), false)
	check(t, s.Judge(ctx, "ann", "a", incident.FalseAlarm, "a load test"))
	must(s.Record(ctx, change, false))
	change.Incident.Verdict = incident.FalseAlarm
	equal(t, "active", must(s.Active(ctx)), []incident.Event{change})

	record(t, s, end, change)
	equal(t, "active after the end", len(must(s.Active(ctx))), 0)
	equal(t, "outbox", must(s.Pending(ctx)), append(start.Alerts(), end.Alerts()...))
	check(t, s.Delivered(ctx, []incident.AlertKey{start.Alerts()[0].Key(), start.Alerts()[1].Key(), end.Alerts()[0].Key()}))
	equal(t, "outbox after delivery", must(s.Pending(ctx)), end.Alerts()[1:])

	equal(t, "judging nothing", errors.Is(s.Judge(ctx, "ann", "b", incident.RealAttack, ""), ErrNotFound), true)
	trail, _, err := s.Trail(ctx, 0, 10)
	check(t, err)
	equal(t, "trail", trail, []Entry{{1, trail[0].Time, "ann", "verdict", "a", "false-alarm: a load test"}})
}

func TestABacklogHidesNoOtherReceiver(t *testing.T) {
	s := openIn(t, t.TempDir())
	for i := range 20 {
		e := event(fmt.Sprint(i), i, func(inc *incident.Incident) { inc.Silenced = strings.Repeat("x", 1<<20) })
		e.Receivers = []string{"dead"}
		record(t, s, e)
	}
	last := event("last", 30)
	record(t, s, last)
	pending := must(s.Pending(t.Context()))
	equal(t, "alerts loaded", len(pending), 16+2)
	equal(t, "the first", pending[0].Incident.ID, "0")
	equal(t, "the last", pending[16:], last.Alerts())
}

func history(t *testing.T) *Store {
	s := openIn(t, t.TempDir())
	record(t, s,
		event("a", 0, ended, func(inc *incident.Incident) { inc.Groups, inc.Source = []string{"web", "eu"}, prefix("203.0.113.7/32") }),
		event("b", 10, func(inc *incident.Incident) {
			inc.Target, inc.Vectors = prefix("192.0.2.0/25"), []string{"syn-flood", "udp-flood"}
			inc.TopSources = []incident.Source{{Prefix: prefix("203.0.113.7/32"), Share: 0.5}, {Prefix: prefix("198.51.100.0/24"), Share: 0.25}}
		}),
		event("c", 10, ended, func(inc *incident.Incident) { inc.Target, inc.Severity = prefix("2001:db8::1/128"), incident.Notice }),
		event("d", 70, func(inc *incident.Incident) { inc.State = incident.Merged }),
		event("e", 80, func(inc *incident.Incident) { inc.State = incident.Withdrawn }),
		event("f", 90, func(inc *incident.Incident) { inc.Groups, inc.Vectors = []string{"web2"}, nil }))
	check(t, s.Judge(t.Context(), "ann", "a", incident.RealAttack, ""))
	return s
}

func TestFilters(t *testing.T) {
	s := history(t)
	for f, want := range map[Filter]string{
		{}:                                   "fcba",
		{State: AnyState}:                    "fedcba",
		{State: incident.Active}:             "fb",
		{State: incident.Merged}:             "d",
		{Severity: incident.Notice}:          "c",
		{Verdict: incident.RealAttack}:       "a",
		{Verdict: NoVerdict}:                 "fcb",
		{Group: "web"}:                       "a",
		{Group: `' OR 1 --`}:                 "",
		{Vector: "udp-flood"}:                "b",
		{IDPrefix: "b"}:                      "b",
		{IDPrefix: "%"}:                      "",
		{Target: prefix("192.0.2.127/32")}:   "b",
		{Target: prefix("192.0.2.128/25")}:   "",
		{Target: prefix("0.0.0.0/0")}:        "fba",
		{Target: prefix("::/0")}:             "c",
		{Since: epoch.Add(11 * time.Minute)}: "fcb",
		{Until: epoch.Add(10 * time.Minute)}: "a",
	} {
		equal(t, fmt.Sprintf("%+v", f), ids(t, s, f), want)
	}
}

func TestTallies(t *testing.T) {
	s := history(t)
	for by, want := range map[Dimension][]Tally{
		ByTime:   {{"2021-06-05T01:00:00Z", 1, 1000, 60_000, 100, 48_000}, {"2021-06-05T00:00:00Z", 3, 3000, 180_000, 100, 48_000}},
		ByTarget: {{"192.0.2.10/32", 2, 2000, 120_000, 100, 48_000}, {"192.0.2.0/25", 1, 1000, 60_000, 100, 48_000}},
		ByVector: {{"syn-flood", 3, 3000, 180_000, 100, 48_000}, {"udp-flood", 1, 1000, 60_000, 100, 48_000}},
		BySource: {{"203.0.113.7/32", 2, 1500, 90_000, 100, 48_000}, {"198.51.100.0/24", 1, 250, 15_000, 25, 12_000}},
	} {
		equal(t, string(by), must(s.Tallies(t.Context(), Filter{}, by, time.Hour, 2)), want)
		equal(t, string(by)+" of one", must(s.Tallies(t.Context(), Filter{Group: "web", Vector: "syn-flood", IDPrefix: "a"}, by, time.Hour, 2))[0].Packets, 1000)
	}
}

func FuzzCursor(f *testing.F) {
	s := openIn(f, f.TempDir())
	f.Add("1622851200000000_a")
	f.Add("_")
	f.Fuzz(func(t *testing.T, cursor string) {
		if _, _, err := s.Incidents(t.Context(), Filter{}, cursor, 1); err != nil && !errors.Is(err, ErrCursor) {
			t.Error(err)
		}
	})
}

func TestEachRevisionIsFreshOnceAmongWriters(t *testing.T) {
	s := openIn(t, t.TempDir())
	var wg sync.WaitGroup
	for range 6 {
		wg.Go(func() {
			for i := range 30 {
				record(t, s, event(fmt.Sprint(i), i))
				must(s.Active(t.Context()))
			}
		})
	}
	wg.Wait()
	equal(t, "alerts", len(must(s.Pending(t.Context()))), 2*30)
}
