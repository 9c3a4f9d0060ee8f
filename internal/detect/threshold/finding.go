package threshold

import (
	"net/netip"
	"slices"

	"github.com/weir/weir/internal/traffic"
)

// findingID is a host, or a group for totals, and a direction.
type findingID struct {
	side  side
	host  traffic.Addr
	total bool
	group string
}

// finding counts the packets that any of its broken rules counts.
type finding struct {
	findingID
	breaches             []*breach
	start, detected, end int64

	now      counts
	lull     []lullSecond // since the last second over a limit; they count if another follows
	sum      counts
	peak     counts
	timeline timeline

	all     tally // for the votes
	shares  shares
	network netip.Prefix // the key of the share that was last reported

	serial   uint64 // of the last sighting that it counted
	due      bool
	reported int64 // the second
}

type lullSecond struct {
	second int64
	counts counts
}

// recall adds the seconds that a rule waited, each at their mean.
func (f *finding) recall(b *breach) {
	if b.seconds == 0 {
		return
	}
	f.start, f.sum = b.start, b.run.counts
	for i := range b.seconds {
		f.timeline.add(i, b.run.counts[packets]/float64(b.seconds))
	}
}

func (f *finding) count(s *sighting) {
	f.now.add(&s.counts)
	f.all.count(s)
	if f.total {
		f.shares.count(s)
	}
}

// turn closes a second.
func (f *finding) turn(closing int64) {
	f.lull, f.now = append(f.lull, lullSecond{closing, f.now}), counts{}
	if f.end/second < closing {
		return
	}
	for _, s := range f.lull {
		f.sum.add(&s.counts)
		f.peak.raise(&s.counts)
		f.timeline.add(s.second-f.start/second, s.counts[packets])
	}
	f.lull = f.lull[:0]
}

// asIfTurned returns a copy in which the second being counted is closed.
func (f *finding) asIfTurned(closing int64) *finding {
	c := *f
	c.lull, c.timeline.bins = slices.Clone(f.lull), slices.Clone(f.timeline.bins)
	c.turn(closing)
	return &c
}

const maxBins = 60

// timeline is packets by time, in bins of 1<<shift seconds that widen as the finding goes on.
type timeline struct {
	bins    []float64
	shift   int
	seconds int64
}

func (t *timeline) add(second int64, packets float64) {
	for ; second>>t.shift >= maxBins; t.shift++ {
		wide := make([]float64, (len(t.bins)+1)/2)
		for i, n := range t.bins {
			wide[i/2] += n
		}
		t.bins = wide
	}
	for int64(len(t.bins)) <= second>>t.shift {
		t.bins = append(t.bins, 0)
	}
	t.bins[second>>t.shift] += packets
	t.seconds = max(t.seconds, second+1)
}
