package store

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/weir/weir/internal/testenv"
)

func TestAFullDiskLosesNothingStored(t *testing.T) {
	testenv.Root(t)
	dir := os.Getenv("WEIR_TEST_SMALL_DISK")
	if dir == "" {
		again := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		again.Env = append(os.Environ(), "WEIR_TEST_SMALL_DISK="+t.TempDir())
		again.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
		if output, err := again.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return
	}
	check(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=4m"))
	s, ctx, filler := must(Open(dir)), t.Context(), filepath.Join(dir, "filler")
	record(t, s, event("first", 0))
	fill := func() { equal(t, "a plain write", DiskFull(os.WriteFile(filler, make([]byte, 4<<20), 0o600)), true) }
	fill()

	stored := 1
	for ; ; stored++ {
		if fresh, err := s.Record(ctx, event(fmt.Sprint(stored), stored), true); err != nil {
			equal(t, err.Error(), DiskFull(err) && !fresh, true)
			break
		}
	}
	equal(t, "incidents", len(must(s.Active(ctx))), stored)
	equal(t, "alerts", len(must(s.Pending(ctx))), 2*stored)
	equal(t, "a backup", DiskFull(Backup(ctx, dir, filepath.Join(dir, "backup"))), true)
	equal(t, "its remains", must(filepath.Glob(filepath.Join(dir, "backup*"))), nil)

	check(t, os.Remove(filler))
	record(t, s, event("last", 0))
	check(t, s.Close())
	fill()
	_, err := Open(dir)
	equal(t, fmt.Sprint("opening: ", err), DiskFull(err), true)
	check(t, os.Remove(filler))
	equal(t, "incidents at last", rowsIn(openIn(t, dir), "incidents"), stored+1)
	equal(t, "another error", DiskFull(errors.New("disk")), false)
}
