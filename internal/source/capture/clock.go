package capture

import (
	"fmt"
	"math/bits"
)

const (
	// maxTime, in the year 2116, keeps the sum or difference of any two times within int64.
	// The 32-bit seconds of pcap end before it.
	maxTime = 1<<62 - 1
	// microseconds is the resolution of an interface that states none.
	microseconds = 6
)

// clock converts a pcapng interface's ticks to nanoseconds: ticks * mul / div + offset.
type clock struct {
	mul, div uint64
	offset   int64
}

// newClock takes the values of the options if_tsresol and if_tsoffset.
func newClock(resolution byte, offsetSeconds int64) (clock, error) {
	base, exponent := uint64(10), resolution&0x7f
	if resolution&0x80 != 0 {
		base = 2
	}
	perSecond := uint64(1)
	for range exponent {
		var overflow uint64
		if overflow, perSecond = bits.Mul64(perSecond, base); overflow != 0 {
			return clock{}, fmt.Errorf("an interface has the impossible time unit %d^-%d s", base, exponent)
		}
	}
	const maxSeconds = maxTime / 1_000_000_000
	c := clock{mul: 1e9, div: perSecond, offset: min(max(offsetSeconds, -maxSeconds), maxSeconds) * 1e9}
	if c.mul%c.div == 0 { // the usual units need no division
		c.mul, c.div = c.mul/c.div, 1
	}
	return c, nil
}

func (c *clock) nanoseconds(ticks uint64) int64 {
	hi, ns := bits.Mul64(ticks, c.mul)
	if hi >= c.div {
		return maxTime
	}
	if c.div != 1 {
		ns, _ = bits.Div64(hi, ns, c.div)
	}
	return min(max(int64(min(ns, maxTime))+c.offset, 0), maxTime)
}
