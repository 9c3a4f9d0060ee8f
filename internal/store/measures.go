package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"

	"github.com/weir/weir/internal/incident"
)

// MeasureFilter chooses measures. A zero field chooses all.
type MeasureFilter struct {
	IDPrefix string
	Incident string
	State    incident.MeasureState
	Group    string
}

// SaveMeasures stores all of the measures or none. Each replaces the one with its ID.
func (s *Store) SaveMeasures(ctx context.Context, measures []incident.Measure) error {
	return s.write(ctx, "store the measures", func(tx *sql.Tx) error {
		for _, m := range measures {
			body, err := json.Marshal(m)
			if err != nil {
				return err
			}
			_, err = tx.ExecContext(ctx, `REPLACE INTO measures (id, stored, created, incident, state, is_over, host_groups, measure)
				VALUES (?1, ?2, ?3, ?4, ?5, ?6, coalesce(?7 -> 'groups', '[]'), ?7)`,
				m.ID, s.now().UnixMicro(), m.Created.UnixMicro(), m.Incident, m.State, m.State.Over(), string(body))
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// OpenMeasures returns the measures that are not over, oldest first.
func (s *Store) OpenMeasures(ctx context.Context) ([]incident.Measure, error) {
	return collect(ctx, s, "read the open measures", scanMeasure, `SELECT measure FROM measures WHERE is_over = 0 ORDER BY created, id`)
}

// Measures returns a page of measures, newest first. The cursor of the first page is empty, and so is next on the last.
func (s *Store) Measures(ctx context.Context, f MeasureFilter, cursor string, limit int) (page []incident.Measure, next string, err error) {
	var where conditions
	where.add(f.IDPrefix != "", `id BETWEEN ? AND ?`, f.IDPrefix, f.IDPrefix+"\U0010ffff")
	where.add(f.Incident != "", `incident = ?`, f.Incident)
	where.add(f.State != "", `state = ?`, f.State)
	where.add(f.Group != "", `EXISTS (SELECT 1 FROM json_each(host_groups) WHERE value = ?)`, f.Group)
	if err := where.before("created", cursor); err != nil {
		return nil, "", err
	}
	limit = max(limit, 1)
	page, err = collect(ctx, s, "list measures", scanMeasure,
		`SELECT measure FROM measures`+where.String()+`ORDER BY created DESC, id DESC LIMIT ?`, append(where.args, limit+1)...)
	if len(page) > limit {
		page = page[:limit]
		next = fmt.Sprintf("%d_%s", page[limit-1].Created.UnixMicro(), page[limit-1].ID)
	}
	return page, next, err
}

// Dismissals returns the ids that operators' lifting of an incident's measures has named.
func (s *Store) Dismissals(ctx context.Context, incidentID string) (ids []string, err error) {
	const latest = 500
	lifted, _, err := s.Measures(ctx, MeasureFilter{Incident: incidentID, State: incident.Lifted}, "", latest)
	for _, m := range lifted {
		if m.Dismissal != "" {
			ids = append(ids, m.Dismissal)
		}
	}
	return ids, err
}

func scanMeasure(r row, m *incident.Measure) error { return r.Scan(jsonColumn{m}) }

// LiftMeasures marks the open measures lifted, and returns them. It is for when no defender runs.
func (s *Store) LiftMeasures(ctx context.Context, reason string) ([]incident.Measure, error) {
	measures, err := s.OpenMeasures(ctx)
	if err != nil {
		return nil, err
	}
	for i := range measures {
		m := &measures[i]
		m.State, m.Reason, m.Changed = incident.Lifted, reason, s.now().UTC()
	}
	return measures, s.SaveMeasures(ctx, measures)
}

// SetHalted stores whether an operator has halted the defence.
func (s *Store) SetHalted(ctx context.Context, halted bool) error {
	return s.write(ctx, "store whether the defence is halted", func(tx *sql.Tx) (err error) {
		if halted {
			_, err = tx.ExecContext(ctx, `INSERT OR IGNORE INTO halt VALUES (1, ?)`, s.now().UnixMicro())
		} else {
			_, err = tx.ExecContext(ctx, `DELETE FROM halt`)
		}
		return err
	})
}

// Halted reports whether an operator has halted the defence.
func (s *Store) Halted(ctx context.Context) (halted bool, err error) {
	err = s.readers.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM halt)`).Scan(&halted)
	return halted, failed("read whether the defence is halted", err)
}
