package meter

import (
	"math"
	"time"

	"github.com/weir/weir/internal/flow"
)

const (
	cusumMaxStep = 6
	cusumDrift   = 1.5
	cusumAlarm   = 8
	cusumCap     = 16

	// A change below these rates is not worth an operator's attention.
	floorPackets = 1_000
	floorBits    = 10_000_000
	floorFlows   = 200
	floorSamples = 20

	// A rise that lasts longer than this with no sign of an attack is learned from, slowly.
	longestAlarmFreeze = 10 * 60
	// After quietAfter seconds of traffic, an address that never got a target is known to be quiet.
	quietAfter = 3
)

// Unit is what a rate counts.
type Unit string

// The units that have baselines.
const (
	Packets Unit = "packets"
	Bits    Unit = "bits"
	Flows   Unit = "new flows"
)

// Change is a sustained rise over the baseline.
type Change struct {
	Unit        Unit
	Rate, Usual float64
	Since, At   int64 // the start of the first second that showed it, and the end of the latest
}

func stepCUSUM(sum float32, z float64) float32 {
	return min(max(sum+float32(min(z, cusumMaxStep)-cusumDrift), 0), cusumCap)
}

// Source says where a baseline comes from.
type Source uint8

// The sources, from least to most trusted.
const (
	NoBaseline Source = iota // the traffic began too recently
	Borrowed                 // the target has none yet: this is its prefix's, or silence
	Young
	Established // long enough that an attack in it would have been found
)

const establishedAfter = 30

// reference returns the baseline that a target is judged by.
func (m *Meter) reference(id targetID) (*baseline, Source) {
	own := &m.targets.baselines[id]
	switch {
	case own.learned >= establishedAfter:
		return own, Established
	case own.known():
		return own, Young
	}
	t := m.targets.at(id)
	if t.born <= quietAfter {
		return own, NoBaseline // its prefixes are no older
	}
	for p := t.parent; p != 0; p = m.targets.at(p).parent {
		if b := &m.targets.baselines[p]; b.known() {
			return b, Borrowed
		}
	}
	if m.targets.refusedAt == 0 || m.targets.refusedAt+warmUp < t.born {
		return &m.targets.baselines[0], Borrowed
	}
	return own, NoBaseline
}

// closeSecond runs change detection on a target's last second, and learns from it.
func (m *Meter) closeSecond(id targetID, second uint32) {
	t, b := m.targets.at(id), &m.targets.baselines[id]
	reference, source := m.reference(id)

	var rates [seriesCount]float64
	var busiest [classes]flow.Signal
	var packets, most [classes]uint32
	seen := uint64(0)
	for s, cell := range &t.counts.Signals {
		if cell.Packets == 0 {
			continue
		}
		c := classOf[s]
		rates[s] = float64(cell.Packets)
		rates[firstBitSeries+int(c)] += 8 * float64(cell.Bytes)
		rates[firstFlowSeries+int(c)] = float64(t.counts.opened[c])
		seen |= 1<<s | 1<<(firstBitSeries+int(c)) | 1<<(firstFlowSeries+int(c))
		packets[c] += cell.Packets
		if cell.Packets > most[c] {
			most[c], busiest[c] = cell.Packets, flow.Signal(s)
		}
	}
	b.live |= seen

	alarmed := false
	idle := float32(second-min(t.lastSeen+1, second)) * cusumDrift
	for i := range b.eachLive {
		s := &b.series[i]
		s.cusum = max(s.cusum-idle, 0)
		if rates[i] == 0 {
			s.cusum = stepCUSUM(s.cusum, 0)
			continue
		}
		x := math.Log1p(rates[i])
		b.note(i, x, second)
		if source == NoBaseline {
			continue
		}
		level := reference.series[i].level()
		z := level.z(x)
		if s.cusum == 0 {
			s.risingSince = second
		}
		s.cusum = stepCUSUM(s.cusum, z)
		if s.cusum <= cusumAlarm || z <= cusumDrift {
			continue
		}
		unit, floor, signal := describeSeries(i, &busiest)
		if rates[i] >= floor && packets[classOf[signal]] >= floorSamples {
			alarmed = true
			m.raiseChange(id, signal, Change{unit, rates[i], level.Rate(), m.now - int64(second+1-s.risingSince)*int64(time.Second), m.now})
		}
	}

	switch {
	case !alarmed:
		b.alarmSince = 0
	case b.alarmSince == 0:
		b.alarmSince = second
	}
	if alarmed && second-b.alarmSince < longestAlarmFreeze {
		b.freeze(second + 2)
	}
	b.endSecond(second)

	t.lastSeen = second
}

func describeSeries(i int, busiest *[classes]flow.Signal) (unit Unit, floor float64, signal flow.Signal) {
	switch {
	case i < firstBitSeries:
		return Packets, floorPackets, flow.Signal(i)
	case i < firstFlowSeries:
		return Bits, floorBits, busiest[i-firstBitSeries]
	default:
		return Flows, floorFlows, busiest[i-firstFlowSeries]
	}
}
