package meter

import (
	"math"

	"github.com/weir/weir/internal/flow"
)

// All times here are in seconds.
const (
	fastHalfLife = 10 * 60
	slowHalfLife = 24 * 60 * 60
	// Traffic is learned one whole period late. Periods double up to longestPeriod, so that a
	// short capture has a baseline too.
	longestPeriod = 60
	// A baseline is mature after warmUp. Until then it follows traffic without clip or ceiling.
	warmUp = 5 * 60
	// freezeAfter is how long learning stays off after the last sign of an attack.
	freezeAfter = 5 * 60

	minDeviation = 0.2
	// maxDeviation keeps a host that is idle between bursts from making every rate look usual.
	maxDeviation = 1.5
	clipAt       = 3
)

// A target has a series for the packets of each signal, and the bits and new flows of each class.
const (
	firstBitSeries  = int(flow.Signals)
	firstFlowSeries = firstBitSeries + int(classes)
	seriesCount     = firstFlowSeries + int(classes)
)

// moments are the mean of x = ln(1 + rate) and of its square, or their sums over a period.
type moments struct{ x, xx float32 }

func (m *moments) blend(o moments, share float32) {
	m.x += share * (o.x - m.x)
	m.xx += share * (o.xx - m.xx)
}

type series struct {
	pending, held moments // the running period, and the one before it
	fast, slow    moments
	ceiling       float32 // the mean may not pass it, and it rises by a doubling a day
	cusum         float32
	risingSince   uint32 // the second in which cusum left zero
}

// Level is what is usual for one rate.
type Level struct {
	mean, deviation float64
}

func (s *series) level() Level {
	m := s.fast
	if s.slow.x > m.x {
		m = s.slow
	}
	deviation := math.Sqrt(float64(max(m.xx-m.x*m.x, 0)))
	return Level{float64(min(m.x, s.ceiling)), min(max(deviation, minDeviation), maxDeviation)}
}

// Rate is the usual rate a second.
func (l Level) Rate() float64 { return math.Expm1(l.mean) }

// Z is the number of deviations by which rate is above the usual, on a logarithmic scale.
func (l Level) Z(rate float64) float64 { return l.z(math.Log1p(rate)) }

func (l Level) z(x float64) float64 { return (x - l.mean) / max(l.deviation, minDeviation) }

// baseline is what a target usually receives.
type baseline struct {
	live        uint64 // bit i is set once series i has seen traffic
	periodStart uint32
	heldLength  uint32
	learned     uint32
	exported    uint32 // what learned was at the last export
	frozenUntil uint32
	alarmSince  uint32
	series      [seriesCount]series
}

func (b *baseline) known() bool { return b.learned > 0 }

func (b *baseline) mature() bool { return b.learned >= warmUp }

// freeze forgets what has not been learned yet, and learns nothing until the given time.
func (b *baseline) freeze(until uint32) {
	b.frozenUntil = max(b.frozenUntil, until)
	b.periodStart, b.heldLength = 0, 0
	for i := range b.eachLive {
		b.series[i].pending = moments{}
	}
}

func (b *baseline) eachLive(yield func(int) bool) {
	for i := 0; b.live>>i != 0; i++ {
		if b.live>>i&1 != 0 && !yield(i) {
			return
		}
	}
}

// note adds the given second's value of series i. Seconds that are never noted count as zero.
func (b *baseline) note(i int, x float64, second uint32) {
	b.live |= 1 << i
	if second < b.frozenUntil {
		return
	}
	s := &b.series[i]
	if b.mature() {
		l := s.level()
		x = min(x, l.mean+clipAt*l.deviation)
	}
	s.pending.x += float32(x)
	s.pending.xx += float32(x * x)
}

// endSecond closes the running period if it is due, and learns the one before it.
func (b *baseline) endSecond(second uint32) {
	if second < b.frozenUntil {
		return
	}
	if b.periodStart == 0 {
		b.periodStart = second
	}
	length := second + 1 - b.periodStart
	if length < min(max(b.learned/2, 1), longestPeriod) {
		return
	}

	held := float64(b.heldLength)
	mature := b.mature()
	b.learned += b.heldLength
	// Until a half-life has passed, the plain average is the better estimate.
	even := held / float64(max(b.learned, 1))
	fast := float32(max(even, 1-math.Exp2(-held/fastHalfLife)))
	slow := float32(max(even, 1-math.Exp2(-held/slowHalfLife)))
	for i := range b.eachLive {
		s := &b.series[i]
		s.fast.blend(s.held, fast)
		s.slow.blend(s.held, slow)
		headroom := max(s.fast.x, s.slow.x) + math.Ln2
		if mature {
			s.ceiling = min(s.ceiling+float32(math.Ln2*held/slowHalfLife), headroom)
		} else {
			s.ceiling = headroom
		}
		s.held = moments{s.pending.x / float32(length), s.pending.xx / float32(length)}
		s.pending = moments{}
	}
	b.heldLength, b.periodStart = length, second+1
}
