package live

import (
	"math"
	"slices"
	"time"

	"github.com/weir/weir/internal/traffic"
)

// feed is the lane of dropped frames. Without it, an attack would seem to end when it is filtered.
type feed struct {
	dropped Dropped
	history history

	// A frame waits here, with its bytes in data, until its round.
	waiting []droppedFrame
	data    []byte
	read    int
	last    int64

	records, packets, bytes uint64
}

type droppedFrame struct {
	time            int64
	from, to        int
	wireLen, weight uint32
}

// collect begins a round.
func (f *feed) collect(c *clock) {
	used := len(f.data)
	if f.waiting, f.read = slices.Delete(f.waiting, 0, f.read), 0; len(f.waiting) > 0 {
		used = f.waiting[0].from
	}
	f.data = slices.Delete(f.data, 0, used)
	for i := range f.waiting {
		f.waiting[i].from, f.waiting[i].to = f.waiting[i].from-used, f.waiting[i].to-used
	}
	f.dropped(func(at time.Time, frame []byte, wireLen, weight uint32) {
		f.last = max(f.last, c.from+1, min(at.UnixNano()-c.skew, c.now))
		f.waiting = append(f.waiting, droppedFrame{f.last, len(f.data), len(f.data) + len(frame), wireLen, weight})
		f.data = append(f.data, frame...)
	})
}

func (f *feed) fill(b *traffic.Batch, c *clock) bool {
	b.Records, b.Data = b.Records[:0], f.data
	f.history.wake(c.until)
	for ; f.read < len(f.waiting) && f.waiting[f.read].time <= c.until && len(b.Records) < batchRecords; f.read++ {
		d, first := f.waiting[f.read], len(b.Records)
		f.records, f.packets, f.bytes = f.records+1, f.packets+uint64(d.weight), f.bytes+uint64(d.weight)*uint64(d.wireLen)
		if b.Decode(traffic.LinkEthernet, d.time, d.from, d.to, d.wireLen).Skips() {
			continue
		}
		for i := first; i < len(b.Records); i++ {
			b.Records[i].Others = uint16(min(max(d.weight, 1)-1, math.MaxUint16))
		}
		if f.history.countdown--; f.history.countdown <= 0 {
			f.history.keep(b, sighting{link: traffic.LinkEthernet, from: d.from, to: d.to, wireLen: d.wireLen, skew: c.skew})
		}
	}
	return len(b.Records) > 0
}
