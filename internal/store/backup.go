package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"
)

// Backup copies the database in dir, as it is at one moment, to a file that must not exist. A
// daemon may be running.
func Backup(ctx context.Context, dir, file string) error {
	source := filepath.Join(dir, databaseName)
	if _, err := os.Stat(source); err != nil {
		return failed("find the database", err)
	}
	file, err := filepath.Abs(file) // SQLite would take a name that begins with "file:" for a URI
	if err != nil {
		return err
	}
	db, err := connect(source, anyConnection, 1)
	if err != nil {
		return err
	}
	defer db.Close()
	if err := createEmpty(file); err != nil {
		return failed("create the backup", err)
	}
	if _, err := db.ExecContext(ctx, `VACUUM INTO ?`, file); err != nil {
		return errors.Join(failed("back up "+source, err), os.Remove(file))
	}
	return nil
}

// Restore makes a backup the database in dir, and returns where it put the one that was there, if
// any. It drops undelivered alerts and messages, and lifts the open measures: all would be stale.
// No daemon may be running.
func Restore(ctx context.Context, dir, file string) (replaced string, err error) {
	unlock, err := Lock(dir)
	if err != nil {
		return "", err
	}
	defer unlock()

	path := filepath.Join(dir, databaseName)
	staged := path + ".restoring"
	removeDatabase(staged) // of a restore that was killed
	defer removeDatabase(staged)
	if err := stage(ctx, file, staged); err != nil {
		return "", failed("restore "+file, err)
	}
	if replaced, err = setAside(path); err != nil {
		return "", failed("set the database aside", err)
	}
	if err := os.Rename(staged, path); err != nil {
		return replaced, err
	}
	return replaced, os.RemoveAll(filepath.Join(dir, "bus"))
}

// stage makes a checked and migrated copy of a backup.
func stage(ctx context.Context, file, staged string) error {
	if err := copyFile(file, staged); err != nil {
		return err
	}
	if err := verify(ctx, staged); err != nil {
		return err
	}
	s, err := open(staged)
	if err != nil {
		return err
	}
	_, err = s.writer.ExecContext(ctx, `DELETE FROM outbox`)
	if err == nil {
		_, err = s.LiftMeasures(ctx, "the database was restored from a backup")
	}
	if err == nil {
		err = s.Audit(ctx, "weir", "restore", filepath.Base(file), "")
	}
	if err == nil { // closing does this too, but would not say if it failed
		_, err = s.writer.ExecContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`)
	}
	return errors.Join(err, s.Close())
}

func copyFile(from, to string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Sync(), out.Close())
}

func verify(ctx context.Context, path string) error {
	db, err := connect(path, forReading, 1)
	if err != nil {
		return err
	}
	defer db.Close()
	if schema, err := version(ctx, db); err != nil {
		return err
	} else if schema == 0 {
		return errForeign
	}
	var result string
	if err := db.QueryRowContext(ctx, `PRAGMA integrity_check(1)`).Scan(&result); err != nil {
		return failed("it is damaged", err)
	} else if result != "ok" {
		return fmt.Errorf("it is damaged: %q", result)
	}
	return nil
}

// A database is up to three files. After a crash, the log holds its latest changes.
var suffixes = []string{"", "-wal", "-shm"}

func removeDatabase(path string) {
	for _, suffix := range suffixes {
		_ = os.Remove(path + suffix) // most are not there
	}
}

func setAside(path string) (replaced string, err error) {
	aside := path + ".replaced-" + time.Now().UTC().Format("20060102T150405.000Z")
	for _, suffix := range suffixes {
		if err := os.Rename(path+suffix, aside+suffix); err == nil {
			replaced = aside
		} else if !errors.Is(err, os.ErrNotExist) {
			return replaced, err
		}
	}
	return replaced, nil
}
