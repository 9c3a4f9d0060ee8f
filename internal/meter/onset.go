package meter

import (
	"math"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/traffic"
)

// trail remembers the latest doubtful packets, so that a suspicion can be traced to its first.
type trail struct {
	marks [1 << 12]mark
	next  uint
}

type mark struct {
	dst    traffic.Addr
	time   int64
	signal flow.Signal
}

func (t *trail) add(dst traffic.Addr, now int64, s flow.Signal) {
	t.marks[t.next%uint(len(t.marks))] = mark{dst, now, s}
	t.next++
}

// onset returns when packets of the signal began to reach the target at about their present
// rate, and how many have come since. That is the stretch that gains most over half that rate.
func (t *trail) onset(k targetKey, s flow.Signal, now int64) (began int64, packets uint64) {
	const gauge = 4 // packets by which the present rate is judged
	began = now
	mask := traffic.Addr{Hi: math.MaxUint64, Lo: math.MaxUint64}.Mask(k.length)
	var seen uint64
	var halfRate, best float64
	for i := t.next; i > 0 && t.next-i < uint(len(t.marks)); i-- {
		m := &t.marks[(i-1)%uint(len(t.marks))]
		if (m.dst.Lo&mask.Lo^k.addr.Lo)|(m.dst.Hi&mask.Hi^k.addr.Hi)|uint64(m.signal^s) != 0 {
			continue
		}
		seen++
		ago := float64(now - m.time)
		if seen <= gauge && now-m.time <= shortestWindow {
			// Packets come in clumps, so the rate is never taken for more than onsetRate.
			halfRate = min(float64(seen)/max(ago, 1), onsetRate/1e9*onsetFactor*2) / 2
			best = -ago*halfRate + float64(seen)
			began, packets = m.time, seen
			continue
		}
		gain := float64(seen) - ago*halfRate
		if gain >= best {
			best, began, packets = gain, m.time, seen
		} else if gain < best-lookEvery {
			break
		}
	}
	return began, packets
}
