package live

import (
	"encoding/binary"
	"math"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/traffic"
)

var native = binary.NativeEndian

// Where the fields of struct virtio_net_hdr stand, counted back from the frame that follows it.
const gsoTypeBack, gsoSizeBack = 9, 6

// lane is one worker's share of every interface.
type lane struct {
	rings   []*ring
	clock   *clock
	last    int64  // the time of the latest record
	data    []byte // frames copied from several rings
	history history
	shedder shedder

	_ [64]byte // the next lane in memory is another core's
}

func (l *lane) read(b *traffic.Batch) bool {
	for _, r := range l.rings {
		r.release()
	}
	l.last = max(l.last, l.clock.from+1)
	l.history.wake(l.last)
	b.Records, b.Data = b.Records[:0], l.data[:0]
	if len(l.rings) == 1 {
		r := l.rings[0]
		b.Data = r.mem
		for len(b.Records) < batchRecords && r.more() {
			if !l.walk(r, b, l.clock.until, false) {
				break
			}
		}
	} else {
		l.merge(b)
		l.data = b.Data
	}
	return len(b.Records) > 0
}

// merge copies frames into b, each time from the ring that has the earliest.
func (l *lane) merge(b *traffic.Batch) {
	for len(b.Records) < batchRecords {
		var earliest *ring
		first, second := int64(math.MaxInt64), int64(math.MaxInt64)
		for _, r := range l.rings {
			if !r.more() {
				continue
			}
			h := r.frame(r.at)
			t := l.clock.place(nanoseconds(h.Sec, h.Nsec))
			if second = min(second, max(first, t)); t < first {
				earliest, first = r, t
			}
		}
		if first > l.clock.until {
			return
		}
		l.walk(earliest, b, min(second, l.clock.until), true)
	}
}

// walk decodes frames of r's current block until b is full. It returns false if it has come to
// one that is later than until.
func (l *lane) walk(r *ring, b *traffic.Batch, until int64, copying bool) bool {
	for r.left > 0 && len(b.Records) < batchRecords {
		h := r.frame(r.at)
		if shedding := len(l.shedder.sieves) > 0; l.history.countdown > 1 &&
			(shedding && l.skim(r, until) || !shedding && !copying && plain(h) && l.sprint(r, b, until)) {
			continue
		}
		if !filled(h) {
			break
		}
		t := l.clock.place(nanoseconds(h.Sec, h.Nsec))
		if t > until {
			return false
		}
		l.last = max(l.last, t)
		mac := r.at + int(h.Mac)
		r.at, r.left = r.at+int(h.Next_offset), r.left-1
		r.frames++
		r.bytes += uint64(h.Len)

		first, from := len(b.Records), mac
		if copying {
			from = len(b.Data)
			b.Data = append(b.Data, r.mem[mac:mac+int(h.Snaplen)]...)
		}
		if b.Decode(r.link, l.last, from, from+int(h.Snaplen), h.Len).Skips() {
			if copying {
				b.Data = b.Data[:from]
			}
			r.bytes += uint64(min(strippedTag(h), 1) * tagLen)
			continue
		}
		if l.history.countdown--; l.history.countdown <= 0 {
			l.history.keep(b, sighting{r.link, from, from + int(h.Snaplen), h.Len, strippedTag(h), l.clock.skew})
		}
		if h.Status&unix.TP_STATUS_VLAN_VALID != 0 {
			b.Records[first].Framing.VLANs++
			b.Records[first].WireLen += tagLen
			r.bytes += tagLen
		}
		if offloaded(h) {
			r.bytes -= uint64(b.Records[first].WireLen)
			packets, bytes := b.Segment(first, from+int(h.Len), int(native.Uint16(r.mem[mac-gsoSizeBack:])))
			r.extraPackets += uint64(packets - 1)
			r.bytes += uint64(bytes)
		} else if len(l.shedder.sieves) > 0 {
			l.shedder.sift(b, r.link, from)
		}
	}
	return true
}

// plain reports whether a frame needs nothing but decoding.
func plain(h *unix.Tpacket3Hdr) bool {
	return h.Status&(unix.TP_STATUS_USER|unix.TP_STATUS_VLAN_VALID) == unix.TP_STATUS_USER && !offloaded(h)
}

func offloaded(h *unix.Tpacket3Hdr) bool {
	return *(*byte)(unsafe.Add(unsafe.Pointer(h), h.Mac-gsoTypeBack)) != unix.VIRTIO_NET_HDR_GSO_NONE
}

// sprint is walk for a run of plain frames that are stamped within the round and are not for the
// history. It reports whether there were any.
func (l *lane) sprint(r *ring, b *traffic.Batch, until int64) bool {
	most := min(r.left, batchRecords-len(b.Records), l.history.countdown-1)
	at, last, n, bytes := r.at, l.last, 0, uint64(0)
	for ; n < most; n++ {
		r.warm(at)
		h := r.frame(at)
		t := nanoseconds(h.Sec, h.Nsec) - l.clock.skew
		if !plain(h) || t > until || t < l.clock.from {
			break
		}
		mac := at + int(h.Mac)
		at, last, bytes = at+int(h.Next_offset), max(last, t), bytes+uint64(h.Len)
		b.Decode(r.link, last, mac, mac+int(h.Snaplen), h.Len)
	}
	r.at, r.left, r.frames, r.bytes = at, r.left-n, r.frames+uint64(n), r.bytes+bytes
	l.last, l.history.countdown = last, l.history.countdown-n
	return n > 0
}

// skim passes over a run of frames that are shed. It reports whether there were any.
func (l *lane) skim(r *ring, until int64) bool {
	if r.link != traffic.LinkEthernet {
		return false
	}
	most := min(r.left, l.history.countdown-1)
	at, n, bytes := r.at, 0, uint64(0)
	for ; n < most; n++ {
		r.warm(at)
		h := r.frame(at)
		if !filled(h) || offloaded(h) || nanoseconds(h.Sec, h.Nsec)-l.clock.skew > until {
			break
		}
		frame := r.mem[at+int(h.Mac):]
		if len(frame) < len(traffic.Window{}) || !l.shedder.skips((*traffic.Window)(frame)) {
			break
		}
		at, bytes = at+int(h.Next_offset), bytes+uint64(h.Len+min(strippedTag(h), 1)*tagLen)
	}
	r.at, r.left, r.frames, r.bytes = at, r.left-n, r.frames+uint64(n), r.bytes+bytes
	l.history.countdown -= n
	return n > 0
}

// strippedTag returns the VLAN tag that the card or the kernel took out of a frame, or zero.
func strippedTag(h *unix.Tpacket3Hdr) uint32 {
	if h.Status&unix.TP_STATUS_VLAN_VALID == 0 {
		return 0
	}
	return uint32(h.Hv1.Vlan_tpid)<<16 | h.Hv1.Vlan_tci
}
