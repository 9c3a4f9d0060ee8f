package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/internal/agent/roster"
	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/store"
)

const admin = "the-admin-token"

var epoch = time.Date(2021, 6, 5, 0, 0, 0, 0, time.UTC)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in %s", part, text)
		}
	}
}

// rig is a daemon in memory, with the real store and API.
type rig struct {
	*store.Store
	t      *testing.T
	server *httptest.Server

	mu        sync.Mutex
	status    roster.Status
	failure   error
	judged    []string
	asked     defend.Request
	answer    defend.Answer
	listeners []chan incident.Event
}

func newRig(t *testing.T) *rig {
	r := &rig{Store: must(store.Open(t.TempDir())), t: t}
	r.status = roster.Status{
		Records: 42, Interfaces: []roster.Interface{{Name: "eth0", Up: true, Dropped: 7}},
		Agents: []roster.Report{{Role: "monitor", Healthy: true, Running: true, Counters: map[string]uint64{"suspects": 3}}, {Role: "archivist", Healthy: true, Running: true}},
	}
	r.server = httptest.NewUnstartedServer(New(r.Store, r, admin))
	r.server.EnableHTTP2 = true
	r.server.StartTLS()
	t.Cleanup(func() {
		r.server.Close()
		must(0, r.Close())
	})
	return r
}

func (r *rig) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *rig) Status(context.Context) (status roster.Status, err error) {
	r.locked(func() { status, err = r.status, r.failure })
	return status, err
}

func (r *rig) Events(context.Context) <-chan incident.Event {
	events := make(chan incident.Event, 16)
	r.locked(func() { r.listeners = append(r.listeners, events) })
	return events
}

func (r *rig) Judged(_ context.Context, id string) {
	r.locked(func() { r.judged = append(r.judged, id) })
}

func (r *rig) Reload(ctx context.Context) error {
	_, err := r.Status(ctx)
	return err
}

func (*rig) Groups() []string { return []string{"web", "mail"} }

func (*rig) TestAlert(_ context.Context, receiver string) error {
	if receiver != "ops" {
		return errors.New("no such receiver")
	}
	return nil
}

// raise stores and announces an attack, some minutes after the epoch.
func (r *rig) raise(id string, minutes int, groups ...string) incident.Event {
	start := epoch.Add(time.Duration(minutes) * time.Minute)
	e := incident.Event{Phase: incident.Start, Revision: 1, Receivers: []string{"ops"}, Incident: incident.Incident{
		ID: id, State: incident.Active, Severity: incident.Attack, Target: netip.MustParsePrefix("192.0.2.10/32"),
		Vectors: []string{"syn-flood"}, Start: start, End: start, Groups: groups,
	}}
	must(r.Record(r.t.Context(), e, false))
	r.locked(func() {
		for _, events := range r.listeners {
			events <- e
		}
	})
	return e
}

// open makes a request such as "GET /incidents". A path that begins with // is not under /api/v1.
func (r *rig) open(token, call, body string) (int, io.Reader) {
	method, path, _ := strings.Cut(call, " ")
	path, outside := strings.CutPrefix(path, "//")
	if path = "/" + strings.TrimPrefix(path, "/"); !outside {
		path = base + path
	}
	request := must(http.NewRequestWithContext(r.t.Context(), method, r.server.URL+path, strings.NewReader(body)))
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := r.server.Client().Do(request)
	must(0, err)
	r.t.Cleanup(func() { response.Body.Close() })
	return response.StatusCode, response.Body
}

// expect makes a request that must have a status, and returns the body.
func (r *rig) expect(want int, token, call, body string) string {
	r.t.Helper()
	status, answer := r.open(token, call, body)
	text := string(must(io.ReadAll(answer)))
	if status != want {
		r.t.Errorf("%s: got %d, want %d: %s", call, status, want, text)
	}
	return text
}

func (r *rig) get(token, path string) string {
	r.t.Helper()
	return r.expect(http.StatusOK, token, "GET "+path, "")
}

func (r *rig) token(name string, role store.Role, group string) string {
	return decode[NewToken](r.expect(http.StatusOK, admin, "POST /tokens", string(must(json.Marshal(TokenRequest{name, role, group}))))).Secret
}

func decode[T any](text string) (value T) {
	must(0, json.Unmarshal([]byte(text), &value))
	return value
}
