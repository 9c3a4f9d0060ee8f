package capture

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"slices"
	"strings"

	"github.com/weir/weir/internal/traffic"
)

const (
	// maxFrame is the most that is captured of one frame. Offload makes frames of up to 512 KiB.
	maxFrame = 1 << 20
	// maxBuffered leaves room for a block's header and options beside the largest frame.
	maxBuffered = maxFrame + 128<<10
	// maxNamedLinks bounds the unsupported link types that a message lists.
	maxNamedLinks = 8
)

// stream is an open capture.
type stream struct {
	window
	in           *input
	file         *countedFile
	decompressor io.Closer // nil for a plain file

	isNG    bool
	order   byteOrder
	pcap    pcapLayout
	section section

	head    entry // set by a scan that succeeds
	need    int   // set by one that fails: how many unread bytes would let it go on
	corrupt error // set instead if nothing would

	readable    bool // a frame of a supported link type has been seen
	unsupported []traffic.Link
}

// entry locates a frame, by offsets from the first unread byte.
type entry struct {
	time     int64
	from, to int
	size     int // of the whole record or block
	wireLen  uint32
	link     traffic.Link
}

// readHeader finds out what the file is, and steps over its header.
func (s *stream) readHeader() error {
	s.src = s.file
	if !s.extend(minRead) && s.file.err != nil {
		return s.file.err
	}
	if err := s.decompress(); err != nil {
		return err
	}
	head := s.unread()
	switch {
	case s.file.err != nil:
		return s.file.err
	case len(head) >= 4 && binary.BigEndian.Uint32(head) == blockSection:
		return s.startNG()
	case s.recognisePcap():
		return s.startPcap()
	case len(head) < 4 && !errors.Is(s.readErr, io.EOF):
		return fmt.Errorf("cannot be decompressed: %w", explain(s.readErr))
	}
	return fmt.Errorf("not a pcap or pcapng capture: %s", describe(head, s.decompressor != nil))
}

// scan sets s.head to the next frame, if the window holds all of it.
func (s *stream) scan() bool {
	if s.isNG {
		return s.scanNG()
	}
	return s.scanPcap()
}

// peek is scan, reading as much as it takes. It fails only where the stream ends.
func (s *stream) peek() bool {
	for !s.scan() {
		switch {
		case s.corrupt != nil:
			return false
		case s.need > maxBuffered: // scan lets only a block that we have no use for be this large
			if !s.discard(s.need) {
				return false
			}
		case !s.extend(s.need):
			return false
		}
	}
	return true
}

func (s *stream) advance() { s.pos += s.head.size }

// take returns the head frame and advances.
func (s *stream) take() Frame {
	f, data := &s.head, s.unread()
	s.advance()
	return Frame{Time: f.time, Link: f.link, Data: data[f.from:f.to:f.to], WireLen: f.wireLen}
}

func (s *stream) wait(n int) bool {
	s.need = n
	return false
}

func (s *stream) fail(format string, args ...any) bool {
	s.corrupt = fmt.Errorf(format, args...)
	return false
}

func (s *stream) failLength(captured uint32) bool {
	return s.fail("a packet claims %d bytes, over the limit of %d", captured, maxFrame)
}

// noteLink records that the stream has a frame of this type.
func (s *stream) noteLink(link traffic.Link) {
	if link.Supported() {
		s.readable = true
	} else if len(s.unsupported) < maxNamedLinks && !slices.Contains(s.unsupported, link) {
		s.unsupported = append(s.unsupported, link)
	}
}

// outcome says what the user should know about a stream that has ended. Damage is an error only
// if nothing before it could be read. A cut is never one: it is how a running capture looks.
func (s *stream) outcome() (warnings []string, err error) {
	if s.file.err != nil {
		return nil, s.file.err
	}
	if len(s.unsupported) > 0 {
		names := make([]string, len(s.unsupported))
		for i, link := range s.unsupported {
			names[i] = link.String()
		}
		links := "unsupported link type " + strings.Join(names, ", ")
		if !s.readable {
			return nil, errors.New(links)
		}
		warnings = append(warnings, "skipped the packets of "+links)
	}

	where := fmt.Sprintf("at byte %d", s.offset())
	if s.decompressor != nil {
		where += " of the decompressed data"
	}
	damage, cut := s.corrupt, errors.Is(s.readErr, io.ErrUnexpectedEOF)
	if damage == nil && !cut && !errors.Is(s.readErr, io.EOF) {
		damage = explain(s.readErr)
	}
	switch {
	case damage != nil && !s.readable:
		return nil, fmt.Errorf("unreadable %s, before any packet: %w", where, damage)
	case damage != nil:
		warnings = append(warnings, fmt.Sprintf("unreadable %s: %v; the rest is ignored", where, damage))
	case cut || len(s.unread()) > 0:
		warnings = append(warnings, fmt.Sprintf("cut short %s; the packets before that were read", where))
	case !s.readable:
		warnings = append(warnings, "holds no packets")
	}
	return warnings, nil
}

// close ignores errors: nothing is lost when a file that was only read fails to close.
func (s *stream) close() {
	if s.decompressor != nil {
		_ = s.decompressor.Close()
	}
	_ = s.file.Close()
}

// byteOrder stands in for binary.ByteOrder, whose methods would be interface calls.
type byteOrder struct{ big bool }

func (o byteOrder) u16(b []byte, at int) uint16 {
	v := binary.LittleEndian.Uint16(b[at : at+2])
	if o.big {
		return bits.ReverseBytes16(v)
	}
	return v
}

func (o byteOrder) u32(b []byte, at int) uint32 {
	v := binary.LittleEndian.Uint32(b[at : at+4])
	if o.big {
		return bits.ReverseBytes32(v)
	}
	return v
}

func (o byteOrder) u64(b []byte, at int) uint64 {
	v := binary.LittleEndian.Uint64(b[at : at+8])
	if o.big {
		return bits.ReverseBytes64(v)
	}
	return v
}
