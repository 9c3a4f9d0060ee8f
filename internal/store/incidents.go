package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/incident"
)

// Values that only a Filter has.
const (
	AnyState  incident.State   = "all"
	NoVerdict incident.Verdict = "none"
)

// Filter chooses incidents. A zero field chooses all, except State, which then leaves out the
// merged and the withdrawn.
type Filter struct {
	IDPrefix string
	State    incident.State
	Severity incident.Severity
	Verdict  incident.Verdict
	Group    string
	Vector   string
	// Target chooses the incidents whose target overlaps it.
	Target netip.Prefix
	// Since and Until choose the incidents that went on at some time from Since to before Until.
	Since, Until time.Time
}

// conditions is a WHERE clause in the making.
type conditions struct {
	terms []string
	args  []any
}

func (c *conditions) add(when bool, term string, args ...any) {
	if when {
		c.terms, c.args = append(c.terms, term), append(c.args, args...)
	}
}

func (c *conditions) String() string {
	return " WHERE " + strings.Join(append(c.terms, "TRUE"), " AND ") + " "
}

func (f Filter) conditions() *conditions {
	var c conditions
	switch f.State {
	case AnyState:
	case "":
		c.add(true, `state NOT IN ('merged', 'withdrawn')`)
	case incident.Active:
		c.add(true, `state = 'active'`) // spelt out to match the partial index
	default:
		c.add(true, `state = ?`, f.State)
	}
	first, last := span(f.Target)
	c.add(f.IDPrefix != "", `incidents.id BETWEEN ? AND ?`, f.IDPrefix, f.IDPrefix+"\U0010ffff")
	c.add(f.Severity != "", `severity = ?`, f.Severity)
	c.add(f.Verdict == NoVerdict, `verdict = ''`)
	c.add(f.Verdict != NoVerdict && f.Verdict != "", `verdict = ?`, f.Verdict)
	c.add(f.Target.IsValid(), `target_first <= ? AND target_last >= ?`, last, first)
	c.add(!f.Since.IsZero(), `ended >= ?`, f.Since.UnixMicro())
	c.add(!f.Until.IsZero(), `started < ?`, f.Until.UnixMicro())
	c.add(f.Group != "", `EXISTS (SELECT 1 FROM json_each(host_groups) WHERE value = ?)`, f.Group)
	c.add(f.Vector != "", `EXISTS (SELECT 1 FROM json_each(vectors) WHERE value = ?)`, f.Vector)
	return &c
}

// ErrCursor says that a cursor is not one that a page ended with.
var ErrCursor = errors.New("not a cursor from an earlier page")

// before chooses the rows that follow a cursor, in falling order of a time column and the id.
func (c *conditions) before(column, cursor string) error {
	at, id, ok := strings.Cut(cursor, "_")
	micros, err := strconv.ParseInt(at, 10, 64)
	if cursor != "" && (err != nil || !ok) {
		return fmt.Errorf("%q is %w", cursor, ErrCursor)
	}
	c.add(cursor != "", `(`+column+`, id) < (?, ?)`, micros, id)
	return nil
}

// Incidents returns a page of incidents, the latest start first. The cursor of the first page is
// empty, and so is next on the last.
func (s *Store) Incidents(ctx context.Context, f Filter, cursor string, limit int) (page []incident.Incident, next string, err error) {
	where := f.conditions()
	if err := where.before("started", cursor); err != nil {
		return nil, "", err
	}
	limit = max(limit, 1)
	page, err = collect(ctx, s, "list incidents", scanIncident,
		selectEvents+where.String()+`ORDER BY started DESC, id DESC LIMIT ?`, append(where.args, limit+1)...)
	if len(page) > limit {
		page = page[:limit]
		next = fmt.Sprintf("%d_%s", page[limit-1].Start.UnixMicro(), page[limit-1].ID)
	}
	return page, next, err
}

func scanIncident(r row, inc *incident.Incident) error {
	var e incident.Event
	err := scanEvent(r, &e)
	*inc = e.Incident
	return err
}

// Incident returns one incident, or ErrNotFound.
func (s *Store) Incident(ctx context.Context, id string) (inc incident.Incident, err error) {
	err = scanIncident(s.readers.QueryRowContext(ctx, selectEvents+`WHERE id = ?`, id), &inc)
	return inc, failed("read incident "+id, notFound(err))
}

// Verdict returns an incident's verdict, which may be empty, or ErrNotFound.
func (s *Store) Verdict(ctx context.Context, id string) (v incident.Verdict, err error) {
	err = s.readers.QueryRowContext(ctx, `SELECT verdict FROM incidents WHERE id = ?`, id).Scan(&v)
	return v, failed("read the verdict on "+id, notFound(err))
}

// CountActive returns the number of active incidents of a severity.
func (s *Store) CountActive(ctx context.Context, severity incident.Severity) (n int, err error) {
	err = s.readers.QueryRowContext(ctx, `SELECT count(*) FROM incidents WHERE state = 'active' AND severity = ?`, severity).Scan(&n)
	return n, failed("count the active incidents", err)
}

func notFound(err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return ErrNotFound
	}
	return err
}
