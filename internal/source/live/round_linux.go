package live

import (
	"context"
	"os"
	"sync/atomic"
	"time"
)

const (
	// lag is the age at which a frame's block has been handed over, even by a late timer.
	lag = (retireMillis + 10) * time.Millisecond
	// A round is heavy if some ring would fill within heavyFill.
	heavyFill = 4 * usualPause
	// checkEvery is how often the interfaces are looked up.
	checkEvery = 400 * time.Millisecond
)

// Next implements Source. It sleeps rather than polls, which would wake it for every block.
func (c *Capture) Next(ctx context.Context) (Round, error) {
	if c.control < 0 {
		return Round{}, os.ErrClosed
	}
	pause := c.pause
	if c.hurried {
		pause, c.hurried = min(pause, hurriedPause), false
	}
	if err := sleep(ctx, c.surveyed+pause-time.Since(c.opened)); err != nil {
		return Round{}, err
	}
	if time.Since(c.opened) >= c.checkAt {
		for _, p := range c.ports {
			c.check(p, c.promiscuous)
		}
		c.dealRings()
		c.checkAt = time.Since(c.opened) + checkEvery
	}

	for i := range c.lanes {
		c.lanes[i].shedder.adapt(c.clock.until, len(c.lanes))
	}

	// The clock is read after the rings, so every frame of the round was stamped before it.
	gained, held := c.survey()
	now := time.Now()
	elapsed := now.Sub(c.opened)
	c.clock.tick(now.UnixNano(), elapsed)

	heavy := c.pace(elapsed-c.surveyed, gained, held)
	c.surveyed = elapsed
	c.clock.endAt(c.watermark(heavy))
	if c.feed != nil {
		c.feed.collect(&c.clock)
	}
	return Round{Until: c.clock.until, Skew: time.Duration(c.clock.skew), Heavy: heavy}, nil
}

// Hurry brings the next round forward.
func (c *Capture) Hurry() { c.hurried = true }

// pace sets the pause before the next round, and reports whether this one is heavy.
func (c *Capture) pace(interval time.Duration, gained, held float64) (heavy bool) {
	// A short round may see no block fill, however busy the ring, so the pause grows back in steps.
	c.pause = min(2*c.pause+time.Millisecond, usualPause)
	switch {
	case held >= 0.5:
		c.pause = 0
	case float64(interval) < gained*float64(heavyFill):
		c.pause = min(c.pause, time.Duration(float64(interval)/gained/4)) // come back when a quarter has filled
		return true
	}
	return c.pause < usualPause
}

// survey returns the largest share of a ring that has filled since the last round, and the largest
// that waits to be read.
func (c *Capture) survey() (gained, held float64) {
	for _, p := range c.ports {
		for _, r := range p.rings {
			gained = max(gained, float64(r.survey())/float64(r.blocks))
			held = max(held, float64(r.ready)/float64(r.blocks))
		}
	}
	return gained, held
}

// watermark returns the time up to which this round reads. In a heavy round that is as far as
// every ring is complete, and so far that none stays over a quarter full: it is better that
// a quiet ring's frames come a round late than that a busy one's are dropped.
func (c *Capture) watermark(heavy bool) int64 {
	until := c.clock.now - int64(lag)
	if !heavy {
		return until
	}
	complete := c.clock.now - leastStep
	for _, p := range c.ports {
		for _, r := range p.rings {
			if open := r.block(r.ready); r.ready < r.blocks && atomic.LoadUint32(&open.Num_pkts) > 0 {
				complete = min(complete, c.clock.place(nanoseconds(open.Ts_first_pkt.Sec, open.Ts_first_pkt.Usec)))
			}
			if excess := r.ready - r.blocks/4; excess > 0 {
				end := r.block(excess - 1).Ts_last_pkt // its Usec holds nanoseconds
				until = max(until, c.clock.place(nanoseconds(end.Sec, end.Usec)))
			}
		}
	}
	return max(until, complete)
}
