package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
)

// A change of schema is a new file with the next number. A released file is never edited.
//
//go:embed migrations/*.sql
var migrations embed.FS

const (
	schemaVersion = 2
	applicationID = 0x77656972 // "weir"
)

var errForeign = errors.New("it is not a database of weir's")

// version returns the schema that db has: 0 if it is empty.
func version(ctx context.Context, db *sql.DB) (int, error) {
	var schema, application, tables int
	err := db.QueryRowContext(ctx, `SELECT user_version, application_id, (SELECT count(*) FROM sqlite_schema)
		FROM pragma_user_version, pragma_application_id`).Scan(&schema, &application, &tables)
	switch {
	case err != nil:
		return 0, err
	case application != applicationID && (tables > 0 || schema != 0):
		return 0, errForeign
	case schema > schemaVersion:
		return 0, fmt.Errorf("a newer weir wrote it (schema %d, and this one knows up to %d): upgrade weir, or restore an older backup", schema, schemaVersion)
	}
	return schema, nil
}

func (s *Store) migrate(ctx context.Context) error {
	current, err := version(ctx, s.writer)
	for next := current + 1; err == nil && next <= schemaVersion; next++ {
		err = s.write(ctx, fmt.Sprint("migrate to schema ", next), func(tx *sql.Tx) error {
			script, err := migrations.ReadFile(fmt.Sprintf("migrations/%03d.sql", next))
			if err != nil {
				return err
			}
			_, err = tx.ExecContext(ctx, fmt.Sprintf("%s\nPRAGMA application_id = %d; PRAGMA user_version = %d", script, applicationID, next))
			return err
		})
	}
	return err
}
