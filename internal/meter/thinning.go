package meter

import (
	"math/bits"
	"math/rand/v2"
)

const (
	// routinePerTick routine packets a tick are enough for the baselines of a whole network.
	routinePerTick = 256
	widestThinning = 32
)

// thinning picks the routine packets that are counted by host and prefix when there are very many.
// The flow table still follows every one, and doubtful packets are always counted.
type thinning struct {
	skip    int32
	stride  uint32 // the mean gap between the packets that are counted
	drawnAt uint32 // the stride at which skip was drawn
	seen    uint32 // in this tick
}

// take returns the weight of the packet that was picked, and picks the next.
func (t *thinning) take(random *rand.PCG) uint32 {
	weight := t.drawnAt
	t.seen += weight
	t.drawnAt, t.skip = t.stride, 1
	if t.stride > 1 {
		t.skip = int32(t.stride/2 + uint32(random.Uint64()>>32*uint64(t.stride+1)>>32))
	}
	return weight
}

// adapt sets the stride, up to most, for the rate of the tick that has ended.
func (t *thinning) adapt(most uint32) {
	t.stride = min(1<<bits.Len32(t.seen/routinePerTick/2), widestThinning, most)
	t.seen = 0
}
