package notify

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir/weir/internal/incident"
)

// An alert is given up when it has been refused this often.
const maxRefusals = 3

// lane decides what goes to one receiver next.
type lane struct {
	backlog
	channel *channel
	busy    int

	singles    *rate.Limiter // nil if storms are not grouped
	nextDigest time.Time
	// digestSize halves when a digest fails, which sets apart an alert that spoils the others.
	digestSize     int
	digestFailures int

	delivered, failed, droppedLogged uint64
	problem                          string
}

// use starts afresh with new settings, which may be the cure for the old ones' failures.
func (l *lane) use(c *channel) {
	l.channel, l.problem, l.singles = c, "", nil
	l.nextDigest, l.digestSize, l.digestFailures = time.Time{}, c.storm.most, 0
	if c.storm.singles > 0 {
		l.singles = rate.NewLimiter(rate.Every(c.storm.every), c.storm.singles)
	}
	for _, waiting := range l.order {
		for _, e := range waiting.entries {
			e.failures, e.refusals, e.retry = 0, 0, time.Time{}
		}
	}
}

// next returns the alerts of the next attempt or, if there are none, when there may be.
func (l *lane) next(now time.Time) (batch []*entry, digest bool, later time.Time) {
	var ready []*chain
	for _, c := range l.order {
		switch first := c.entries[0]; {
		case c.sending():
		case first.retry.After(now):
			later = sooner(later, first.retry)
		case first.failures == 0 && (l.singles == nil || len(ready) == 0 && l.singles.AllowN(now, 1)):
			return []*entry{first}, false, later
		default:
			ready = append(ready, c)
		}
	}
	if len(ready) == 0 {
		return nil, false, later
	}
	slices.SortStableFunc(ready, func(a, b *chain) int { return cmp.Compare(a.entries[0].failures, b.entries[0].failures) })
	switch first := ready[0].entries[0]; {
	case l.singles == nil || first.failures == 0 && l.singles.AllowN(now, 1):
		return []*entry{first}, false, later
	case l.nextDigest.After(now):
		return nil, false, sooner(later, l.nextDigest)
	}
	for _, c := range ready {
		batch = append(batch, c.entries[:min(len(c.entries), l.digestSize-len(batch))]...)
	}
	return batch, true, later
}

func sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// dispatch starts every attempt that is due, and sets the timer for the next. The caller holds the mutex.
func (n *Notifier) dispatch() {
	if n.timer != nil {
		n.timer.Stop()
	}
	if n.running == nil {
		return
	}
	now := time.Now()
	var wake time.Time
	for _, l := range n.lanes {
		for l.busy < l.channel.parallel {
			batch, digest, later := l.next(now)
			if batch == nil {
				wake = sooner(wake, later)
				break
			}
			if digest {
				l.nextDigest = now.Add(l.channel.storm.every)
				l.singles.AllowN(now, 1) // while a storm lasts, digests use up the allowance
			}
			n.start(n.running, l, batch, digest)
		}
	}
	if !wake.IsZero() {
		n.timer = time.AfterFunc(wake.Sub(now), func() { n.Send() })
	}
}

func (n *Notifier) start(ctx context.Context, l *lane, batch []*entry, digest bool) {
	events := make([]incident.Event, len(batch))
	for i, e := range batch {
		e.sending, events[i] = true, e.Event
	}
	l.busy++
	c := l.channel
	n.attempts.Go(func() {
		err := c.attempt(ctx, events)
		n.mu.Lock()
		defer n.mu.Unlock()
		l.busy--
		for _, e := range batch {
			e.sending = false
		}
		switch {
		case err == nil:
			n.succeeded(l, batch, digest)
		case ctx.Err() == nil && c == l.channel:
			n.failed(l, batch, digest, err)
		}
		n.dispatch()
	})
}

func (n *Notifier) succeeded(l *lane, batch []*entry, digest bool) {
	if l.problem != "" {
		n.log.Info("alerts get through again", "receiver", l.channel.Name)
	}
	if !digest && l.digestFailures > 0 {
		l.nextDigest = time.Time{}
	}
	l.problem, l.digestSize, l.digestFailures = "", l.channel.storm.most, 0
	l.delivered += uint64(len(batch))
	for _, e := range batch {
		l.finish(e)
	}
}

func (n *Notifier) failed(l *lane, batch []*entry, digest bool, err error) {
	now := time.Now()
	l.failed++
	l.problem = l.channel.redact(err).Error()
	l.channel.warning.Do(func() { n.log.Warn("cannot deliver an alert", "receiver", l.channel.Name, "error", l.problem) })
	if digest {
		l.digestFailures++
		l.nextDigest, l.digestSize = now.Add(n.timing.backoff(l.digestFailures)), max(len(batch)/2, 1)
	}
	for _, e := range batch {
		e.failures++
		e.retry = now.Add(n.timing.backoff(e.failures))
	}
	if e := batch[0]; len(batch) == 1 && errors.As(err, new(refusal)) {
		if e.refusals++; e.refusals >= maxRefusals {
			l.dropped++
			l.finish(e)
		}
	}
}

func (t timing) backoff(failures int) time.Duration {
	return min(t.firstRetry<<min(failures-1, 16), t.lastRetry)
}
