package store

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

func TestBackupWhileWritingAndRestore(t *testing.T) {
	dir, file, ctx := t.TempDir(), filepath.Join(t.TempDir(), "backup"), t.Context()
	s := must(Open(dir))
	record(t, s, event("first", 0))
	var writing sync.WaitGroup
	writing.Go(func() {
		for i := range 200 {
			record(t, s, event(fmt.Sprint(i), i))
		}
	})
	check(t, Backup(ctx, dir, file))
	writing.Wait()
	record(t, s, event("last", 0))
	refused(t, Backup(ctx, dir, file), "exists")
	refused(t, Backup(ctx, t.TempDir(), file+"2"), "find the database")
	check(t, s.Close())
	check(t, os.MkdirAll(filepath.Join(dir, "bus", "stream"), 0o700))

	replaced := must(Restore(ctx, dir, file))
	s = openIn(t, dir)
	equal(t, "restored", ids(t, s, Filter{IDPrefix: "first"})+ids(t, s, Filter{IDPrefix: "last"}), "first")
	equal(t, "events", rowsIn(s, "events"), rowsIn(s, "incidents"))
	equal(t, "outbox", rowsIn(s, "outbox"), 0)
	equal(t, "incremental vacuum", rowsIn(s, "pragma_auto_vacuum WHERE auto_vacuum = 2"), 1)
	equal(t, "bus", must(filepath.Glob(filepath.Join(dir, "bus"))), nil)
	old := must(open(replaced))
	equal(t, "incidents set aside", rowsIn(old, "incidents"), 202)
	check(t, old.Close())
}

func TestABadBackupChangesNothing(t *testing.T) {
	dir, file := t.TempDir(), filepath.Join(t.TempDir(), "backup")
	s := must(Open(dir))
	record(t, s, event("a", 0))
	check(t, s.Close())
	check(t, Backup(t.Context(), dir, file))
	good := must(os.ReadFile(file))
	damaged, newer := bytes.Clone(good), bytes.Clone(good)
	clear(damaged[3*4096 : 4*4096])
	newer[63]++ // the last byte of user_version

	for why, content := range map[string][]byte{
		"not a database of weir's": {}, "not a database": bytes.Repeat([]byte("text"), 999),
		"damaged": damaged, "malformed": good[:len(good)/2], "a newer weir": newer,
	} {
		check(t, os.WriteFile(file, content, 0o600))
		_, err := Restore(t.Context(), dir, file)
		refused(t, err, why)
	}
	equal(t, "files", must(filepath.Glob(filepath.Join(dir, "weir.db*"))), []string{filepath.Join(dir, databaseName)})
	equal(t, "incidents", ids(t, openIn(t, dir), Filter{}), "a")
}
