package meter

import (
	"sort"
	"time"

	"github.com/weir/weir/internal/traffic"
)

const (
	// A timestamp further than this from the last is checked against those that follow it.
	maxStepBack    = int64(50 * time.Millisecond)
	maxStepForward = int64(time.Second)
	lookAhead      = 8
	// Longer silences are shortened to longestGap, so that no run of jumps overflows the clock.
	longestGap = int64(time.Hour)
	// origin is the clock's first reading. It is far enough from zero for that to mean "never".
	origin    = int64(24 * time.Hour)
	maxShifts = 1 << 16
)

// Clock turns timestamps into a time that never runs backwards, and back again for reports.
// When timestamps step back, the clock carries on from where it was: holding it still until they
// caught up would squeeze the traffic in between into an instant, and make a flood of it.
type Clock struct {
	now    int64
	offset int64 // clock minus timestamp
	shifts []shift

	// Steps counts the times that timestamps went back and stayed there, and Outliers the
	// timestamps that were far from their neighbours' and were ignored.
	Steps, Outliers uint64
}

type shift struct{ from, offset int64 }

// Now returns the latest reading.
func (c *Clock) Now() int64 { return c.now }

// Elapsed is the time between the first reading and the latest.
func (c *Clock) Elapsed() time.Duration { return time.Duration(max(c.now-origin, 0)) }

// follow advances the clock to a timestamp, unless that is too far from the last to be believed.
func (c *Clock) follow(stamp int64) bool {
	step := stamp + c.offset - c.now
	if step < -maxStepBack || step > maxStepForward || c.now == 0 {
		return false
	}
	c.now += max(step, 0)
	return true
}

// jump handles a first record that follow refused. The others only serve to spot an outlier.
func (c *Clock) jump(records []traffic.Record) {
	stamp := records[0].Time
	if c.now == 0 {
		c.shiftTo(origin, stamp)
		return
	}
	previous := c.now - c.offset
	for i := 1; i < min(len(records), 1+lookAhead); i++ {
		next := records[i].Time
		if next >= previous-maxStepBack && (stamp < previous || next-previous < stamp-next) {
			c.Outliers++
			return
		}
	}
	switch {
	case stamp < previous:
		c.Steps++
		c.shiftTo(c.now+1, stamp)
	case stamp-previous > longestGap:
		c.shiftTo(c.now+longestGap, stamp)
	default:
		c.now = stamp + c.offset
	}
}

func (c *Clock) shiftTo(reading, stamp int64) {
	c.now, c.offset = reading, reading-stamp
	if len(c.shifts) == maxShifts {
		c.shifts = append(c.shifts[:1], c.shifts[maxShifts/2:]...)
	}
	c.shifts = append(c.shifts, shift{reading, c.offset})
}

// Wall returns the timestamp that a reading came from.
func (c *Clock) Wall(reading int64) time.Time {
	if len(c.shifts) == 0 {
		return time.Time{}
	}
	i := sort.Search(len(c.shifts), func(i int) bool { return c.shifts[i].from > reading })
	return time.Unix(0, reading-c.shifts[max(i-1, 0)].offset).UTC()
}

// Began returns the first timestamp.
func (c *Clock) Began() time.Time { return c.Wall(origin) }

// Seconds converts a difference of readings.
func Seconds(span int64) float64 { return float64(span) / float64(time.Second) }
