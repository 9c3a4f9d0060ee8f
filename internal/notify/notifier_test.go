package notify

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/incident"
)

const start, change, end = incident.Start, incident.Change, incident.End

func TestStoredAlertsOutliveAnOutageAndARestart(t *testing.T) {
	var up atomic.Bool
	h := newHook(t, func(r *http.Request, _ []message) int {
		if !up.Load() || r.Header.Get("X-Key") != "k" {
			return http.StatusServiceUnavailable
		}
		return http.StatusOK
	})
	r := Receiver{Name: "a", Webhook: h.URL, Headers: map[string]string{"x-key": "k"}}
	q := new(outbox)
	q.add(alert("a", 1, start, 1), alert("a", 1, change, 2), alert("a", 1, change, 3))
	n := quick(t, q)
	stop := run(t, n, r)
	eventually(t, "it has retried", func() bool { return n.Stats()[0].Failed > 4 })
	if s := n.Stats()[0]; s.Queued != 2 || !strings.Contains(s.Problem, "503") {
		t.Errorf("during the outage: %+v", s)
	}
	stop()

	up.Store(true)
	n = quick(t, q)
	n.SetReceivers([]Receiver{r})
	n.Send(alert("a", 1, end, 4)) // before the stored start is loaded
	run(t, n)
	if s := drained(t, n); s.Problem != "" || s.Dropped != 0 {
		t.Errorf("after the outage: %+v", s)
	}
	equal(t, h.heard(), "i1 start 1", "i1 end 4")
	eventually(t, "the outbox is empty", func() bool { return len(q.all()) == 0 })
}

func TestNothingRepeatsWithTheDiskFull(t *testing.T) {
	h := newHook(t, nil)
	q := &outbox{full: true}
	q.add(alert("a", 1, start, 1), alert("a", 1, change, 2))
	n := quick(t, q)
	run(t, n, Receiver{Name: "a", Webhook: h.URL})
	drained(t, n)
	n.Send(alert("a", 1, start, 1), alert("a", 1, end, 3), alert("a", 1, end, 3))
	reads := len(q.reads.all())
	eventually(t, "the outbox was read again", func() bool { return len(q.reads.all()) > reads+3 })
	drained(t, n)
	equal(t, h.heard(), "i1 start 1", "i1 change 2", "i1 end 3")
}

func TestBadReceiversStallNoOther(t *testing.T) {
	release := make(chan struct{})
	defer close(release)
	good := newHook(t, nil)
	n := quick(t, new(outbox))
	n.SetReceivers([]Receiver{{Name: "a", Webhook: good.URL}, {Name: "deaf", File: "x"}, {Name: "panics", File: "y"}})
	n.lanes["deaf"].channel.timeout = time.Millisecond
	n.lanes["deaf"].channel.send = func(context.Context, []incident.Event) error { <-release; return nil }
	n.lanes["panics"].channel.send = func(context.Context, []incident.Event) error { panic("oh") }
	run(t, n)
	for id := range 10 {
		n.Send(alert("deaf", id, start, 1), alert("panics", id, start, 1), alert("a", id, start, 1))
	}
	if s := drained(t, n); s.Delivered != 10 {
		t.Errorf("the good receiver: %+v", s)
	}
	eventually(t, "both problems show", func() bool {
		s := n.Stats()
		return strings.Contains(s[1].Problem, "still hang") && s[2].Problem == "panic: oh" && s[1].Queued+s[2].Queued == 20
	})
}

func TestAStormIsGroupedAndASpoilerSetApart(t *testing.T) {
	for _, status := range []int{http.StatusBadRequest, http.StatusInternalServerError} {
		h := newHook(t, func(_ *http.Request, messages []message) int {
			if slices.ContainsFunc(messages, func(m message) bool { return m.Incident.ID == "i0" || m.Incident.ID == "i77" }) {
				return status
			}
			return http.StatusOK
		})
		n := quick(t, new(outbox))
		n.SetReceivers([]Receiver{{Name: "a", Webhook: h.URL}})
		for id := range 300 {
			n.Send(alert("a", id, start, 1), alert("a", id, end, 2))
		}
		stop := run(t, n)
		eventually(t, "the rest are through", func() bool { return n.Stats()[0].Delivered == 596 })
		heard := h.heard()
		for id := 1; id < 300; id++ {
			first, last := slices.Index(heard, fmt.Sprint("i", id, " start 1")), slices.Index(heard, fmt.Sprint("i", id, " end 2"))
			if id != 77 && (first < 0 || last < first) {
				t.Fatalf("incident %d: start at %d, end at %d", id, first, last)
			}
		}
		if requests := len(h.requests.all()); len(heard) != 596 || requests > 200 {
			t.Errorf("%d alerts in %d requests", len(heard), requests)
		}
		if status == http.StatusBadRequest && drained(t, n).Dropped != 4 {
			t.Errorf("refused alerts were not dropped: %+v", n.Stats())
		}
		stop()
	}
}

func TestReloadKeepsTheQueuesOfReceiversThatStay(t *testing.T) {
	broken, mended := newHook(t, func(*http.Request, []message) int { return http.StatusUnauthorized }), newHook(t, nil)
	q := new(outbox)
	q.add(alert("a", 1, start, 1), alert("b", 1, start, 1), alert("unknown", 1, start, 1))
	n := quick(t, q)
	run(t, n, Receiver{Name: "a", Webhook: broken.URL}, Receiver{Name: "b", Webhook: broken.URL})
	eventually(t, "it has retried", func() bool { return n.Stats()[0].Failed > maxRefusals })
	n.SetReceivers([]Receiver{{Name: "a", Webhook: mended.URL}})
	eventually(t, "the outbox is empty", func() bool { return len(q.all()) == 0 })
	equal(t, mended.heard(), "i1 start 1")
}

func TestOldAlertsAreGivenUp(t *testing.T) {
	q := new(outbox)
	q.add(alert("a", 1, start, 1))
	n := quick(t, q)
	n.timing.giveUp = 50 * time.Millisecond
	run(t, n, Receiver{Name: "a", File: t.TempDir() + "/missing/alerts"})
	if s := drained(t, n); s.Dropped != 1 {
		t.Errorf("%+v", s)
	}
	eventually(t, "the outbox is empty", func() bool { return len(q.all()) == 0 })
}

func TestEndsAreDroppedLast(t *testing.T) {
	b := newBacklog(func(incident.AlertKey) {})
	const incidents = 10_000
	for id := range incidents {
		for revision, phase := range []incident.Phase{start, change, change, end} {
			b.add(alert("a", id, phase, uint64(revision+1)), time.Time{})
		}
	}
	counts := make(map[incident.Phase]int)
	for _, c := range b.order {
		for _, e := range c.entries {
			counts[e.Phase]++
		}
	}
	if b.size > maxBacklog || counts[end] != incidents || counts[change] != 0 || b.dropped == 0 || counts[start] == 0 {
		t.Errorf("%d bytes hold %v, and %d were dropped", b.size, counts, b.dropped)
	}
}
