package scenario

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"time"
)

// dice is a seeded random stream. Each part of a scenario has its own, so that changing one
// part, or the view, leaves the packets of the others as they were.
type dice struct{ *rand.Rand }

func newDice(seed uint64, purpose string) dice {
	key := seed
	for _, c := range []byte(purpose) {
		key = hash(key, uint64(c))
	}
	return dice{rand.New(rand.NewPCG(key, hash(key, seed)))}
}

// hash mixes two words with the finaliser of SplitMix64.
func hash(a, b uint64) uint64 {
	x := a*0xd1342543de82ef95 + (b+1)*0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// fraction maps a hash to [0, 1).
func fraction(h uint64) float64 { return float64(h>>11) / (1 << 53) }

func (d dice) chance(p float64) bool { return d.Float64() < p }

// between includes both ends.
func (d dice) between(lo, hi int) int { return lo + d.IntN(hi-lo+1) }

func (d dice) during(lo, hi time.Duration) time.Duration {
	return lo + time.Duration(d.Int64N(int64(hi-lo)+1))
}

// zipf returns a rank below n, with odds in inverse proportion to the rank.
func (d dice) zipf(n int) int { return int(math.Exp(d.Float64()*math.Log(float64(n+1)))) - 1 }

// misses returns how many packets a sampler of 1 in n passes over before it keeps one.
func (d dice) misses(n int) int {
	if n <= 1 {
		return 0
	}
	return int(d.ExpFloat64() / -math.Log1p(-1/float64(n)))
}

func (d dice) appendBytes(b []byte, n int) []byte {
	end := len(b) + n
	for len(b) < end {
		b = binary.LittleEndian.AppendUint64(b, d.Uint64())
	}
	return b[:end]
}

func (d dice) word(n int) string {
	const alphabet = "abcdefghijklmnopqrstuvwxyz0123456789"
	b := make([]byte, n)
	for i := range b {
		b[i] = alphabet[d.IntN(len(alphabet))]
	}
	return string(b)
}

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// interval is the time between events that come at the rate.
func interval(perSecond float64) time.Duration {
	const never = 1000 * time.Hour
	return time.Duration(max(1, min(float64(time.Second)/perSecond, float64(never))))
}
