// Package store keeps the daemon's history in SQLite: incidents, their evidence, undelivered
// alerts, measures, traffic roll-ups, baselines, models, tokens and the audit trail.
//
// Writers take turns on one connection. Readers have their own, and never hold a writer up.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const databaseName = "weir.db"

const (
	maxReaders = 4

	// Each connection caches 1 MiB of pages. The kernel caches the rest.
	anyConnection = "_busy_timeout=10000&_pragma=cache_size(-1024)"
	forReading    = anyConnection + "&_query_only=1"
	forWriting    = anyConnection + "&_auto_vacuum=INCREMENTAL&_journal_mode=WAL&_synchronous=NORMAL" +
		"&_foreign_keys=1&_txlock=immediate&_pragma=journal_size_limit(8388608)"
)

// ErrNotFound says that there is no such incident, capture or token.
var ErrNotFound = errors.New("not found")

// Store is an open database. It is safe for concurrent use.
type Store struct {
	writer, readers *sql.DB
	now             func() time.Time
}

// Open opens the database in dir. It creates what is missing, and brings an older schema up to date.
func Open(dir string) (*Store, error) {
	if err := makeDir(dir); err != nil {
		return nil, err
	}
	path := filepath.Join(dir, databaseName)
	s, err := open(path)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return s, nil
}

func open(path string) (*Store, error) {
	// SQLite would let everyone read a new file. Its other files take this one's mode.
	if err := createEmpty(path); err != nil && !errors.Is(err, os.ErrExist) {
		return nil, err
	}
	writer, err := connect(path, forWriting, 1)
	if err != nil {
		return nil, err
	}
	readers, err := connect(path, forReading, maxReaders)
	if err != nil {
		return nil, errors.Join(err, writer.Close())
	}
	s := &Store{writer, readers, time.Now}
	if err := s.migrate(context.Background()); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func createEmpty(path string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return f.Close()
}

func connect(path, options string, connections int) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: "mode=rw&" + options}
	db, err := sql.Open("sqlite", uri.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(connections)
	return db, nil
}

// Close waits for the queries that have begun, and closes the database.
func (s *Store) Close() error { return errors.Join(s.readers.Close(), s.writer.Close()) }

// DiskFull reports whether err comes from a full disk or a used-up quota.
func DiskFull(err error) bool {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		switch e.Code() {
		// SQLite says FULL only of ENOSPC from a plain write.
		case sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_FSYNC, sqlite3.SQLITE_IOERR_SHMSIZE:
			return true
		}
	}
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// write runs change in one transaction. what names it in an error.
func (s *Store) write(ctx context.Context, what string, change func(*sql.Tx) error) error {
	tx, err := s.writer.BeginTx(ctx, nil)
	if err != nil {
		return failed(what, err)
	}
	defer func() { _ = tx.Rollback() }() // does nothing after a commit
	if err := change(tx); err != nil {
		return failed(what, err)
	}
	return failed(what, tx.Commit())
}

func failed(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", what, err)
}

// changed runs a statement and returns how many rows it changed.
func changed(ctx context.Context, tx *sql.Tx, statement string, args ...any) (int64, error) {
	result, err := tx.ExecContext(ctx, statement, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// forEach runs one statement for each item.
func forEach[T any](ctx context.Context, tx *sql.Tx, statement string, items []T, args func(T) []any) error {
	prepared, err := tx.PrepareContext(ctx, statement)
	if err != nil {
		return err
	}
	defer prepared.Close()
	for _, item := range items {
		if _, err := prepared.ExecContext(ctx, args(item)...); err != nil {
			return err
		}
	}
	return nil
}

// row is one result of a query.
type row interface{ Scan(into ...any) error }

// collect reads every row of a query. Without an error, the list is not nil.
func collect[T any](ctx context.Context, s *Store, what string, scan func(row, *T) error, query string, args ...any) ([]T, error) {
	rows, err := s.readers.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, failed(what, err)
	}
	defer rows.Close()
	list := []T{}
	for rows.Next() {
		var item T
		if err := scan(rows, &item); err != nil {
			return nil, failed(what, err)
		}
		list = append(list, item)
	}
	return list, failed(what, rows.Err())
}
