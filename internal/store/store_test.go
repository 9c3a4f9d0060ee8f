package store

import (
	"fmt"
	"io/fs"
	"maps"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/incident"
)

func refused(t *testing.T, err error, why string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), why) {
		t.Errorf("got %v, want an error with %q", err, why)
	}
}

// database makes a folder's database from SQL.
func database(t *testing.T, script string) (dir string) {
	dir = t.TempDir()
	check(t, createEmpty(filepath.Join(dir, databaseName)))
	db := must(connect(filepath.Join(dir, databaseName), anyConnection, 1))
	must(db.Exec(script))
	check(t, db.Close())
	return dir
}

func TestEverySchemaStillOpens(t *testing.T) {
	equal(t, "migrations", len(must(fs.Glob(migrations, "migrations/*"))), schemaVersion)
	for schema := 1; schema <= schemaVersion; schema++ {
		t.Run(fmt.Sprint(schema), func(t *testing.T) { checkFixture(t, schema) })
	}
}

func checkFixture(t *testing.T, schema int) {
	s, ctx := openIn(t, database(t, string(must(os.ReadFile(fmt.Sprintf("testdata/schema%d.sql", schema)))))), t.Context()
	measures := []incident.Measure{}
	if schema >= 2 {
		measures = append(measures, measure("m", 0, "a", incident.InForce, "web"))
	}
	equal(t, "measures", must(s.OpenMeasures(ctx)), measures)
	equal(t, "halted", must(s.Halted(ctx)), schema >= 2)
	want := event("a", 0)
	equal(t, "outbox", must(s.Pending(ctx)), want.Alerts())
	want.Incident.Verdict = incident.RealAttack
	equal(t, "active", must(s.Active(ctx)), []incident.Event{want})
	equal(t, "capture", must(capture(t, s, "a")), "frames")
	equal(t, "examples", must(s.LabelledExamples(ctx, 9)), []Examples{{"a", incident.RealAttack, []byte("examples")}})
	equal(t, "model", string(must(s.ActiveModel(ctx)).Body), "model")
	equal(t, "token", must(s.TokenOf(ctx, "secret")).Group, "web")
	equal(t, "traffic", must(s.TopTargets(ctx, epoch, epoch.Add(time.Hour), 9)), []Rollup{{Target: want.Incident.Target, Packets: 1, Bytes: 2, PeakPPS: 3, PeakBPS: 4}})

	const layout = `SELECT group_concat(t.name || '.' || c.name || ' ' || c.type, ', ' ORDER BY t.name, c.name) FROM sqlite_schema t, pragma_table_info(t.name) c`
	var migrated, fresh string
	check(t, s.readers.QueryRow(layout).Scan(&migrated))
	check(t, openIn(t, t.TempDir()).readers.QueryRow(layout).Scan(&fresh))
	equal(t, "columns", migrated, fresh)
}

