package meter

import (
	"time"

	"github.com/weir/weir/internal/traffic"
)

// Habits is what a target's samples show of the time before a burst rose.
type Habits struct {
	meter   *Meter
	sources [1 << 10]uint64 // a Bloom filter
	// Service is the destination port that the burst's signal went to most, and Share the part of
	// all packets that those were.
	Service uint16
	Share   float64
}

// habitsAge is when a burst that stays open, with no attack, learns who its regulars are afresh.
const habitsAge = int64(time.Hour)

// maxKnownSources keeps the filter's false positives under 5%.
const maxKnownSources = 8000

// Habits looks through the samples on the first call after the burst rose.
func (b *Burst) Habits() *Habits {
	if b.habits != nil {
		return b.habits
	}
	h := &Habits{meter: b.suspect.meter}
	b.habits = h
	ports := map[uint16]float64{}
	var known int
	var all, most float64
	h.meter.Sift(b.suspect.Prefix, func(k *Kept) bool {
		if k.Time >= b.rose-int64(time.Second) {
			return true
		}
		if known < maxKnownSources && !h.Knows(k.Src) {
			known++
			for _, bit := range h.bits(k.Src) {
				h.sources[bit/64] |= 1 << (bit % 64)
			}
		}
		all += float64(k.Weight)
		if k.Signal == b.Signal {
			if ports[k.DstPort] += float64(k.Weight); ports[k.DstPort] > most {
				h.Service, most = k.DstPort, ports[k.DstPort]
			}
		}
		return true
	})
	h.Share = most / max(all, 1)
	return h
}

func (h *Habits) bits(a traffic.Addr) [2]uint16 {
	hash := h.meter.hash.Addr(a, 0)
	return [2]uint16{uint16(hash), uint16(hash >> 32)}
}

// Knows reports whether the address sent the target anything.
func (h *Habits) Knows(a traffic.Addr) bool {
	for _, bit := range h.bits(a) {
		if h.sources[bit/64]>>(bit%64)&1 == 0 {
			return false
		}
	}
	return true
}
