package store

import (
	"io"
	"net/netip"
	"reflect"
	"testing"
	"time"

	"github.com/weir/weir/internal/incident"
)

var (
	epoch  = time.Date(2021, 6, 5, 0, 0, 0, 0, time.UTC)
	prefix = netip.MustParsePrefix
)

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// must panics on an error, which fails the test with the line that had it.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T any](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if !reflect.DeepEqual(got, want) {
		tb.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func openIn(tb testing.TB, dir string) *Store {
	s := must(Open(dir))
	tb.Cleanup(func() { check(tb, s.Close()) })
	return s
}

// event is the start of an attack, some minutes after the epoch.
func event(id string, minutes int, changes ...func(*incident.Incident)) incident.Event {
	start := epoch.Add(time.Duration(minutes) * time.Minute)
	e := incident.Event{Phase: incident.Start, Time: start, Revision: 1, Receivers: []string{"mail", "script"}, Incident: incident.Incident{
		ID: id, Severity: incident.Attack, State: incident.Active, Target: prefix("192.0.2.10/32"), Vectors: []string{"syn-flood"},
		Start: start, End: start.Add(time.Minute), Packets: 1000, Bytes: 60_000, PeakPPS: 100, PeakBPS: 48_000,
	}}
	for _, change := range changes {
		change(&e.Incident)
	}
	return e
}

func ended(inc *incident.Incident) { inc.State = incident.Ended }

func record(tb testing.TB, s *Store, events ...incident.Event) {
	for _, e := range events {
		must(s.Record(tb.Context(), e, true))
	}
}

func ids(tb testing.TB, s *Store, f Filter) string {
	tb.Helper()
	var all string
	for cursor := ""; ; {
		page, next, err := s.Incidents(tb.Context(), f, cursor, 2)
		check(tb, err)
		for _, inc := range page {
			all += inc.ID
		}
		if cursor = next; next == "" {
			return all
		}
	}
}

func capture(tb testing.TB, s *Store, id string) (string, error) {
	r, size, err := s.Capture(tb.Context(), id)
	if err != nil {
		return "", err
	}
	data := must(io.ReadAll(r))
	equal(tb, "size of the capture", int(size), len(data))
	return string(data), nil
}

func rowsIn(s *Store, table string) (n int) {
	must(0, s.readers.QueryRow(`SELECT count(*) FROM `+table).Scan(&n))
	return n
}
