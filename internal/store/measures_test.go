package store

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/rule"
)

func measure(id string, minutes int, of string, state incident.MeasureState, groups ...string) incident.Measure {
	at := epoch.Add(time.Duration(minutes) * time.Minute)
	return incident.Measure{
		ID: id, Incident: of, Actor: "weir", Groups: groups, Rung: "drop", Enforcer: "nftables", State: state,
		Rule:    rule.Rule{Action: rule.Drop, Match: rule.Match{Dst: prefix("192.0.2.10/32"), Protocols: rule.Values(17), SrcPorts: rule.Values(123)}},
		Created: at, Changed: at, Expires: at.Add(5 * time.Minute), DroppedPackets: 7, DroppedBytes: 700,
	}
}

func measureIDs(t *testing.T, s *Store, f MeasureFilter) (all string) {
	for cursor := ""; ; {
		page, next, err := s.Measures(t.Context(), f, cursor, 2)
		check(t, err)
		for _, m := range page {
			all += m.ID
		}
		if cursor = next; next == "" {
			return all
		}
	}
}

func TestMeasuresAreReplacedFilteredAndPruned(t *testing.T) {
	s, ctx := openIn(t, t.TempDir()), t.Context()
	record(t, s, event("going", 0))
	open := []incident.Measure{measure("b", 1, "", incident.Awaiting), measure("c", 1, "past", incident.Paused, "web", "mail")}
	check(t, s.SaveMeasures(ctx, append(open, measure("a", 0, "past", incident.InForce, "web"), measure("d", 2, "going", incident.Refused))))
	check(t, s.SaveMeasures(ctx, []incident.Measure{measure("a", 0, "past", incident.Lifted, "web")}))
	unwritable := measure("f", 0, "", incident.Pending)
	unwritable.Expires = epoch.AddDate(10_000, 0, 0)
	refused(t, s.SaveMeasures(ctx, []incident.Measure{measure("e", 0, "", incident.Pending), unwritable}), "store the measures")

	equal(t, "open", must(s.OpenMeasures(ctx)), open)
	for f, want := range map[MeasureFilter]string{{}: "dcba", {IDPrefix: "b"}: "b", {Incident: "past"}: "ca", {State: incident.Lifted}: "a", {Group: "mail"}: "c"} {
		equal(t, "history", measureIDs(t, s, f), want)
	}
	_, _, err := s.Measures(ctx, MeasureFilter{}, "x", 1)
	refused(t, err, "not a cursor")

	s.now = func() time.Time { return time.Now().Add(91 * 24 * time.Hour) }
	check(t, s.Prune(ctx, DefaultRetention()))
	equal(t, "after pruning", measureIDs(t, s, MeasureFilter{}), "dcb")
	for _, halted := range []bool{true, true, false} {
		check(t, s.SetHalted(ctx, halted))
		equal(t, "halted", must(s.Halted(ctx)), halted)
	}
}

func TestRestoreBringsNoRuleBack(t *testing.T) {
	from, to, file, ctx := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "backup"), t.Context()
	check(t, openIn(t, from).SaveMeasures(ctx, []incident.Measure{measure("a", 0, "", incident.InForce)}))
	check(t, Backup(ctx, from, file))
	must(Restore(ctx, to, file))
	s := openIn(t, to)
	equal(t, "open", len(must(s.OpenMeasures(ctx))), 0)
	page, _, err := s.Measures(ctx, MeasureFilter{State: incident.Lifted}, "", 9)
	check(t, err)
	equal(t, "reason", page[0].Reason, "the database was restored from a backup")
}
