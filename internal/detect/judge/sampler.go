package judge

import (
	"math/rand/v2"
	"slices"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/traffic"
)

// The first few open incidents keep more samples, for better rules in the usual case.
const (
	maxDeepDossiers, deepSamples = 8, 4096
	fewSamples                   = 256
)

type sample struct {
	traffic.Sample
	key    flow.Key
	signal flow.Signal
}

// sampler keeps a uniform sample of an incident's packets, from windows sampled at any rates.
type sampler struct {
	kept   []sample
	limit  int
	weight float64 // the packets that each stands for
	random rand.PCG
}

func (s *sampler) add(one sample, weight float64) {
	// Windows differ a little by chance; thinning for each small excess would waste samples.
	if weight > 1.25*s.weight {
		s.thinTo(weight)
	}
	if len(s.kept) >= s.limit {
		s.thinTo(1.5 * s.weight)
	}
	if s.chance(weight / s.weight) {
		s.kept = append(s.kept, one)
	}
}

func (s *sampler) thinTo(weight float64) {
	s.kept = slices.DeleteFunc(s.kept, func(sample) bool { return !s.chance(s.weight / weight) })
	s.weight = weight
}

func (s *sampler) chance(p float64) bool { return float64(s.random.Uint64()>>11)/(1<<53) < p }

// abridged returns a copy with at most n of the samples.
func (s *sampler) abridged(n int) sampler {
	c := *s
	c.kept = make([]sample, min(len(s.kept), n))
	for i := range c.kept {
		c.kept[i] = s.kept[i*len(s.kept)/len(c.kept)]
	}
	if len(s.kept) > n {
		c.weight *= float64(len(s.kept)) / float64(n)
	}
	return c
}
