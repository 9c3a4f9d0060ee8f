package store

import (
	"context"
	"database/sql"
	"math"
	"time"
)

// Entry is one change in the audit trail.
type Entry struct {
	ID      int64     `json:"id"`
	Time    time.Time `json:"time"`
	Actor   string    `json:"actor"`
	Action  string    `json:"action"`
	Subject string    `json:"subject"`
	Detail  string    `json:"detail"`
}

// Audit adds an entry to the audit trail.
func (s *Store) Audit(ctx context.Context, actor, action, subject, detail string) error {
	return s.write(ctx, "add to the audit trail", func(tx *sql.Tx) error { return s.audit(ctx, tx, actor, action, subject, detail) })
}

func (s *Store) audit(ctx context.Context, tx *sql.Tx, actor, action, subject, detail string) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO audit (stored, actor, action, subject, detail) VALUES (?, ?, ?, ?, substr(?, 1, 2000))`,
		s.now().UnixMicro(), actor, action, subject, detail)
	return err
}

// Trail returns a page of the audit trail, newest first. before is 0 for the first page, and next on the last.
func (s *Store) Trail(ctx context.Context, before int64, limit int) (page []Entry, next int64, err error) {
	if before == 0 {
		before = math.MaxInt64
	}
	limit = max(limit, 1)
	page, err = collect(ctx, s, "read the audit trail",
		func(r row, e *Entry) error {
			return r.Scan(&e.ID, timeColumn{&e.Time}, &e.Actor, &e.Action, &e.Subject, &e.Detail)
		},
		`SELECT seq, stored, actor, action, subject, detail FROM audit WHERE seq < ? ORDER BY seq DESC LIMIT ?`, before, limit+1)
	if len(page) > limit {
		page, next = page[:limit], page[limit-1].ID
	}
	return page, next, err
}
