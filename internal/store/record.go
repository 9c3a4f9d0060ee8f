package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"net/netip"

	"github.com/weir/weir/internal/incident"
)

// Record stores an event as its incident's latest, and with queueAlerts puts its alerts in the
// outbox: both or neither. An event no newer than the stored one is not fresh, and changes nothing.
func (s *Store) Record(ctx context.Context, e incident.Event, queueAlerts bool) (fresh bool, err error) {
	inc, now := &e.Incident, s.now().UnixMicro()
	what := "record incident " + inc.ID
	texts, err := encode(e, orEmpty(inc.Groups), orEmpty(inc.Vectors), shares(inc))
	if err != nil {
		return false, failed(what, err)
	}
	event, groups, vectors, sources := texts[0], texts[1], texts[2], texts[3]
	first, last := span(inc.Target)
	target, _ := inc.Target.MarshalText() // it cannot fail

	err = s.write(ctx, what, func(tx *sql.Tx) error {
		const columns = `revision, stored, started, ended, state, severity, target, target_first, target_last,
			packets, bytes, peak_pps, peak_bps, host_groups, vectors, sources`
		const values = `?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17`
		var seq int64
		err := tx.QueryRowContext(ctx, `INSERT INTO incidents (id, `+columns+`) VALUES (?1, `+values+`)
			ON CONFLICT (id) DO UPDATE SET (`+columns+`) = (`+values+`) WHERE revision < ?2 RETURNING seq`,
			inc.ID, integer(e.Revision), now, inc.Start.UnixMicro(), inc.End.UnixMicro(), inc.State, inc.Severity, string(target), first, last,
			integer(inc.Packets), integer(inc.Bytes), integer(inc.PeakPPS), integer(inc.PeakBPS), groups, vectors, sources).Scan(&seq)
		if errors.Is(err, sql.ErrNoRows) {
			return nil
		} else if err != nil {
			return err
		}
		fresh = true
		if _, err := tx.ExecContext(ctx, `REPLACE INTO events (seq, event) VALUES (?, ?)`, seq, event); err != nil || !queueAlerts {
			return err
		}
		return forEach(ctx, tx, `INSERT INTO outbox (receiver, incident, revision, stored, event) VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING`,
			e.Alerts(), func(a incident.Alert) []any { return []any{a.Receiver, inc.ID, integer(e.Revision), now, event} })
	})
	return fresh && err == nil, err
}

func encode(values ...any) ([]string, error) {
	texts := make([]string, len(values))
	for i, value := range values {
		text, err := json.Marshal(value)
		if err != nil {
			return nil, err
		}
		texts[i] = string(text)
	}
	return texts, nil
}

func orEmpty(list []string) []string { return append([]string{}, list...) }

// shares returns the sources that statistics count an incident under.
func shares(inc *incident.Incident) map[netip.Prefix]float64 {
	shares := map[netip.Prefix]float64{}
	for _, source := range inc.TopSources {
		shares[source.Prefix] = source.Share
	}
	if len(shares) == 0 && inc.Source.IsValid() {
		shares[inc.Source] = 1
	}
	return shares
}

// Active returns the latest event of each active incident, oldest first.
func (s *Store) Active(ctx context.Context) ([]incident.Event, error) {
	return collect(ctx, s, "read the active incidents", scanEvent, selectEvents+`WHERE state = 'active' ORDER BY started, id`)
}

const selectEvents = `SELECT event, verdict FROM incidents JOIN events USING (seq) `

func scanEvent(r row, e *incident.Event) error {
	return r.Scan(jsonColumn{e}, &e.Incident.Verdict)
}

// Judge stores an operator's verdict on an incident, with its entry in the audit trail.
func (s *Store) Judge(ctx context.Context, actor, id string, verdict incident.Verdict, note string) error {
	return s.write(ctx, "judge incident "+id, func(tx *sql.Tx) error {
		if n, err := changed(ctx, tx, `UPDATE incidents SET verdict = ? WHERE id = ?`, verdict, id); err != nil {
			return err
		} else if n == 0 {
			return ErrNotFound
		}
		if _, err := tx.ExecContext(ctx, `UPDATE examples SET verdict = ? WHERE incident = ?`, verdict, id); err != nil {
			return err
		}
		detail := string(verdict)
		if note != "" {
			detail += ": " + note
		}
		return s.audit(ctx, tx, actor, "verdict", id, detail)
	})
}
