package store

import (
	"context"
	"database/sql"
	"net/netip"
	"time"
)

// Rollup is what a target received in a while. An invalid Target stands for all traffic.
type Rollup struct {
	Time    time.Time    `json:"time,omitzero"`
	Target  netip.Prefix `json:"target,omitzero"`
	Packets uint64       `json:"packets"`
	Bytes   uint64       `json:"bytes"`
	PeakPPS uint64       `json:"peak_pps"`
	PeakBPS uint64       `json:"peak_bps"`
}

func minute(t time.Time) int64 { return t.Truncate(time.Minute).Unix() / 60 }

// minutesOf returns the first and last of the minutes that overlap a span of time.
func minutesOf(since, until time.Time) (first, last int64) {
	return minute(since), minute(until.Add(-1))
}

// AddTraffic adds each roll-up to the row of its minute and target.
func (s *Store) AddTraffic(ctx context.Context, rollups []Rollup) error {
	now := s.now().UnixMicro()
	var minutes []int64
	for _, r := range rollups {
		if m := minute(r.Time); len(minutes) == 0 || minutes[len(minutes)-1] != m {
			minutes = append(minutes, m)
		}
	}
	return s.write(ctx, "store traffic", func(tx *sql.Tx) error {
		err := forEach(ctx, tx, `INSERT INTO minutes (minute, stored) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET stored = ?2`,
			minutes, func(m int64) []any { return []any{m, now} })
		if err != nil {
			return err
		}
		// A sum that overflows becomes a float, and the cast then gives the largest integer.
		return forEach(ctx, tx, `INSERT INTO traffic (minute, target, packets, bytes, peak_pps, peak_bps) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
			ON CONFLICT DO UPDATE SET packets = CAST(packets + ?3 AS INTEGER), bytes = CAST(bytes + ?4 AS INTEGER),
				peak_pps = max(peak_pps, ?5), peak_bps = max(peak_bps, ?6)`,
			rollups, func(r Rollup) []any {
				return []any{minute(r.Time), prefixKey(r.Target), integer(r.Packets), integer(r.Bytes), integer(r.PeakPPS), integer(r.PeakBPS)}
			})
	})
}

// total, unlike sum, cannot overflow.
const trafficTotals = `CAST(total(packets) AS INTEGER), CAST(total(bytes) AS INTEGER) AS volume, max(peak_pps), max(peak_bps)`

// Traffic returns what exactly this target received, or all traffic, in steps of whole minutes
// that count from 1970. Steps with no traffic are left out.
func (s *Store) Traffic(ctx context.Context, target netip.Prefix, since, until time.Time, step time.Duration) ([]Rollup, error) {
	first, last := minutesOf(since, until)
	// A look-up for each minute spares an index by target, which would dirty a page for every row written.
	return collect(ctx, s, "read traffic",
		func(r row, t *Rollup) error {
			t.Target = target
			return r.Scan(timeColumn{&t.Time}, &t.Packets, &t.Bytes, &t.PeakPPS, &t.PeakBPS)
		},
		`SELECT m.minute / ?1 * ?1 * 60000000 AS step, `+trafficTotals+`
		FROM minutes m CROSS JOIN traffic t ON t.minute = m.minute AND t.target = ?2
		WHERE m.minute BETWEEN ?3 AND ?4 GROUP BY step ORDER BY step`,
		max(int64(step/time.Minute), 1), prefixKey(target), first, last)
}

// TopTargets returns the targets that received the most bytes.
func (s *Store) TopTargets(ctx context.Context, since, until time.Time, limit int) ([]Rollup, error) {
	first, last := minutesOf(since, until)
	return collect(ctx, s, "read the top targets",
		func(r row, t *Rollup) error {
			return r.Scan(prefixColumn{&t.Target}, &t.Packets, &t.Bytes, &t.PeakPPS, &t.PeakBPS)
		},
		`SELECT target, `+trafficTotals+` FROM traffic WHERE minute BETWEEN ? AND ? AND target != x''
		GROUP BY target ORDER BY volume DESC, target LIMIT ?`, first, last, limit)
}
