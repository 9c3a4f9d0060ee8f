package meter

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/traffic"
)

// packet is a record that the meter has to see. Its Time is the clock's reading.
type packet struct {
	traffic.Record
	key     flow.Key
	verdict flow.Verdict
	weight  uint32 // how many packets it is counted for
	start   [probeBytes]byte
}

func (p *packet) payload() []byte { return p.start[:min(int(p.Captured), len(p.start))] }

// Load is what an Intake passes to a Meter. It refers to no batch, so the two can run side by side.
type Load struct {
	packets []packet
	shifts  []shift
	until   int64 // the clock's reading after the last record
	records int
	merged  int // packets that Merge has used
}

// A load is full at this many packets, or when it stands for this many records.
const loadPackets, loadRecords = 4096, 1 << 16

// NewLoad returns an empty load, with room for a last batch on top of a full one.
func NewLoad() *Load { return &Load{packets: make([]packet, 0, 4*loadPackets)} }

// Full reports whether the load is worth handing over.
func (l *Load) Full() bool { return len(l.packets) >= loadPackets || l.records >= loadRecords }

// Each shows visit the packets in order, each with the number that it counts for. A carrier is
// followed by its innermost packet. Times are the clock's readings.
func (l *Load) Each(visit func(r *traffic.Record, v flow.Verdict, weight uint32)) {
	for i := range l.packets {
		p := &l.packets[i]
		visit(&p.Record, p.verdict, p.weight)
	}
}

// Until is the clock's reading at the end of the load.
func (l *Load) Until() int64 { return l.until }

// Reset empties the load and keeps its memory.
func (l *Load) Reset() {
	// Another core has read the packets. One sweep takes their cache lines back far sooner than
	// writing them one at a time would.
	clear(l.packets)
	l.packets, l.shifts, l.records = l.packets[:0], l.shifts[:0], 0
}

// Compact frees the room of the packets that Merge has used.
func (l *Load) Compact() {
	if l.merged > 0 {
		l.packets = l.packets[:copy(l.packets, l.packets[l.merged:])]
	}
	l.merged, l.records = 0, 0
}

// Merge shows visit the packets of several intakes' loads, in parts that follow each other in time.
// It goes as far as every load does, and the rest stay for the next call. The intakes' clocks must
// agree. A part is valid during the call.
func Merge(loads []*Load, visit func(*Load)) {
	// Strict order would cost a wrong guess at a branch for most packets. One that is overtaken
	// takes the time of the packet before it.
	const stretch, slack = 32, TickLength / 100
	var rests [MaxIntakes][]packet
	part := Load{shifts: loads[0].shifts}
	horizon := slices.MinFunc(loads, func(a, b *Load) int { return cmp.Compare(a.until, b.until) }).until
	for i, l := range loads {
		rest := l.packets[l.merged:]
		n := sort.Search(len(rest), func(i int) bool { return rest[i].Time > horizon })
		rests[i], l.merged, l.shifts = rest[:n], l.merged+n, nil
	}
	for {
		first, rival := earliest(rests[:len(loads)])
		if first < 0 {
			break
		}
		rest := rests[first]
		n := len(rest)
		if rival != math.MaxInt64 {
			n = 1
			for n < len(rest) && (n < stretch && rest[n].Time <= rival+slack || rest[n-1].Has(traffic.MarkCarrier)) {
				n++
			}
		}
		for i := 0; i < n && rest[i].Time < part.until; i++ {
			rest[i].Time = part.until
		}
		part.packets, part.until, rests[first] = rest[:n], rest[n-1].Time, rest[n:]
		visit(&part)
		part.shifts = nil
	}
	part.packets, part.until = nil, horizon
	visit(&part)
}

// earliest returns the run that begins first, or -1 if all are empty, and when the next begins.
func earliest(runs [][]packet) (first int, rival int64) {
	first, rival = -1, math.MaxInt64
	soonest := rival
	for i, run := range runs {
		switch {
		case len(run) == 0:
		case run[0].Time < soonest:
			first, soonest, rival = i, run[0].Time, soonest
		default:
			rival = min(rival, run[0].Time)
		}
	}
	return first, rival
}
