package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/gofrs/flock"
)

// SystemDir is the data folder of a daemon that runs as root.
const SystemDir = "/var/lib/weir"

const lockName = "lock"

// DefaultDir returns SystemDir for root and for a user with no home, and else the user's state folder.
func DefaultDir() string {
	if os.Geteuid() == 0 {
		return SystemDir
	}
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "weir")
	}
	base, err := os.UserConfigDir()
	if runtime.GOOS != "darwin" && runtime.GOOS != "windows" {
		base, err = os.UserHomeDir()
		base = filepath.Join(base, ".local", "state")
	}
	if err != nil {
		return SystemDir
	}
	return filepath.Join(base, "weir")
}

// makeDir leaves the mode of an existing folder alone: it may be shared.
func makeDir(dir string) error { return failed("create the data folder", os.MkdirAll(dir, 0o700)) }

// Lock creates dir and claims it, until unlock is called or the process ends.
func Lock(dir string) (unlock func(), err error) {
	if err := makeDir(dir); err != nil {
		return nil, err
	}
	// InUse holds the lock for an instant, and so may a daemon that was just killed.
	ctx, cancel := context.WithTimeout(context.Background(), 300*time.Millisecond)
	defer cancel()
	lock := flock.New(filepath.Join(dir, lockName), flock.SetPermissions(0o600))
	switch _, err := lock.TryLockContext(ctx, 10*time.Millisecond); {
	case errors.Is(err, context.DeadlineExceeded):
		return nil, fmt.Errorf("another weir uses this folder, %s: stop it, or choose another with --data-dir", dir)
	case err != nil:
		return nil, failed("lock the data folder", err)
	}
	return func() { _ = lock.Unlock() }, nil // the process's end releases it anyway
}

// InUse reports whether dir is claimed.
func InUse(dir string) (bool, error) {
	lock := flock.New(filepath.Join(dir, lockName), flock.SetFlag(os.O_RDONLY))
	free, err := lock.TryRLock()
	if err != nil {
		return false, err
	}
	return !free, lock.Unlock()
}
