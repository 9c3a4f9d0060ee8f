package notify

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir/weir/internal/incident"
)

// maxUnfinished caps the goroutines and connections that a hanging receiver can hold. Files and
// most shoutrrr services cannot be interrupted, so an attempt that times out is left behind.
const maxUnfinished = 32

// refusal is a failure that more tries will hardly cure.
type refusal struct{ error }

// storm says how a receiver's alerts are grouped.
type storm struct {
	singles int           // alerts that go alone at first; one more is allowed with each interval
	every   time.Duration // the interval between digests
	most    int           // alerts in a digest
}

// channel is the way to one receiver.
type channel struct {
	Receiver
	// send gets several events only if storms are grouped.
	send       func(context.Context, []incident.Event) error
	timeout    time.Duration
	parallel   int
	storm      storm
	unfinished atomic.Int32
	warning    rate.Sometimes
}

func newChannel(r Receiver, t timing) *channel {
	c := &channel{Receiver: r, timeout: t.attempt, parallel: 1, warning: rate.Sometimes{Interval: time.Minute}}
	switch {
	case r.Webhook != "":
		c.send, c.parallel, c.storm = r.post, 4, storm{20, t.webhookDigest, 100}
	case r.URL != "":
		c.send, c.storm = (&service{url: r.URL}).send, storm{5, t.digest, 10_000}
	case r.Syslog != "":
		c.send = r.writeSyslog
	case r.File != "":
		c.send = r.appendLine
	default:
		c.send, c.parallel, c.timeout = r.runScript, 8, t.script
	}
	return c
}

// attempt sends once, and returns soon after the timeout whatever the sender does.
func (c *channel) attempt(ctx context.Context, events []incident.Event) error {
	if c.unfinished.Add(1) > maxUnfinished {
		c.unfinished.Add(-1)
		return fmt.Errorf("%d earlier attempts still hang", maxUnfinished)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, c.timeout, fmt.Errorf("timed out after %s", c.timeout))
	defer cancel()
	result := make(chan error, 1)
	go func() {
		var err error
		defer func() {
			c.unfinished.Add(-1)
			result <- err
		}()
		defer recoverAs(&err)
		err = c.send(ctx, events)
	}()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
	}
	// A sender that heeds ctx knows best what happened.
	select {
	case err := <-result:
		return err
	case <-time.After(min(c.timeout, time.Second)):
		return context.Cause(ctx)
	}
}
