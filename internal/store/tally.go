package store

import (
	"context"
	"fmt"
	"time"
)

// Dimension is what incidents are counted by.
type Dimension string

// The dimensions.
const (
	ByTime   Dimension = "time"
	ByTarget Dimension = "target"
	ByVector Dimension = "vector"
	BySource Dimension = "source"
)

// Tally sums the incidents that share a key: the step that they started in, a target, a vector or
// a source. An incident counts in full under each of its vectors, and by share under each of its
// top sources.
type Tally struct {
	Key       string `json:"key"`
	Incidents uint64 `json:"incidents"`
	Packets   uint64 `json:"packets"`
	Bytes     uint64 `json:"bytes"`
	PeakPPS   uint64 `json:"peak_pps"`
	PeakBPS   uint64 `json:"peak_bps"`
}

// Tallies returns the keys with the most incidents or, by time, the latest steps that had any.
func (s *Store) Tallies(ctx context.Context, f Filter, by Dimension, step time.Duration, limit int) ([]Tally, error) {
	key, from, share, order := "target", "incidents", "1", "2 DESC, 3 DESC, 1"
	switch by {
	case ByTarget:
	case ByTime:
		key = fmt.Sprintf(`strftime('%%FT%%TZ', started / 1000000 / %[1]d * %[1]d, 'unixepoch')`, max(int64(step/time.Second), 1))
		order = "1 DESC"
	case ByVector:
		key, from = "v.value", "incidents, json_each(vectors) v"
	case BySource:
		key, from, share = "s.key", "incidents, json_each(sources) s", "s.value"
	default:
		return nil, fmt.Errorf("incidents cannot be counted by %q", by)
	}
	where := f.conditions()
	query := fmt.Sprintf(`SELECT %[1]s, count(*), CAST(round(total(packets * %[2]s)) AS INTEGER), CAST(round(total(bytes * %[2]s)) AS INTEGER),
		CAST(max(peak_pps * %[2]s) AS INTEGER), CAST(max(peak_bps * %[2]s) AS INTEGER)
		FROM %[3]s %[4]s GROUP BY 1 ORDER BY %[5]s LIMIT ?`, key, share, from, where, order)
	return collect(ctx, s, "count incidents",
		func(r row, t *Tally) error {
			return r.Scan(&t.Key, &t.Incidents, &t.Packets, &t.Bytes, &t.PeakPPS, &t.PeakBPS)
		},
		query, append(where.args, limit)...)
}
