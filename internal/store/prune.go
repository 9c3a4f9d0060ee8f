package store

import (
	"context"
	"database/sql"
	"fmt"
	"math"
)

// Retention bounds the history by age and by the size of the database.
type Retention struct {
	Days int `yaml:"days"`
	MiB  int `yaml:"mib"`
}

// DefaultRetention returns 90 days and 2 GiB.
func DefaultRetention() Retention { return Retention{Days: 90, MiB: 2048} }

// Validate says what is wrong with r, if anything.
func (r Retention) Validate() error {
	const maxDays, minMiB, maxMiB = 36_500, 16, 1 << 24
	switch {
	case r.Days < 1 || r.Days > maxDays:
		return fmt.Errorf("days is %d, and must be from 1 to %d", r.Days, maxDays)
	case r.MiB < minMiB || r.MiB > maxMiB:
		return fmt.Errorf("mib is %d, and must be from %d to %d", r.MiB, minMiB, maxMiB)
	}
	return nil
}

// Each of these deletes a few of the oldest rows that were stored before ?1. They keep a
// transaction to a few milliseconds, so that an alert never waits long behind one.
const (
	notActive = `incident NOT IN (SELECT id FROM incidents WHERE state = 'active')`

	// A capture goes whole: its later chunks are of no use without the first.
	oldCapture = `DELETE FROM captures WHERE incident =
		(SELECT incident FROM (SELECT incident, stored FROM captures WHERE ` + notActive + ` ORDER BY seq LIMIT 1) WHERE stored < ?1)`
	oldTraffic   = `DELETE FROM minutes WHERE minute IN (SELECT minute FROM minutes WHERE stored < ?1 ORDER BY stored LIMIT 4)`
	oldIncidents = `DELETE FROM incidents WHERE seq IN (SELECT seq FROM incidents WHERE stored < ?1 AND state != 'active' ORDER BY stored LIMIT 50)`
	oldExamples  = `DELETE FROM examples WHERE seq IN
		(SELECT seq FROM examples WHERE verdict = '' AND stored < ?1 AND incident != '' AND ` + notActive + ` ORDER BY stored LIMIT 20)`
	oldMeasures = `DELETE FROM measures WHERE seq IN
		(SELECT seq FROM measures WHERE is_over = 1 AND stored < ?1 AND ` + notActive + ` ORDER BY stored LIMIT 50)`
	oldAlerts = `DELETE FROM outbox WHERE seq IN (SELECT seq FROM outbox ORDER BY seq LIMIT 100) AND stored < ?1`
	oldAudit  = `DELETE FROM audit WHERE seq IN (SELECT seq FROM audit ORDER BY seq LIMIT 500) AND stored < ?1`
)

// caps are the most rows of each kind, whatever their age and size.
var caps = []struct {
	table, which string
	rows         int
}{
	{"baselines", "TRUE", 32_768},
	{"examples", "verdict > ''", 2_000},
	{"examples", "verdict = '' AND incident != ''", 10_000},
	{"measures", "is_over = 1", 100_000},
	{"outbox", "TRUE", 50_000},
	{"audit", "TRUE", 100_000},
}

// Prune deletes what was stored too long ago and then, while the database is too large, captures,
// roll-ups, past measures and incidents, in that order and oldest first. Active incidents keep all that they have.
func (s *Store) Prune(ctx context.Context, r Retention) error {
	if err := r.Validate(); err != nil {
		return failed("prune", err)
	}
	// On a full disk, deleting needs the room in the log that a checkpoint frees.
	_, _ = s.writer.ExecContext(ctx, `PRAGMA wal_checkpoint(PASSIVE)`) // if it fails, deleting may still work

	for _, c := range caps {
		statement := fmt.Sprintf(`DELETE FROM %[1]s WHERE seq IN (SELECT seq FROM %[1]s WHERE %[2]s ORDER BY seq DESC LIMIT 500 OFFSET ?1)`, c.table, c.which)
		if err := s.deleteWhile(ctx, statement, int64(c.rows), 0); err != nil {
			return err
		}
	}
	cutoff := s.now().UTC().AddDate(0, 0, -r.Days).UnixMicro()
	for _, statement := range []string{oldCapture, oldTraffic, oldExamples, oldMeasures, oldIncidents, oldAlerts, oldAudit} {
		if err := s.deleteWhile(ctx, statement, cutoff, 0); err != nil {
			return err
		}
	}
	for _, statement := range []string{oldCapture, oldTraffic, oldExamples, oldMeasures, oldIncidents} {
		if err := s.deleteWhile(ctx, statement, math.MaxInt64, int64(r.MiB)<<20); err != nil {
			return err
		}
	}
	return failed("shrink the database", s.shrink(ctx))
}

// deleteWhile repeats a statement while it finds rows and more than size bytes are in use.
func (s *Store) deleteWhile(ctx context.Context, statement string, arg, size int64) error {
	for {
		var deleted int64
		err := s.write(ctx, "prune", func(tx *sql.Tx) error {
			var used int64
			err := tx.QueryRowContext(ctx, `SELECT (page_count - freelist_count) * page_size
				FROM pragma_page_count, pragma_freelist_count, pragma_page_size`).Scan(&used)
			if err == nil && used > size {
				deleted, err = changed(ctx, tx, statement, arg)
			}
			return err
		})
		if err != nil || deleted == 0 {
			return err
		}
	}
}

// shrink gives the free pages back to the file system.
func (s *Store) shrink(ctx context.Context) error {
	const batch = 256
	var free int
	if err := s.writer.QueryRowContext(ctx, `PRAGMA freelist_count`).Scan(&free); err != nil || free == 0 {
		return err
	}
	for ; free > 0; free -= batch {
		if _, err := s.writer.ExecContext(ctx, fmt.Sprintf(`PRAGMA incremental_vacuum(%d)`, batch)); err != nil {
			return err
		}
	}
	// The file gets shorter at a checkpoint. This kind waits for no reader.
	_, err := s.writer.ExecContext(ctx, `PRAGMA wal_checkpoint(PASSIVE)`)
	return err
}
