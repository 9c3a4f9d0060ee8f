// Package capture reads pcap and pcapng files, plain or compressed, as one timeline.
//
// An input is a named file, a stream is an open one with a window on its bytes, and the timeline
// says which stream holds the next frame.
package capture

import (
	"errors"
	"io"
	"os"
	"slices"

	"github.com/weir/weir/internal/traffic"
)

const (
	// batchRecords ends a batch. Its last frame may add traffic.MaxTunnels more.
	batchRecords = 8192
	// batchBytes is few enough to be in the processor's cache still when they are decoded.
	batchBytes = 256 << 10
)

// Reader yields the frames of its files in order of time. Only Progress may be called while
// another method runs.
type Reader struct {
	timeline timeline
	tally    traffic.Tally
	err      error // what ended the reading
}

// Totals describes all that was read.
type Totals struct {
	Frames, Bytes uint64            // skipped frames included; bytes as on the wire
	Skipped       map[string]uint64 // frames that gave no record, by reason
	Malformed     map[string]uint64 // records with a broken transport header, by reason
	Warnings      []string
}

// Frame is one frame as the file holds it.
type Frame struct {
	Time    int64 // nanoseconds since 1970
	Link    traffic.Link
	Data    []byte // valid until the Reader's next call
	WireLen uint32
}

// Open checks that every path is a capture that can be read. The path "-" stands for stdin.
func Open(paths []string, stdin io.Reader) (*Reader, error) {
	if len(paths) == 0 {
		return nil, errors.New("no capture file given")
	}
	if i := slices.Index(paths, stdinPath); i >= 0 && slices.Contains(paths[i+1:], stdinPath) {
		return nil, errors.New("standard input can be read only once")
	}
	r := &Reader{}
	for _, path := range paths {
		if err := r.timeline.add(newInput(path, stdin)); err != nil {
			r.timeline.close()
			return nil, err
		}
	}
	r.timeline.start()
	return r, nil
}

// Read refills b with at least one record, or leaves it empty and returns an error, which is
// io.EOF at the end. It keeps no reference to b.
func (r *Reader) Read(b *traffic.Batch) error {
	for {
		b.Reset()
		s := r.next()
		switch {
		case s == nil:
			return r.err
		case r.timeline.overlapping():
			r.readMerged(b, s)
		default:
			r.readInPlace(b, s)
		}
		if len(b.Records) > 0 {
			return nil
		}
	}
}

// readInPlace reads the only open file straight into the batch, up to where the next file begins.
func (r *Reader) readInPlace(b *traffic.Batch, s *stream) {
	b.Data = s.borrow(b.Data)
	until := r.timeline.nextStart()
	if !s.isNG {
		s.decodePcap(b, until, &r.tally)
	}
	for f := &s.head; len(b.Records) < batchRecords && s.scan() && f.time <= until; s.advance() {
		r.tally.Add(f.wireLen, b.Decode(f.link, f.time, s.pos+f.from, s.pos+f.to, f.wireLen))
	}
	s.giveBack()
}

// readMerged copies frames into the batch for as long as files overlap.
func (r *Reader) readMerged(b *traffic.Batch, s *stream) {
	for s != nil && r.timeline.overlapping() {
		f := s.take()
		r.tally.Add(f.WireLen, b.DecodeFrame(f.Link, f.Time, f.Data, f.WireLen))
		if len(b.Records) >= batchRecords || len(b.Data) >= batchBytes {
			return
		}
		s = r.next()
	}
}

// NextFrame returns the next frame without decoding it, or io.EOF. The frame counts in the totals,
// but never as skipped or malformed.
func (r *Reader) NextFrame() (Frame, error) {
	s := r.next()
	if s == nil {
		return Frame{}, r.err
	}
	f := s.take()
	r.tally.Add(f.WireLen, 0)
	return f, nil
}

// next returns the stream that holds the next frame, or nil once r.err is set.
func (r *Reader) next() (s *stream) {
	if r.err == nil {
		s, r.err = r.timeline.next()
	}
	return s
}

// Totals is complete once Read or NextFrame has returned io.EOF.
func (r *Reader) Totals() Totals {
	return Totals{
		Frames:    r.tally.Frames,
		Bytes:     r.tally.Bytes,
		Skipped:   r.tally.Skipped(),
		Malformed: r.tally.Malformed(),
		Warnings:  slices.Clone(r.timeline.warnings),
	}
}

// Progress returns how many bytes of the files have been read, before decompression, and how many
// there are. The total is -1 if one of them is a pipe.
func (r *Reader) Progress() (done, total int64) {
	for _, in := range r.timeline.inputs {
		n := in.done.Load()
		done += n
		if in.size < 0 || total < 0 {
			total = -1
		} else {
			total += max(in.size, n) // a file may grow while it is read
		}
	}
	return done, total
}

// Close closes the files, but not standard input.
func (r *Reader) Close() error {
	r.err = os.ErrClosed
	r.timeline.close()
	return nil
}
