package meter

import (
	"math/rand/v2"
	"net/netip"
	"sort"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/hugepage"
	"github.com/weir/weir/internal/traffic"
)

const (
	reservoirSize = 1 << 16 // 7 MiB
	// The reservoir takes every packet until it is full, and then ever fewer, down to 1 in widestStride.
	widestStride = 128
	strata       = 1 << 16
)

// Kept is a sample of traffic that was not known to be an attack when it came.
type Kept struct {
	traffic.Sample
	Key     flow.Key
	Signal  flow.Signal
	stratum uint16
}

// reservoir holds the samples by which rules are checked for collateral. When it is full, the
// hosts and services with the most samples give way, so that a quiet service keeps its few.
type reservoir struct {
	samples []Kept
	tallies []tally // by stratum, while thinning
	stride  uint64
	skip    int64 // packets until the next sample
}

type tally struct{ samples, weight float32 }

func newReservoir() reservoir {
	return reservoir{samples: hugepage.New[[reservoirSize]Kept]()[:0], tallies: make([]tally, strata), stride: 1}
}

// picks reports whether a packet that counts for weight is the next sample.
func (r *reservoir) picks(weight uint32, random *rand.PCG) bool {
	if uint64(weight) >= r.stride {
		return true
	}
	if r.skip -= int64(weight); r.skip >= 0 {
		return false
	}
	// The overshoot carries over, so that the rate stays true.
	r.skip += 1 + int64(random.Uint64()%(2*r.stride-1))
	return true
}

func (m *Meter) keep(id targetID, p *packet) {
	r := &m.reservoir
	r.samples = r.samples[:len(r.samples)+1]
	k := &r.samples[len(r.samples)-1]
	p.sample(&k.Sample, float32(max(r.stride, uint64(p.weight))))
	k.Key, k.Signal = p.key, p.verdict.Signal

	// Addresses too quiet for a target share one stratum, so replies to spoofed sources displace
	// only each other. Traffic during an attack has its own, and leaves peacetime alone.
	k.stratum = 0
	if id != 0 {
		service := (uint32(min(p.SrcPort, p.DstPort))<<8 | uint32(p.verdict.Signal)) * 0x9e3779b1 >> 28
		if m.targets.at(id).claimed != 0 {
			service += 16
		}
		k.stratum = uint16((uint32(id)<<5 | service) * 0x85ebca6b >> 16)
	}

	if len(r.samples) == cap(r.samples) {
		r.thin(&m.random)
		r.stride = min(4*r.stride, widestStride)
	}
}

// thin frees over a third of the reservoir, by cutting every stratum down to one quota.
func (r *reservoir) thin(random *rand.PCG) {
	tallies := r.tallies
	clear(tallies)
	for i := range r.samples {
		t := &tallies[r.samples[i].stratum]
		t.samples++
		t.weight += r.samples[i].Weight
	}
	var sizes []float32
	for _, t := range tallies {
		if t.samples > 0 {
			sizes = append(sizes, t.samples)
		}
	}
	// The quota is found in sixteenths, since there may be too many strata for one sample each.
	quota := float32(sort.Search(16*reservoirSize, func(sixteenths int) bool {
		var total float32
		for _, n := range sizes {
			total += min(n, float32(sixteenths)/16)
		}
		return total >= reservoirSize*5/8
	})) / 16

	kept := r.samples[:0]
	for i := range r.samples {
		k := &r.samples[i]
		if t := tallies[k.stratum]; t.samples > quota {
			if float32(random.Uint64()>>40)/(1<<24)*t.samples >= quota {
				continue
			}
			k.Weight = t.weight / quota
		}
		kept = append(kept, *k)
	}
	r.samples = kept
}

// Sift shows keep the samples of traffic to a prefix, oldest first, and forgets those it rejects.
func (m *Meter) Sift(to netip.Prefix, keep func(*Kept) bool) {
	addr, length := traffic.AddrFrom(to.Addr()), uint8(to.Bits()+128-to.Addr().BitLen())
	samples, n := m.reservoir.samples, 0
	for i := range samples {
		if k := &samples[i]; k.Dst.Mask(length) != addr || k.Dst.Is4() != addr.Is4() || keep(k) {
			if n != i {
				samples[n] = *k
			}
			n++
		}
	}
	m.reservoir.samples = samples[:n]
}
