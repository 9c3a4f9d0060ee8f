package store

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/incident"
)

func TestPruneGoesByWhenARowWasStored(t *testing.T) {
	s, ctx := openIn(t, t.TempDir()), t.Context()
	fill := func(e incident.Event) {
		record(t, s, e)
		check(t, s.AppendCapture(ctx, e.Incident.ID, []byte("frames")))
		check(t, s.SaveExamples(ctx, e.Incident.ID, []byte(e.Incident.ID)))
		check(t, s.AddTraffic(ctx, []Rollup{{Time: e.Time, Packets: 1}}))
	}
	fill(event("a", 0))
	fill(event("b", 1, ended))
	fill(event("c", 2, ended))
	check(t, s.Judge(ctx, "ann", "c", incident.RealAttack, ""))
	s.now = func() time.Time { return time.Now().Add(91 * 24 * time.Hour) }
	fill(event("d", 3, ended))

	check(t, s.Prune(ctx, DefaultRetention()))
	equal(t, "incidents", ids(t, s, Filter{}), "da")
	equal(t, "labelled", must(s.LabelledExamples(ctx, 9)), []Examples{{"c", incident.RealAttack, []byte("c")}})
	for table, want := range map[string]int{"events": 2, "captures": 2, "examples": 3, "traffic": 1, "outbox": 2, "audit": 0} {
		equal(t, table, rowsIn(s, table), want)
	}
	refused(t, s.Prune(ctx, Retention{}), "days is 0")
}

func TestPruneBySizeGivesSpaceBack(t *testing.T) {
	dir := t.TempDir()
	s, ctx := openIn(t, dir), t.Context()
	prune := func() {
		t.Helper()
		check(t, s.Prune(ctx, Retention{Days: 90, MiB: 16}))
		if size := must(os.Stat(filepath.Join(dir, databaseName))).Size(); size > 16<<20 || size < 8<<20 {
			t.Errorf("the database has %d bytes", size)
		}
	}
	record(t, s, event("0", 0), event("1", 1, ended))
	check(t, s.AddTraffic(ctx, []Rollup{{Time: epoch, Packets: 1}}))
	for i := range 40 {
		check(t, s.AppendCapture(ctx, fmt.Sprint(i%10), make([]byte, 700<<10)))
	}
	prune()
	for i := range 10 {
		data, _ := capture(t, s, fmt.Sprint(i))
		equal(t, fmt.Sprint("capture ", i, " is kept"), data != "", i == 0 || i > 5)
		equal(t, "it is cut", len(data)%(4*700<<10), 0)
	}
	equal(t, "roll-ups and incidents", rowsIn(s, "traffic")+rowsIn(s, "incidents"), 3)

	for i := range 200 {
		must(s.Record(ctx, event(fmt.Sprint("large", i), i, ended, func(inc *incident.Incident) { inc.Silenced = strings.Repeat("x", 100_000) }), false))
	}
	prune()
	equal(t, "roll-ups", rowsIn(s, "traffic"), 0)
	equal(t, "chunks of the active incident", rowsIn(s, "captures"), 4)
	for id, kept := range map[string]bool{"0": true, "1": false, "large0": false, "large199": true} {
		_, err := s.Incident(ctx, id)
		equal(t, id+" is kept", !errors.Is(err, ErrNotFound), kept)
	}
}

func TestPruneKeepsTheLatestBaselines(t *testing.T) {
	s, ctx := openIn(t, t.TempDir()), t.Context()
	many := map[netip.Prefix][]byte{}
	for i := range 34_000 {
		many[netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}), 32)] = nil
	}
	again := map[netip.Prefix][]byte{prefix("10.0.0.0/32"): []byte("again")}
	check(t, s.SaveBaselines(ctx, many))
	check(t, s.SaveBaselines(ctx, again))
	check(t, s.Prune(ctx, DefaultRetention()))
	equal(t, "baselines", rowsIn(s, "baselines"), 32_768)
	page, _, err := s.Baselines(ctx, netip.Prefix{}, 1)
	check(t, err)
	equal(t, "the one saved last", page, again)
}
