package store

import (
	"context"
	"database/sql"

	"github.com/weir/weir/internal/incident"
)

// What Pending loads at most.
const (
	maxPending      = 10_000
	maxPendingBytes = 16 << 20
)

// Pending returns the undelivered alerts, oldest first. When there are too many, the receivers
// share the cap, so that a dead one's backlog hides nobody else's alerts.
func (s *Store) Pending(ctx context.Context) ([]incident.Alert, error) {
	return collect(ctx, s, "read the outbox",
		func(r row, a *incident.Alert) error { return r.Scan(&a.Receiver, jsonColumn{&a.Event}) },
		`WITH queued AS (
			SELECT seq, octet_length(event) AS size, row_number() OVER (PARTITION BY receiver ORDER BY seq) AS place FROM outbox
		), turns AS (
			SELECT seq, row_number() OVER turn AS number, sum(size) OVER turn - size AS ahead FROM queued WINDOW turn AS (ORDER BY place, seq)
		)
		SELECT receiver, event FROM outbox WHERE seq IN (SELECT seq FROM turns WHERE number <= ? AND ahead < ?) ORDER BY seq`,
		maxPending, maxPendingBytes)
}

// Delivered takes alerts out of the outbox.
func (s *Store) Delivered(ctx context.Context, keys []incident.AlertKey) error {
	return s.write(ctx, "mark alerts as delivered", func(tx *sql.Tx) error {
		return forEach(ctx, tx, `DELETE FROM outbox WHERE receiver = ? AND incident = ? AND revision = ?`,
			keys, func(k incident.AlertKey) []any { return []any{k.Receiver, k.Incident, integer(k.Revision)} })
	})
}