func TestOtherDatabasesAreRefused(t *testing.T) {
	_, err := Open(database(t, fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = %d", applicationID, schemaVersion+1)))
	refused(t, err, "a newer weir")
	_, err = Open(database(t, "CREATE TABLE songs (name)"))
	refused(t, err, "not a database of weir's")
}

func TestTheFolderIsPrivateAndLocked(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	unlock := must(Lock(dir))
	openIn(t, dir)
	_, err := Lock(dir)
	refused(t, err, "another weir uses this folder")
	equal(t, "in use", must(InUse(dir)), true)
	unlock()
	equal(t, "in use after unlocking", must(InUse(dir)), false)
	must(Lock(dir))()

	if runtime.GOOS != "windows" {
		equal(t, "folder", must(os.Stat(dir)).Mode().Perm(), 0o700)
		for _, name := range []string{"lock", "weir.db", "weir.db-wal", "weir.db-shm"} {
			equal(t, name, must(os.Stat(filepath.Join(dir, name))).Mode(), 0o600)
		}
	}
}

func TestTrafficAddsUp(t *testing.T) {
	s, ctx, all := openIn(t, t.TempDir()), t.Context(), netip.Prefix{}
	host, subnet, later := prefix("2001:db8::1/128"), prefix("192.0.2.0/24"), epoch.Add(time.Minute)
	for range 2 {
		check(t, s.AddTraffic(ctx, []Rollup{
			{epoch, all, 1, 10, 5, 50}, {epoch.Add(59 * time.Second), all, 2, 20, 4, 60}, {later, all, 4, 40, 9, 9},
			{later, host, 1, 1, 1, 1}, {later, subnet, 1, math.MaxUint64, 1, 1},
		}))
	}
	equal(t, "first minute", must(s.Traffic(ctx, all, epoch, later, time.Minute)), []Rollup{{epoch, all, 6, 60, 5, 60}})
	end := epoch.Add(time.Hour)
	equal(t, "hour", must(s.Traffic(ctx, all, epoch, end, time.Hour)), []Rollup{{epoch, all, 14, 140, 9, 60}})
	equal(t, "host", must(s.Traffic(ctx, host, epoch, end, time.Minute)), []Rollup{{later, host, 2, 2, 1, 1}})
	equal(t, "top", must(s.TopTargets(ctx, epoch, end, 9)), []Rollup{{time.Time{}, subnet, 2, math.MaxInt64, 1, 1}, {time.Time{}, host, 2, 2, 1, 1}})
}

func TestBaselinesComeBackInPages(t *testing.T) {
	s, want := openIn(t, t.TempDir()), map[netip.Prefix][]byte{}
	for _, text := range []string{"0.0.0.0/0", "192.0.2.0/24", "192.0.2.0/32", "::/0", "c000:200::/24", "2001:db8::1/128"} {
		check(t, s.SaveBaselines(t.Context(), map[netip.Prefix][]byte{prefix(text): nil}))
		want[prefix(text)] = []byte(text)
	}
	check(t, s.SaveBaselines(t.Context(), want))
	got, after := map[netip.Prefix][]byte{}, netip.Prefix{}
	for pages := 1; pages <= 3; pages++ {
		page, next, err := s.Baselines(t.Context(), after, 2)
		check(t, err)
		equal(t, "there is more", next.IsValid(), pages < 3)
		maps.Copy(got, page)
		after = next
	}
	equal(t, "baselines", got, want)
}

func TestExamplesFollowTheVerdict(t *testing.T) {
	s, ctx := openIn(t, t.TempDir()), t.Context()
	check(t, s.SaveExamples(ctx, "a", []byte("early")))
	record(t, s, event("a", 0), event("b", 1))
	check(t, s.Judge(ctx, "ann", "a", incident.FalseAlarm, ""))
	check(t, s.SaveExamples(ctx, "a", []byte("late")))
	check(t, s.SaveExamples(ctx, "b", []byte("unjudged")))
	for i := range 203 {
		check(t, s.SaveExamples(ctx, "", []byte{byte(i)}))
	}
	equal(t, "rows", len(must(s.LabelledExamples(ctx, 1000))), 2+200)
	equal(t, "newest", must(s.LabelledExamples(ctx, 2)), []Examples{
		{"a", incident.FalseAlarm, []byte("late")}, {"a", incident.FalseAlarm, []byte("early")}, {Blob: []byte{202}}, {Blob: []byte{201}},
	})
}

func TestModelsRollBack(t *testing.T) {
	s, ctx := openIn(t, t.TempDir()), t.Context()
	first := must(s.AddModel(ctx, []byte("1"), true, "first"))
	must(s.AddModel(ctx, []byte("2"), false, ""))
	equal(t, "promoted", must(s.AddModel(ctx, []byte("3"), true, "")), must(s.ActiveModel(ctx)))
	equal(t, "rolled back", must(s.RollBack(ctx)), first)
	shipped := must(s.RollBack(ctx))
	equal(t, "shipped", shipped.Version == 0 && shipped.Body == nil, true)
	_, err := s.RollBack(ctx)
	refused(t, err, "shipped model")

	active := must(s.AddModel(ctx, []byte("4"), true, ""))
	for range 25 {
		must(s.AddModel(ctx, nil, false, ""))
	}
	equal(t, "kept", len(must(s.Models(ctx))), 21)
	equal(t, "active", must(s.ActiveModel(ctx)), active)
}
