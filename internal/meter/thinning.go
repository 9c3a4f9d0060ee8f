package meter

import (
	"math/bits"
	"math/rand/v2"
)

const (
	// routinePerTick routine packets a tick are enough for the baselines of a whole network.
	routinePerTick = 128
	widestThinning = 64
)

// thinning picks the routine packets that are counted by host and prefix when there are very many.
// The flow table still follows every one, and doubtful packets are always counted.
type thinning struct {
	skip    int32
	stride  uint32 // the mean gap between the packets that are counted
	drawnAt uint32 // the stride at which skip was drawn
	seen    uint32 // in this tick
}

// take returns the weight of the packet that was picked, and how far off the next is.
func (t *thinning) take(random *rand.PCG) (weight uint32, skip int32) {
	weight = t.drawnAt
	t.seen += weight
	t.drawnAt, skip = t.stride, 1
	if t.stride > 1 {
		skip = int32(t.stride/2 + uint32(random.Uint64()>>32*uint64(t.stride+1)>>32))
	}
	return weight, skip
}

// adapt sets the stride for the rate of the tick that has ended. It stays small until more records
// have come than the reservoir holds, so that a short capture's rules are checked on every packet.
// The meter is fed by that many intakes like this one.
func (t *thinning) adapt(records, intakes uint64) {
	wanted := min(intakes*uint64(t.seen)/routinePerTick, 4*(intakes*records/reservoirSize), widestThinning)
	t.stride, t.seen = 1<<bits.Len64(wanted/2), 0
}
