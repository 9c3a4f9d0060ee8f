package scenario

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/weir/weir/internal/source/capture"
	"github.com/weir/weir/internal/traffic"
)

// recording reads a capture file a frame at a time.
type recording struct {
	reader *capture.Reader
	batch  traffic.Batch
	err    error

	frame  capture.Frame
	record *traffic.Record // the frame's outer packet, or nil if it holds no IP
}

func openRecording(path string) (*recording, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file, and an overlay reads its inputs twice", path)
	}
	reader, err := capture.Open([]string{path}, bytes.NewReader(nil))
	if err != nil {
		return nil, err
	}
	return &recording{reader: reader}, nil
}

func (r *recording) next() bool {
	if r.frame, r.err = r.reader.NextFrame(); r.err != nil {
		return false
	}
	r.batch.Reset()
	r.record = nil
	if !r.batch.DecodeFrame(r.frame.Link, r.frame.Time, r.frame.Data, r.frame.WireLen).Skips() {
		r.record = &r.batch.Records[0]
	}
	return true
}

// close returns the error that ended the reading, if it was not the end of the file.
func (r *recording) close() error {
	if errors.Is(r.err, io.EOF) {
		r.err = nil
	}
	return errors.Join(r.err, r.reader.Close())
}

// ip returns the frame from its IP header on, in memory that the caller may change. A record
// does not say where that header is, but the two addresses side by side give it away.
func (r *recording) ip() []byte {
	addresses := make([]byte, 0, 32)
	for _, a := range [2]traffic.Addr{r.record.Src, r.record.Dst} {
		if r.record.Has(traffic.MarkIPv6) && a.Is4() {
			addresses = append(append(addresses, zeros[:10]...), 0xff, 0xff)
		}
		addresses = appendAddr(addresses, a)
	}
	return r.batch.Data[max(0, bytes.Index(r.batch.Data[addressesAt(r.record):], addresses)):]
}

func addressesAt(r *traffic.Record) int {
	if r.Has(traffic.MarkIPv6) {
		return 8
	}
	return 12
}

// outline is what a first reading of a capture shows.
type outline struct {
	first, last int64
	busiest     traffic.Addr
	found       bool
}

// outlineOf finds the span of the IP packets that count, and their busiest unicast destination.
func outlineOf(path string, counts func(*traffic.Record) bool) (outline, error) {
	r, err := openRecording(path)
	if err != nil {
		return outline{}, err
	}
	var o outline
	packets := map[traffic.Addr]int{}
	for r.next() {
		if r.record == nil || !counts(r.record) {
			continue
		}
		if !o.found {
			o = outline{first: r.frame.Time, busiest: r.record.Dst, found: true}
		}
		o.last = max(o.last, r.frame.Time)
		if dst := r.record.Dst; dst.Netip().IsGlobalUnicast() || dst.Netip().IsLoopback() {
			if countFrequent(packets, dst); packets[dst] > packets[o.busiest] {
				o.busiest = dst
			}
		}
	}
	return o, r.close()
}

// countFrequent is the summary of Misra and Gries: bounded, and sure to keep a busy address.
func countFrequent(counts map[traffic.Addr]int, a traffic.Addr) {
	const most = 1 << 16
	if counts[a]++; len(counts) <= most {
		return
	}
	for other := range counts {
		if counts[other]--; counts[other] == 0 {
			delete(counts, other)
		}
	}
}

// openers remembers who began each conversation. A new one evicts whichever had its place.
type openers [1 << 18]struct{ flow, opener uint64 }

func (o *openers) isReply(p *packet) bool {
	flow, sender := p.flow(), endHash(p.src, p.srcPort)
	known := &o[flow%uint64(len(o))]
	if known.flow != flow {
		known.flow, known.opener = flow, sender
		fromService := p.srcPort < 1024 && p.srcPort < p.dstPort && p.flags&synAck != traffic.SYN
		if p.flags&synAck == synAck || fromService {
			known.opener = endHash(p.dst, p.dstPort)
		}
	}
	return known.opener != sender
}
