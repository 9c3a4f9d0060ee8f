package notify

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/internal/incident"
)

// list collects values from several goroutines.
type list[T any] struct {
	mu     sync.Mutex
	values []T
}

func (l *list[T]) add(values ...T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.values = append(l.values, values...)
}

func (l *list[T]) all() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.values)
}

type outbox struct {
	list[incident.Alert]
	full  bool
	reads list[bool]
}

func (o *outbox) Pending(context.Context) ([]incident.Alert, error) {
	o.reads.add(true)
	return o.all(), nil
}

func (o *outbox) Delivered(_ context.Context, keys []incident.AlertKey) error {
	if o.full {
		return errors.New("disk full")
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.values = slices.DeleteFunc(o.values, func(a incident.Alert) bool { return slices.Contains(keys, a.Key()) })
	return nil
}

// quick returns a notifier that waits milliseconds where the real one waits seconds.
func quick(t *testing.T, q Queue) *Notifier {
	n := New(q, slog.New(slog.NewTextHandler(t.Output(), nil)))
	n.timing.firstRetry, n.timing.lastRetry = 5*time.Millisecond, 40*time.Millisecond
	n.timing.reload, n.timing.grace = 20*time.Millisecond, 10*time.Millisecond
	n.timing.digest, n.timing.webhookDigest = 200*time.Millisecond, 50*time.Millisecond
	return n
}

func run(t *testing.T, n *Notifier, receivers ...Receiver) (stop func()) {
	t.Helper()
	for _, r := range receivers {
		check(t, r.Validate())
	}
	if len(receivers) > 0 {
		n.SetReceivers(receivers)
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- n.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		check(t, <-done)
	})
	t.Cleanup(stop)
	return stop
}

func alert(receiver string, id int, phase incident.Phase, revision uint64) incident.Alert {
	start := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	return incident.Alert{Receiver: receiver, Event: incident.Event{Phase: phase, Time: start, Revision: revision, Incident: incident.Incident{
		ID: fmt.Sprint("i", id), Kind: incident.Flood, Severity: incident.Attack, Direction: incident.Inbound,
		Target:  netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 0, byte(id >> 8), byte(id)}), 32),
		Vectors: []string{"syn-flood"}, Protocol: "tcp", Ports: []uint16{443}, Start: start, End: start.Add(90 * time.Second),
		Counted: "packets", PeakPPS: 54000, PeakBPS: 27e6, Sources: 7055,
		Evidence: []incident.Evidence{{Detector: "shape", Weight: 3, Text: "7,055 hosts never finished a handshake"}},
		Rules:    []incident.Rule{{Description: "drop TCP SYNs to port 443", AttackShare: 0.97}},
	}}}
}

// hook is a webhook's server. It records the requests that it accepts.
type hook struct {
	*httptest.Server
	requests list[[]message]
}

func newHook(t *testing.T, status func(*http.Request, []message) int) *hook {
	h := new(hook)
	h.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var m message
		if err := json.NewDecoder(r.Body).Decode(&m); err != nil {
			return // the client gave up
		}
		messages := append([]message{m}, m.More...)
		code := http.StatusOK
		if status != nil {
			code = status(r, messages)
		}
		if code == http.StatusOK {
			h.requests.add(messages)
		}
		w.WriteHeader(code)
	}))
	t.Cleanup(h.Close)
	return h
}

func (h *hook) heard() (words []string) {
	for _, m := range slices.Concat(h.requests.all()...) {
		words = append(words, fmt.Sprint(m.Incident.ID, " ", m.Phase, " ", m.Revision))
	}
	return words
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(15 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func drained(t *testing.T, n *Notifier) Stats {
	t.Helper()
	eventually(t, "the queue is empty", func() bool { s := n.Stats()[0]; return s.Queued == 0 && s.Delivered+s.Dropped > 0 })
	return n.Stats()[0]
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
