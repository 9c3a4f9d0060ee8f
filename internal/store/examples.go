package store

import (
	"context"
	"database/sql"

	"github.com/weir/weir/internal/incident"
)

const maxQuietExamples = 200

// Examples are training examples from an incident or, with no Incident and Verdict, from a quiet period.
type Examples struct {
	Incident string
	Verdict  incident.Verdict
	Blob     []byte
}

// SaveExamples adds to an incident's examples. The empty id stands for a quiet period.
func (s *Store) SaveExamples(ctx context.Context, incidentID string, examples []byte) error {
	return s.write(ctx, "store examples", func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO examples (incident, verdict, stored, body)
			VALUES (?1, coalesce((SELECT verdict FROM incidents WHERE id = ?1), ''), ?2, ?3)`, incidentID, s.now().UnixMicro(), blob(examples))
		if err != nil || incidentID != "" {
			return err
		}
		_, err = tx.ExecContext(ctx, `DELETE FROM examples WHERE seq IN
			(SELECT seq FROM examples WHERE incident = '' ORDER BY seq DESC LIMIT -1 OFFSET ?)`, maxQuietExamples)
		return err
	})
}

// LabelledExamples returns up to limit rows from incidents with a verdict, and after them up to
// limit from quiet periods, each newest first. Neither kind can crowd the other out.
func (s *Store) LabelledExamples(ctx context.Context, limit int) ([]Examples, error) {
	var all []Examples
	for _, kind := range []string{`verdict > ''`, `incident = ''`} {
		some, err := collect(ctx, s, "read examples",
			func(r row, e *Examples) error { return r.Scan(&e.Incident, &e.Verdict, &e.Blob) },
			`SELECT incident, verdict, body FROM examples WHERE seq IN
				(SELECT seq FROM examples WHERE `+kind+` ORDER BY +seq DESC LIMIT ?) ORDER BY seq DESC`, max(limit, 0))
		if err != nil {
			return nil, err
		}
		all = append(all, some...)
	}
	return all, nil
}
