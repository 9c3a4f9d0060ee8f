package capture

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/traffic"
)

const (
	blockSection        = 0x0a0d0d0a // the same in either byte order
	blockInterface      = 1
	blockObsoletePacket = 2
	blockSimplePacket   = 3
	blockPacket         = 6

	byteOrderMagic = 0x1a2b3c4d

	// A block has its type and length in front, and its length again at the end.
	blockHeaderLen = 8
	minBlock       = blockHeaderLen + 4
	// maxBlock applies to the blocks that are stepped over, such as TLS secrets.
	maxBlock      = 128 << 20
	maxInterfaces = 1 << 16
)

// section is the state of a pcapng file between two section headers.
type section struct {
	interfaces []captureInterface
	timed      bool // a packet with a timestamp has been seen, in any section
}

type captureInterface struct {
	clock
	snapLen uint32 // 0 means no limit
	link    traffic.Link
	used    bool
}

func (s *stream) startNG() error {
	s.isNG = true
	found := s.peek()
	if s.offset() == 0 { // not even the section header could be read
		if s.corrupt != nil {
			return fmt.Errorf("not a usable pcapng capture: %w", s.corrupt)
		}
		return errCutHeader
	}
	if found && !s.section.timed {
		s.head.time = s.firstTimestamp()
	}
	return nil
}

// firstTimestamp looks ahead for a time to give the simple packets that a file begins with.
func (s *stream) firstTimestamp() int64 {
	s.extend(maxFrame)
	ahead := stream{window: s.window, order: s.order, section: section{interfaces: slices.Clone(s.section.interfaces)}}
	for ahead.scanNG() && !ahead.section.timed {
		ahead.advance()
	}
	return ahead.head.time
}

// scanNG consumes blocks until it comes to a packet.
func (s *stream) scanNG() bool {
	for s.corrupt == nil {
		data := s.unread()
		if len(data) < minBlock {
			return s.wait(minBlock)
		}
		kind := s.order.u32(data, 0)
		if kind == blockSection {
			s.order.big = data[blockHeaderLen] == byteOrderMagic>>24
			if s.order.u32(data, blockHeaderLen) != byteOrderMagic {
				return s.fail("a section header has no byte-order mark")
			}
		}
		size := s.order.u32(data, 4)
		if size < minBlock || size%4 != 0 {
			return s.fail("a block has the impossible length %d", size)
		}
		if size > maxBuffered && size > blockLimit(kind) {
			return s.fail("a block claims %d bytes, over the limit of %d", size, blockLimit(kind))
		}
		if len(data) < int(size) {
			return s.wait(int(size))
		}
		if s.order.u32(data, int(size)-4) != size {
			return s.fail("a block's two lengths differ")
		}

		body := data[blockHeaderLen : size-4]
		switch kind {
		case blockPacket, blockObsoletePacket:
			return s.readPacket(kind, body)
		case blockSimplePacket:
			return s.readSimplePacket(body)
		case blockSection:
			s.corrupt = s.readSection(body)
		case blockInterface:
			s.corrupt = s.readInterface(body)
		}
		if s.corrupt == nil {
			s.pos += int(size)
		}
	}
	return false
}

func blockLimit(kind uint32) uint32 {
	switch kind {
	case blockSection, blockInterface, blockObsoletePacket, blockSimplePacket, blockPacket:
		return maxBuffered
	}
	return maxBlock
}

var errShortBlock = errors.New("a block is too short for its content")

func (s *stream) readSection(body []byte) error {
	if len(body) < 16 {
		return errShortBlock
	}
	if major := s.order.u16(body, 4); major != 1 {
		return fmt.Errorf("unsupported pcapng version %d.%d", major, s.order.u16(body, 6))
	}
	s.section.interfaces = s.section.interfaces[:0]
	return nil
}

func (s *stream) readInterface(body []byte) error {
	const optionEnd, optionResolution, optionOffset = 0, 9, 14
	if len(body) < 8 {
		return errShortBlock
	}
	if len(s.section.interfaces) == maxInterfaces {
		return fmt.Errorf("a section has more than %d interfaces", maxInterfaces)
	}
	resolution, offset := byte(microseconds), int64(0)
	for options := body[8:]; len(options) >= 4 && s.order.u16(options, 0) != optionEnd; {
		code, size := s.order.u16(options, 0), int(s.order.u16(options, 2))
		padded := 4 + (size+3)&^3
		switch {
		case padded > len(options):
			return errShortBlock
		case code == optionResolution && size == 1:
			resolution = options[4]
		case code == optionOffset && size == 8:
			offset = int64(s.order.u64(options, 4))
		}
		options = options[padded:]
	}
	c, err := newClock(resolution, offset)
	if err != nil {
		return err
	}
	s.section.interfaces = append(s.section.interfaces,
		captureInterface{clock: c, link: traffic.Link(s.order.u16(body, 0)), snapLen: s.order.u32(body, 4)})
	return nil
}

// readPacket reads an enhanced or an obsolete packet block. They differ in the interface's width.
func (s *stream) readPacket(kind uint32, body []byte) bool {
	const fieldsLen = 20
	if len(body) < fieldsLen {
		return s.fail("%w", errShortBlock)
	}
	id := s.order.u32(body, 0)
	if kind == blockObsoletePacket {
		id = uint32(s.order.u16(body, 0))
	}
	if !s.setHead(id, body, fieldsLen, s.order.u32(body, 12), s.order.u32(body, 16)) {
		return false
	}
	ticks := uint64(s.order.u32(body, 4))<<32 | uint64(s.order.u32(body, 8))
	s.head.time, s.section.timed = s.section.interfaces[id].nanoseconds(ticks), true
	return true
}

// readSimplePacket leaves the time as the packet before set it, since the block has none.
func (s *stream) readSimplePacket(body []byte) bool {
	const fieldsLen = 4
	if len(body) < fieldsLen {
		return s.fail("%w", errShortBlock)
	}
	wireLen := s.order.u32(body, 0)
	captured := min(wireLen, uint32(len(body)-fieldsLen))
	if all := s.section.interfaces; len(all) > 0 && all[0].snapLen != 0 {
		captured = min(captured, all[0].snapLen)
	}
	return s.setHead(0, body, fieldsLen, captured, wireLen)
}

// setHead makes the head the frame that follows fieldsLen bytes in a block's body.
func (s *stream) setHead(id uint32, body []byte, fieldsLen int, captured, wireLen uint32) bool {
	switch {
	case id >= uint32(len(s.section.interfaces)):
		return s.fail("a packet names interface %d, which its section does not describe", id)
	case captured > maxFrame:
		return s.failLength(captured)
	case int(captured) > len(body)-fieldsLen:
		return s.fail("%w", errShortBlock)
	}
	ifc := &s.section.interfaces[id]
	if !ifc.used {
		ifc.used = true
		s.noteLink(ifc.link)
	}
	f := &s.head
	f.from = blockHeaderLen + fieldsLen
	f.to, f.size, f.wireLen, f.link = f.from+int(captured), minBlock+len(body), wireLen, ifc.link
	return true
}
