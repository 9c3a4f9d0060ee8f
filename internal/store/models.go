package store

import (
	"context"
	"database/sql"
	"errors"
	"time"
)

const maxModels = 20

// The states of a model.
const (
	ModelActive     = "active"
	ModelRetired    = "retired"
	ModelRejected   = "rejected"
	ModelRolledBack = "rolled-back"
)

// ErrShippedModel says that there is nothing to roll back.
var ErrShippedModel = errors.New("the shipped model is in use already")

// Model is one result of training. Version 0, with no Body, is the model that weir ships with.
type Model struct {
	Version int       `json:"version"`
	Created time.Time `json:"created,omitzero"`
	State   string    `json:"state"`
	Note    string    `json:"note"`
	Body    []byte    `json:"-"`
}

// AddModel stores a model: as the active one if it is promoted, or else as rejected.
func (s *Store) AddModel(ctx context.Context, body []byte, promoted bool, note string) (Model, error) {
	m := Model{Created: s.now().UTC().Truncate(time.Microsecond), State: ModelRejected, Note: note, Body: body}
	err := s.write(ctx, "store a model", func(tx *sql.Tx) error {
		if promoted {
			m.State = ModelActive
			if _, err := tx.ExecContext(ctx, `UPDATE models SET state = ? WHERE state = ?`, ModelRetired, ModelActive); err != nil {
				return err
			}
		}
		err := tx.QueryRowContext(ctx, `INSERT INTO models (created, state, note, body) VALUES (?, ?, ?, ?) RETURNING version`,
			m.Created.UnixMicro(), m.State, note, blob(body)).Scan(&m.Version)
		if err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, `DELETE FROM models WHERE version <= ? AND state != ?`, m.Version-maxModels, ModelActive)
		return err
	})
	return m, err
}

const selectActiveModel = `SELECT version, created, state, note, body FROM models WHERE state = 'active'`

func scanActiveModel(r row) (m Model, err error) {
	err = r.Scan(&m.Version, timeColumn{&m.Created}, &m.State, &m.Note, &m.Body)
	if errors.Is(err, sql.ErrNoRows) {
		return Model{State: ModelActive, Note: "shipped with weir"}, nil
	}
	return m, err
}

// ActiveModel returns the model in use.
func (s *Store) ActiveModel(ctx context.Context) (Model, error) {
	m, err := scanActiveModel(s.readers.QueryRowContext(ctx, selectActiveModel))
	return m, failed("read the active model", err)
}

// Models lists the stored models, newest first and without their bodies.
func (s *Store) Models(ctx context.Context) ([]Model, error) {
	return collect(ctx, s, "list models",
		func(r row, m *Model) error { return r.Scan(&m.Version, timeColumn{&m.Created}, &m.State, &m.Note) },
		`SELECT version, created, state, note FROM models ORDER BY version DESC`)
}

// RollBack gives up the active model, and returns the one that takes its place: the newest
// retired one, or else the shipped one.
func (s *Store) RollBack(ctx context.Context) (m Model, err error) {
	err = s.write(ctx, "roll the model back", func(tx *sql.Tx) error {
		if n, err := changed(ctx, tx, `UPDATE models SET state = ? WHERE state = ?`, ModelRolledBack, ModelActive); err != nil {
			return err
		} else if n == 0 {
			return ErrShippedModel
		}
		_, err := tx.ExecContext(ctx, `UPDATE models SET state = ? WHERE version = (SELECT max(version) FROM models WHERE state = ?)`, ModelActive, ModelRetired)
		if err == nil {
			m, err = scanActiveModel(tx.QueryRowContext(ctx, selectActiveModel))
		}
		return err
	})
	return m, err
}
