package live

import "time"

const (
	// longestRound bounds how far record time advances at once, after the process was stopped.
	longestRound = int64(10 * time.Minute)
	// The two clocks are not read at the same instant, so a smaller change of skew is noise.
	leastStep = int64(time.Millisecond)
	// latest is how long after its round a frame may turn up and still be known by its stamp.
	latest = int64(100 * time.Millisecond)
)

// clock keeps the scale of record times, which starts at the wall clock and then only runs on.
// The kernel stamps frames by the wall clock, which may step.
type clock struct {
	origin        int64 // the scale's reading when the monotonic clock read zero
	now           int64
	from, until   int64 // this round's records are in (from, until]
	skew, oldSkew int64 // wall clock minus scale: now, and before the last step
}

func newClock(wall int64) clock { return clock{origin: wall, now: wall, until: wall} }

// tick begins a round. The monotonic clock counts from newClock.
func (c *clock) tick(wall int64, monotonic time.Duration) {
	c.from = c.until
	c.now = min(c.origin+int64(monotonic), c.from+longestRound)
	c.origin = c.now - int64(monotonic)
	if skew := wall - c.now; max(skew-c.skew, c.skew-skew) >= leastStep {
		c.skew, c.oldSkew = skew, c.skew
	}
}

func (c *clock) endAt(until int64) { c.until = max(min(until, c.now), c.from+1) }

// place puts on the scale a stamp that was made before the tick. One that fits the wall clock
// neither as it is nor as it was before its last step is placed at the start of the round.
func (c *clock) place(stamp int64) int64 {
	t, before := stamp-c.skew, stamp-c.oldSkew
	switch first, last := c.from-latest, c.now+leastStep; {
	case t >= first && t <= last:
		return t
	case before >= first && before <= last:
		return before
	}
	return c.from
}
