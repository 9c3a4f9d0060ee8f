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
	// Longer silences are shortened to longestGap, and past lateReading to maxStepForward, so that
	// no run of jumps overflows the clock.
	longestGap  = int64(time.Hour)
	lateReading = 1 << 62
	// origin is the clock's first reading. It is far enough from zero for that to mean "never".
	origin    = int64(24 * time.Hour)
	maxShifts = 1 << 16
)

// Clock turns timestamps into a time that never runs backwards.
// When timestamps step back, the clock carries on from where it was: holding it still until they
// caught up would squeeze the traffic in between into an instant, and make a flood of it.
type Clock struct {
	now    int64
	offset int64   // clock minus timestamp
	shifts []shift // those that no Calendar has been told of yet

	// Steps counts the times that timestamps went back and stayed there, and Outliers the
	// timestamps that were far from their neighbours' and were ignored.
	Steps, Outliers uint64
}

type shift struct{ from, offset int64 }

// Elapsed is the time between the first reading and the latest.
func (c *Clock) Elapsed() time.Duration { return time.Duration(max(c.now-origin, 0)) }

// advance moves the clock to the first record, and returns its reading.
func (c *Clock) advance(records []traffic.Record) int64 {
	if step := records[0].Time + c.offset - c.now; step >= -maxStepBack && step <= maxStepForward && c.now != 0 {
		c.now += max(step, 0)
	} else {
		c.jump(records)
	}
	return c.now
}

// run follows advance. It fills in the readings of the first record and of those that come
// smoothly after it and before until, and returns their number and whether any is a carrier.
func (c *Clock) run(records []traffic.Record, until int64, readings []int64) (n int, tunnels bool) {
	now, marks := c.now, records[0].Marks
	readings[0] = now
	records = records[:min(len(records), len(readings))]
	for n = 1; n < len(records); n++ {
		t := records[n].Time + c.offset
		if t < now-maxStepBack || t >= until {
			break
		}
		now = max(now, t)
		readings[n] = now
		marks |= records[n].Marks
	}
	c.now = now
	return n, marks&traffic.MarkCarrier != 0
}

// jump handles a first record that is far from the last. The others only serve to spot an outlier.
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
	gap := longestGap
	if c.now > lateReading {
		gap = maxStepForward
	}
	switch {
	case stamp < previous:
		c.Steps++
		c.shiftTo(c.now+1, stamp)
	case stamp-previous > gap:
		c.shiftTo(c.now+gap, stamp)
	default:
		c.now = stamp + c.offset
	}
}

func (c *Clock) shiftTo(reading, stamp int64) {
	c.now, c.offset = reading, reading-stamp
	c.shifts = append(c.shifts, shift{reading, c.offset})
}

// Calendar turns the clock's readings back into timestamps.
type Calendar struct{ shifts []shift }

func (c *Calendar) add(shifts []shift) {
	if c.shifts = append(c.shifts, shifts...); len(c.shifts) > maxShifts {
		c.shifts = append(c.shifts[:1], c.shifts[len(c.shifts)-maxShifts/2:]...)
	}
}

// Wall returns the timestamp that a reading came from.
func (c *Calendar) Wall(reading int64) time.Time {
	if len(c.shifts) == 0 {
		return time.Time{}
	}
	i := sort.Search(len(c.shifts), func(i int) bool { return c.shifts[i].from > reading })
	return time.Unix(0, reading-c.shifts[max(i-1, 0)].offset).UTC()
}

// Set says what the timestamp of a reading is, and so of all later ones.
func (c *Calendar) Set(reading int64, wall time.Time) {
	c.add([]shift{{reading, reading - wall.UnixNano()}})
}

// Began returns the first timestamp.
func (c *Calendar) Began() time.Time { return c.Wall(origin) }

// Seconds converts a difference of readings.
func Seconds(span int64) float64 { return float64(span) / float64(time.Second) }
