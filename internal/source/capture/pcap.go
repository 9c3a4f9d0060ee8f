package capture

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"

	"github.com/weir/weir/internal/traffic"
)

const pcapHeaderLen = 24

var errCutHeader = errors.New("cut short in its file header")

// pcapLayout is what a pcap file's magic number says about its records.
type pcapLayout struct {
	headerLen int   // of each record
	tick      int64 // nanoseconds in a unit of the timestamp's fraction
}

var pcapLayouts = map[uint32]pcapLayout{
	0xa1b2c3d4: {headerLen: 16, tick: 1000},
	0xa1b23c4d: {headerLen: 16, tick: 1},
	0xa1b2cd34: {headerLen: 24, tick: 1000}, // Kuznetzov's, which adds the interface and protocol
}

// recognisePcap reports whether the stream begins with a pcap magic number, and takes what it says.
func (s *stream) recognisePcap() bool {
	if len(s.unread()) < 4 {
		return false
	}
	for _, order := range []byteOrder{{big: false}, {big: true}} {
		if layout, ok := pcapLayouts[order.u32(s.unread(), 0)]; ok {
			s.pcap, s.order = layout, order
			return true
		}
	}
	return false
}

func (s *stream) startPcap() error {
	h := s.unread()
	if len(h) < pcapHeaderLen {
		return errCutHeader
	}
	if major := s.order.u16(h, 4); major != 2 {
		return fmt.Errorf("unsupported pcap version %d.%d", major, s.order.u16(h, 6))
	}
	// The upper half of the field describes a frame check sequence, which IP's length trims anyway.
	s.head.link = traffic.Link(s.order.u32(h, 20) & 0xffff)
	s.pos += pcapHeaderLen
	if s.peek() {
		s.noteLink(s.head.link)
	}
	return nil
}

// pcapRecord is the header that each frame has.
type pcapRecord struct{ seconds, fraction, captured, wireLen uint32 }

func (o byteOrder) pcapRecord(h *[16]byte) pcapRecord {
	r := pcapRecord{binary.LittleEndian.Uint32(h[:]), binary.LittleEndian.Uint32(h[4:]), binary.LittleEndian.Uint32(h[8:]), binary.LittleEndian.Uint32(h[12:])}
	if o.big {
		return pcapRecord{bits.ReverseBytes32(r.seconds), bits.ReverseBytes32(r.fraction), bits.ReverseBytes32(r.captured), bits.ReverseBytes32(r.wireLen)}
	}
	return r
}

// blank is true of what a crash leaves in space that was set aside for the file.
func (r pcapRecord) blank() bool { return r.seconds|r.captured|r.wireLen == 0 }

func (r pcapRecord) time(tick int64) int64 { return int64(r.seconds)*1e9 + int64(r.fraction)*tick }

func (s *stream) scanPcap() bool {
	data, headerLen := s.unread(), s.pcap.headerLen
	if len(data) < 16 {
		return s.wait(headerLen)
	}
	r := s.order.pcapRecord((*[16]byte)(data))
	size := headerLen + int(r.captured)
	switch {
	case r.captured > maxFrame:
		return s.failLength(r.captured)
	case r.blank():
		return s.fail("zeros stand where a packet should begin")
	case len(data) < size:
		return s.wait(size)
	}
	f := &s.head
	f.time, f.from, f.to, f.size, f.wireLen = r.time(s.pcap.tick), headerLen, size, size, r.wireLen
	return true
}

// decodePcap decodes the window's frames up to a time, and stops before any that needs scanPcap's
// attention. It exists to keep the position in a register.
func (s *stream) decodePcap(b *traffic.Batch, until int64, tally *traffic.Tally) {
	data, pos := s.buf, s.pos
	for len(data)-pos >= 16 && len(b.Records) < batchRecords {
		r := s.order.pcapRecord((*[16]byte)(data[pos:]))
		from, time := pos+s.pcap.headerLen, r.time(s.pcap.tick)
		if r.captured > maxFrame || from+int(r.captured) > len(data) || r.blank() || time > until {
			break
		}
		pos = from + int(r.captured)
		tally.Add(r.wireLen, b.Decode(s.head.link, time, from, pos, r.wireLen))
	}
	s.pos = pos
}
