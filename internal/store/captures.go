package store

import (
	"context"
	"database/sql"
	"errors"
	"io"
)

// AppendCapture adds a chunk to an incident's evidence capture. The incident need not be stored yet.
func (s *Store) AppendCapture(ctx context.Context, incidentID string, pcapng []byte) error {
	_, err := s.writer.ExecContext(ctx, `INSERT INTO captures (incident, stored, chunk) VALUES (?, ?, ?)`, incidentID, s.now().UnixMicro(), blob(pcapng))
	return failed("store the capture of "+incidentID, err)
}

// Capture returns an incident's evidence capture as it is now, and its size, or ErrNotFound. The
// reader holds one chunk at a time and no lock, and fails if the capture is pruned meanwhile.
func (s *Store) Capture(ctx context.Context, incidentID string) (io.Reader, int64, error) {
	var size, last sql.NullInt64
	err := s.readers.QueryRowContext(ctx, `SELECT sum(length(chunk)), max(seq) FROM captures WHERE incident = ?`, incidentID).Scan(&size, &last)
	if err == nil && size.Int64 == 0 {
		err = ErrNotFound
	}
	if err != nil {
		return nil, 0, failed("read the capture of "+incidentID, err)
	}
	return &captureReader{ctx: ctx, db: s.readers, incident: incidentID, last: last.Int64}, size.Int64, nil
}

type captureReader struct {
	ctx       context.Context
	db        *sql.DB
	incident  string
	seq, last int64
	chunk     []byte
}

func (r *captureReader) Read(p []byte) (int, error) {
	for len(r.chunk) == 0 {
		if r.seq >= r.last {
			return 0, io.EOF
		}
		err := r.db.QueryRowContext(r.ctx, `SELECT seq, chunk FROM captures WHERE incident = ? AND seq > ? ORDER BY seq LIMIT 1`,
			r.incident, r.seq).Scan(&r.seq, &r.chunk)
		if errors.Is(err, sql.ErrNoRows) {
			return 0, io.ErrUnexpectedEOF
		} else if err != nil {
			return 0, err
		}
	}
	n := copy(p, r.chunk)
	r.chunk = r.chunk[n:]
	return n, nil
}
