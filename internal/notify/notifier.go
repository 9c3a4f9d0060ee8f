package notify

// One mutex guards every lane. No I/O happens under it: each attempt has a goroutine of its own,
// and only Run's goroutine talks to the Queue.

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir/weir/internal/incident"
)

// Queue is the stored outbox.
type Queue interface {
	// Pending returns the alerts that are still to be delivered, oldest first.
	Pending(ctx context.Context) ([]incident.Alert, error)
	// Delivered removes alerts, also those that were replaced or given up.
	Delivered(ctx context.Context, keys []incident.AlertKey) error
}

// Stats is how a receiver is doing. Failed counts attempts, and the others count alerts.
type Stats struct {
	Receiver  string `json:"receiver"`
	Queued    int    `json:"queued"`
	Delivered uint64 `json:"delivered"`
	Failed    uint64 `json:"failed"`
	Dropped   uint64 `json:"dropped"`
	// Problem is empty when the last attempt worked.
	Problem string `json:"problem,omitempty"`
}

// timing holds the waits, which tests shorten.
type timing struct {
	firstRetry, lastRetry, giveUp time.Duration
	attempt, script               time.Duration
	reload                        time.Duration
	digest, webhookDigest         time.Duration
	// grace is how long attempts may go on once Run is told to stop.
	grace time.Duration
}

const (
	queueTimeout = 5 * time.Second
	// Keys beyond maxSettled, like those that the Queue fails to remove, come back with Pending and are settled again.
	maxSettled = 1 << 16
)

// Notifier delivers each alert at least once, and an incident's alerts in order.
type Notifier struct {
	queue    Queue
	log      *slog.Logger
	timing   timing
	wake     chan struct{} // there are settled keys
	attempts sync.WaitGroup

	queueWarning rate.Sometimes

	mu      sync.Mutex
	lanes   map[string]*lane
	settled []incident.AlertKey
	running context.Context // nil outside Run
	timer   *time.Timer
}

// New returns a notifier with no receivers.
func New(q Queue, log *slog.Logger) *Notifier {
	return &Notifier{queue: q, log: log, wake: make(chan struct{}, 1), queueWarning: rate.Sometimes{Interval: time.Minute}, timing: timing{
		firstRetry: time.Second, lastRetry: time.Minute, giveUp: 24 * time.Hour,
		attempt: 15 * time.Second, script: 30 * time.Second, reload: 30 * time.Second,
		digest: time.Minute, webhookDigest: time.Second, grace: 2 * time.Second,
	}}
}

// SetReceivers replaces the receivers. One that keeps its name keeps its queue.
func (n *Notifier) SetReceivers(receivers []Receiver) {
	n.mu.Lock()
	defer n.mu.Unlock()
	old := n.lanes
	n.lanes = make(map[string]*lane, len(receivers))
	for _, r := range receivers {
		l := old[r.Name]
		delete(old, r.Name)
		if l == nil {
			l = &lane{backlog: newBacklog(n.settle)}
		}
		if l.channel == nil || !l.channel.equal(r) {
			l.use(newChannel(r, n.timing))
		}
		n.lanes[r.Name] = l
	}
	for name, l := range old {
		if l.queued > 0 {
			n.log.Warn("dropped the alerts of a receiver that is gone", "receiver", name, "alerts", l.queued)
			l.dropIf(func(*entry) bool { return true })
		}
	}
	n.dispatch()
}

// Send queues alerts and starts to deliver them. It never blocks, and ignores those it knows.
func (n *Notifier) Send(alerts ...incident.Alert) {
	n.mu.Lock()
	defer n.mu.Unlock()
	now := time.Now()
	orphans := make(map[string]int)
	for _, a := range alerts {
		if l := n.lanes[a.Receiver]; l != nil {
			l.add(a, now)
		} else {
			orphans[a.Receiver]++
			n.settle(a.Key())
		}
	}
	for name, count := range orphans {
		n.log.Warn("dropped the alerts of a receiver that is gone", "receiver", name, "alerts", count)
	}
	n.dispatch()
}

// Run delivers until ctx ends. What is not delivered by then stays queued for the next Run.
func (n *Notifier) Run(ctx context.Context) error {
	n.load(ctx)
	lasting := context.WithoutCancel(ctx)
	running, abort := context.WithCancel(lasting)
	defer abort()
	n.locked(func() { n.running = running })
	defer func() {
		n.locked(func() { n.running = nil })
		defer time.AfterFunc(n.timing.grace, abort).Stop()
		n.attempts.Wait()
		n.acknowledge(lasting)
	}()

	reload := time.NewTicker(n.timing.reload)
	defer reload.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-n.wake:
			n.acknowledge(lasting)
		case <-reload.C:
			n.load(ctx)
			n.expire()
		}
	}
}

// Test sends a message that is marked as a test, past the queue.
func (n *Notifier) Test(ctx context.Context, receiver string) error {
	n.mu.Lock()
	var c *channel
	if l := n.lanes[receiver]; l != nil {
		c = l.channel
	}
	n.mu.Unlock()
	if c == nil {
		return fmt.Errorf("no receiver is named %q", receiver)
	}
	if err := c.attempt(ctx, []incident.Event{testEvent(time.Now())}); err != nil {
		return fmt.Errorf("receiver %q: %w", receiver, c.redact(err))
	}
	return nil
}

// Stats returns the state of each receiver, by name.
func (n *Notifier) Stats() []Stats {
	n.mu.Lock()
	defer n.mu.Unlock()
	stats := make([]Stats, 0, len(n.lanes))
	for name, l := range n.lanes {
		stats = append(stats, Stats{name, l.queued, l.delivered, l.failed, l.dropped, l.problem})
	}
	slices.SortFunc(stats, func(a, b Stats) int { return cmp.Compare(a.Receiver, b.Receiver) })
	return stats
}

// locked makes a change under the mutex, and dispatches.
func (n *Notifier) locked(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
	n.dispatch()
}

func (n *Notifier) load(ctx context.Context) {
	limited, cancel := context.WithTimeout(ctx, queueTimeout)
	defer cancel()
	alerts, err := n.queue.Pending(limited)
	if err != nil && ctx.Err() == nil {
		n.log.Warn("cannot read the stored alerts", "error", err)
	}
	n.Send(alerts...)
}

// expire gives up old alerts, and logs what has been dropped since it last ran.
func (n *Notifier) expire() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for name, l := range n.lanes {
		l.dropIf(func(e *entry) bool { return !e.sending && time.Since(e.since) > n.timing.giveUp })
		if l.dropped > l.droppedLogged {
			n.log.Error("dropped alerts that were refused, too old or too many", "receiver", name, "alerts", l.dropped-l.droppedLogged)
			l.droppedLogged = l.dropped
		}
	}
	n.dispatch()
}

// settle marks an alert for removal from the Queue. The caller holds the mutex.
func (n *Notifier) settle(key incident.AlertKey) {
	if len(n.settled) < maxSettled {
		n.settled = append(n.settled, key)
	}
	select {
	case n.wake <- struct{}{}:
	default:
	}
}

func (n *Notifier) acknowledge(ctx context.Context) {
	n.mu.Lock()
	keys := n.settled
	n.settled = nil
	n.mu.Unlock()
	if len(keys) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, queueTimeout)
	defer cancel()
	if err := n.queue.Delivered(ctx, keys); err != nil {
		n.queueWarning.Do(func() { n.log.Warn("cannot record deliveries, so a restart would repeat them", "error", err) })
	}
}
