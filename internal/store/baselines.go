package store

import (
	"context"
	"database/sql"
	"maps"
	"net/netip"
	"slices"
)

// SaveBaselines stores each target's baseline in place of its last.
func (s *Store) SaveBaselines(ctx context.Context, baselines map[netip.Prefix][]byte) error {
	return s.write(ctx, "store baselines", func(tx *sql.Tx) error {
		return forEach(ctx, tx, `REPLACE INTO baselines (target, body) VALUES (?, ?)`,
			slices.SortedFunc(maps.Keys(baselines), netip.Prefix.Compare),
			func(p netip.Prefix) []any { return []any{prefixKey(p), blob(baselines[p])} })
	})
}

// Baselines returns a page of baselines. after is invalid for the first page, and next on the last.
func (s *Store) Baselines(ctx context.Context, after netip.Prefix, limit int) (page map[netip.Prefix][]byte, next netip.Prefix, err error) {
	type baseline struct {
		target netip.Prefix
		body   []byte
	}
	limit = max(limit, 1)
	rows, err := collect(ctx, s, "read baselines",
		func(r row, b *baseline) error { return r.Scan(prefixColumn{&b.target}, &b.body) },
		`SELECT target, body FROM baselines WHERE target > ? ORDER BY target LIMIT ?`, prefixKey(after), limit+1)
	if err != nil {
		return nil, next, err
	}
	if len(rows) > limit {
		rows, next = rows[:limit], rows[limit-1].target
	}
	page = make(map[netip.Prefix][]byte, len(rows))
	for _, b := range rows {
		page[b.target] = b.body
	}
	return page, next, nil
}
