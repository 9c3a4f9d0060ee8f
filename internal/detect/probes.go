package detect

import (
	"slices"

	"github.com/weir/weir/internal/meter"
	"github.com/weir/weir/internal/traffic"
)

// Probes is a uniform sample of a burst.
type Probes []*meter.Probe

// Where returns the probes that pass the test.
func (ps Probes) Where(test func(*meter.Probe) bool) Probes {
	passed := make(Probes, 0, len(ps))
	for _, p := range ps {
		if test(p) {
			passed = append(passed, p)
		}
	}
	return passed
}

// Share returns the share of the probes that pass the test.
func (ps Probes) Share(test func(*meter.Probe) bool) float64 {
	n := 0
	for _, p := range ps {
		if test(p) {
			n++
		}
	}
	return float64(n) / float64(max(len(ps), 1))
}

// MeanPayload returns the mean payload length.
func (ps Probes) MeanPayload() float64 {
	sum := 0
	for _, p := range ps {
		sum += int(p.PayloadLen)
	}
	return float64(sum) / float64(max(len(ps), 1))
}

// Spread says how the values of a field are distributed.
type Spread struct {
	Top      uint64  // the commonest value
	TopShare float64 // its share of the probes
	Distinct int
	Repeated float64 // the share of probes whose value another probe has too
}

// Spread summarises a field.
func (ps Probes) Spread(field func(*meter.Probe) uint64) Spread {
	values := make([]uint64, len(ps))
	for i, p := range ps {
		values[i] = field(p)
	}
	slices.Sort(values)

	var s Spread
	for rest := values; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n] == rest[0] {
			n++
		}
		share := float64(n) / float64(len(values))
		s.Distinct++
		if n > 1 {
			s.Repeated += share
		}
		if share > s.TopShare {
			s.Top, s.TopShare = rest[0], share
		}
		rest = rest[n:]
	}
	return s
}

// AddrKey folds an address into one word, for counting.
func AddrKey(a traffic.Addr) uint64 { return a.Hi*0x9e3779b97f4a7c15 ^ a.Lo }

// Src is a field for Spread.
func Src(p *meter.Probe) uint64 { return AddrKey(p.Src) }

// Dst is a field for Spread.
func Dst(p *meter.Probe) uint64 { return AddrKey(p.Dst) }

// SrcPort is a field for Spread.
func SrcPort(p *meter.Probe) uint64 { return uint64(p.SrcPort) }

// DstPort is a field for Spread.
func DstPort(p *meter.Probe) uint64 { return uint64(p.DstPort) }

// Length is a field for Spread.
func Length(p *meter.Probe) uint64 { return uint64(p.IPLen) }
