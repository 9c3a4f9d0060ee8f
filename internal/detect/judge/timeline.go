package judge

import (
	"slices"
	"time"

	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/meter"
)

const (
	finestStep = int64(10 * time.Millisecond)
	maxBins    = 2048
	// reportSteps is the most steps that a reported timeline has.
	reportSteps = 60
	second      = int64(time.Second)
)

type bin struct{ packets, bytes float32 }

// timeline is traffic by time, in bins that widen as the incident goes on.
type timeline struct {
	first int64 // index of bins[0], in steps from the clock's zero
	step  int64
	bins  []bin
	peak  bin // in the busiest second, before the bins last widened
}

func (t *timeline) add(at int64, packets, bytes float64) {
	if t.step == 0 {
		t.step, t.first = finestStep, at/finestStep
	}
	for max(at/t.step+1, t.first+int64(len(t.bins)))-min(at/t.step, t.first) > maxBins {
		t.widen()
	}
	i := at/t.step - t.first
	if i < 0 {
		t.bins = slices.Insert(t.bins, 0, make([]bin, -i)...)
		t.first, i = at/t.step, 0
	}
	if missing := int(i) + 1 - len(t.bins); missing > 0 {
		t.bins = append(t.bins, make([]bin, missing)...)
	}
	t.bins[i].packets += float32(packets)
	t.bins[i].bytes += float32(bytes)
}

// spread adds traffic evenly over a span of time.
func (t *timeline) spread(from, to int64, packets, bytes float64) {
	parts := min((to-from)/finestStep+1, maxBins)
	for i := range parts {
		t.add(from+(to-from)*i/parts, packets/float64(parts), bytes/float64(parts))
	}
}

func (t *timeline) widen() {
	t.peak = t.busiestSecond()
	narrow, first := t.bins, t.first
	t.step, t.first, t.bins = 2*t.step, first/2, nil
	for i, b := range narrow {
		t.add((first+int64(i))*t.step/2, float64(b.packets), float64(b.bytes))
	}
}

func (t *timeline) absorb(o *timeline) {
	if t.step == 0 {
		t.step, t.first = o.step, o.first
	}
	// A wide bin that was put into a narrow one would pass for a spike.
	for t.step < o.step {
		t.widen()
	}
	t.peak = bin{max(t.peak.packets, o.peak.packets), max(t.peak.bytes, o.peak.bytes)}
	for i, b := range o.bins {
		t.add((o.first+int64(i))*o.step, float64(b.packets), float64(b.bytes))
	}
}

func (t *timeline) total() (packets, bytes float64) {
	for _, b := range t.bins {
		packets += float64(b.packets)
		bytes += float64(b.bytes)
	}
	return packets, bytes
}

// busiestSecond returns the highest rates over any second, or over one bin if that is longer.
func (t *timeline) busiestSecond() bin {
	peak := t.peak
	width := int(max((second+t.step/2)/t.step, 1))
	seconds := meter.Seconds(int64(width) * t.step)
	var packets, bytes float64
	for i, b := range t.bins {
		packets, bytes = packets+float64(b.packets), bytes+float64(b.bytes)
		if i >= width {
			packets, bytes = packets-float64(t.bins[i-width].packets), bytes-float64(t.bins[i-width].bytes)
		}
		peak = bin{max(peak.packets, float32(packets/seconds)), max(peak.bytes, float32(bytes/seconds))}
	}
	return peak
}

// rates returns the packet rate between two readings in at most steps equal steps, and their length.
func (t *timeline) rates(from, to int64, steps int) (pps []float64, step int64) {
	first := max(from/t.step-t.first, 0)
	bins := t.bins[min(first, int64(len(t.bins)-1)):max(min(to/t.step-t.first+1, int64(len(t.bins))), 1)]
	for group := range slices.Chunk(bins, (len(bins)+steps-1)/steps) {
		var packets float64
		for _, b := range group {
			packets += float64(b.packets)
		}
		pps = append(pps, packets/meter.Seconds(int64(len(group))*t.step))
		step = max(step, int64(len(group))*t.step)
	}
	return pps, step
}

// patterns names the shape of a flood over time.
func (t *timeline) patterns(from, to int64) []string {
	const resolution = 2 * meter.TickLength
	pps, _ := t.rates(from, to, int(max((to-from)/resolution, 1)))
	peak := slices.Max(pps)

	pulses, on := 0, false
	for _, rate := range pps {
		if !on && rate >= peak/3 {
			pulses++
		}
		on = rate >= peak/3 || on && rate >= peak/20
	}
	if pulses >= 3 {
		return []string{incident.Pulsing}
	}

	// A ramp climbs through each third of the way to its top, and takes seconds over it.
	top := slices.IndexFunc(pps, func(rate float64) bool { return rate >= 0.85*peak })
	if pulses > 1 || (to-from)/int64(len(pps))*int64(top) < 2*second || top < 3 {
		return nil
	}
	var thirds [3]float64
	for i, rate := range pps[:top/3*3] {
		thirds[i/(top/3)] += rate
	}
	if thirds[1] > 1.2*thirds[0] && thirds[2] > 1.2*thirds[1] {
		return []string{incident.Ramping}
	}
	return nil
}
