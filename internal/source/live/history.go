package live

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir/weir/internal/traffic"
)

const (
	// All lanes together keep historyBytes, and historyRate frames a second. A frame of more than
	// usualEntry bytes counts for more than one, so the history always reaches 8 seconds back.
	historyBytes, historyRate, usualEntry = 4 << 20, 4000, 128
	// The oldest page is emptied when the newest is full.
	pageBytes = 16 << 10
	// maxKept is room for any payload that may be kept, after any reasonable headers.
	maxKept = 2048

	// A lane may run freeFrames ahead of its rate. Each further doubling frames double the stride.
	freeFrames, doubling, maxDoublings = 64, 8, 24

	entryHeader = 24 // record time, wall time, length on the wire, length kept
	macsLen     = 12
	tagLen      = 4
)

// history holds one lane's recent frames, as Ethernet frames.
type history struct {
	countdown int // frames until the next that is kept

	pages   [][]byte
	newest  int
	payload int
	scratch []byte

	interval  int64 // the time that pays for one frame
	now, debt int64 // how much time is owed for the frames kept
	random    rand.PCG
}

// sighting is a frame that was just decoded.
type sighting struct {
	link     traffic.Link
	from, to int    // in the batch's Data
	wireLen  uint32 // without the tag
	tag      uint32 // the VLAN tag that the kernel took out, or zero
	skew     int64
}

func newHistory(lanes, payload int) history {
	h := history{payload: payload, interval: int64(time.Second) * int64(lanes) / historyRate}
	for page := range slices.Chunk(make([]byte, historyBytes/lanes/pageBytes*pageBytes), pageBytes) {
		clear(page) // the system provides it now, and not amid a flood
		h.pages = append(h.pages, page[:0])
	}
	return h
}

// stride pays off the debt up to now, and returns the stride for what is left. As it depends on
// nothing else, it settles where frames are kept at just the rate that time pays for.
func (h *history) stride(now int64) int {
	h.now, h.debt = now, max(h.debt-max(now-h.now, 0), 0)
	return 1 << min(max(h.debt/h.interval-freeFrames, 0)/doubling, maxDoublings)
}

// wake lets a flood's long stride end with the flood. It has to be called at least once a round.
func (h *history) wake(now int64) {
	if now-h.now > int64(hurriedPause) {
		h.countdown = min(h.countdown, 2*h.stride(now)-1)
	}
}

// keep stores the frame that gave the last records of b, and restarts the countdown.
func (h *history) keep(b *traffic.Batch, s sighting) {
	r := &b.Records[len(b.Records)-1]
	end := int(r.PayloadAt) + h.payload
	if r.Has(traffic.MarkBadTransport) { // the broken header is the evidence
		end += 8
		if r.Proto == traffic.TCP {
			end += 12
		}
	}
	original := b.Data[s.from:min(end, s.to, s.from+maxKept)]
	frame := s.link.AppendEthernet(h.scratch[:0], original)
	if s.tag != 0 {
		var tag [tagLen]byte
		binary.BigEndian.PutUint32(tag[:], s.tag)
		frame = slices.Insert(frame, macsLen, tag[:]...)
	}
	h.scratch = frame

	size := entryHeader + len(frame)
	if len(h.pages[h.newest])+size > pageBytes {
		h.newest = (h.newest + 1) % len(h.pages)
		h.pages[h.newest] = h.pages[h.newest][:0]
	}
	page := le.AppendUint64(h.pages[h.newest], uint64(r.Time))
	page = le.AppendUint64(page, uint64(r.Time+s.skew))
	page = le.AppendUint32(page, max(s.wireLen, uint32(s.to-s.from))+uint32(len(frame)-len(original)))
	page = le.AppendUint32(page, uint32(len(frame)))
	h.pages[h.newest] = append(page, frame...)

	// A fixed stride would keep only one side of a regular exchange.
	h.countdown = 1 + int(h.random.Uint64()%uint64(2*h.stride(r.Time)-1))
	h.debt += h.interval * int64(max(size, usualEntry)) / usualEntry
}

// entry is a frame in a history.
type entry struct {
	time, wall int64
	wireLen    uint32
	frame      []byte
}

// each shows visit one in stride of the frames that are later than after, oldest first.
func (h *history) each(after int64, stride int, visit func(entry)) {
	skip := 0
	for _, page := range h.pagesAfter(after) {
		for len(page) > 0 {
			at, size := int64(le.Uint64(page)), entryHeader+le.Uint32(page[20:])
			if skip--; skip <= 0 && at > after {
				visit(entry{at, int64(le.Uint64(page[8:])), le.Uint32(page[16:]), page[entryHeader:size]})
				skip = stride
			}
			page = page[size:]
		}
	}
}

// pagesAfter returns the pages that may hold frames later than after, oldest first.
func (h *history) pagesAfter(after int64) (pages [][]byte) {
	for i := range h.pages {
		page := h.pages[(h.newest+len(h.pages)-i)%len(h.pages)]
		if pages = append(pages, page); len(page) == 0 || int64(le.Uint64(page)) <= after {
			break
		}
	}
	slices.Reverse(pages)
	return pages
}
