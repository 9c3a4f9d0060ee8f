package capture

import (
	"errors"
	"fmt"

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

func (s *stream) scanPcap() bool {
	data, order, headerLen := s.unread(), s.order, s.pcap.headerLen
	if len(data) < 16 {
		return s.wait(headerLen)
	}
	seconds, captured, wireLen := order.u32(data, 0), order.u32(data, 8), order.u32(data, 12)
	if captured > maxFrame {
		return s.failLength(captured)
	}
	if seconds|captured|wireLen == 0 { // what a crash leaves in space that was set aside for the file
		return s.fail("zeros stand where a packet should begin")
	}
	size := headerLen + int(captured)
	if len(data) < size {
		return s.wait(size)
	}
	f := &s.head
	f.time = int64(seconds)*1e9 + int64(order.u32(data, 4))*s.pcap.tick
	f.from, f.to, f.size, f.wireLen = headerLen, size, size, wireLen
	return true
}
