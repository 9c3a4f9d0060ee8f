package capture

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
)

// maxOverlap is how many files may cover the same moment, and so be open at once.
const maxOverlap = 128

// timeline merges files by time. It opens a file when its first frame is due.
type timeline struct {
	inputs   []*input  // all of them; constant after start
	waiting  []*input  // not yet begun, earliest first
	active   []*stream // by their next frame; only the first can have been advanced since
	warnings []string
}

// add checks an input and learns when it begins.
func (t *timeline) add(in *input) error {
	t.inputs = append(t.inputs, in)
	s, err := in.open()
	if err != nil {
		return err
	}
	if !s.peek() {
		return t.finish(s)
	}
	in.start = s.head.time

	// A pcap file has one link type. A pcapng file must be searched for a supported one, which in
	// a pipe has to wait for the reading itself.
	for s.isNG && in.reopens && !s.readable && s.peek() {
		s.advance()
	}
	if !s.readable && (!s.isNG || in.reopens) {
		return t.finish(s)
	}

	t.waiting = append(t.waiting, in)
	if in.reopens {
		s.close()
		in.done.Store(0)
	} else {
		in.held = s
	}
	return nil
}

// start puts the inputs in an order that does not depend on the order they were given in.
func (t *timeline) start() {
	slices.SortStableFunc(t.waiting, func(a, b *input) int {
		return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(a.path, b.path))
	})
	for i, in := range t.waiting {
		in.rank = i
	}
}

// next returns the stream whose head is the earliest frame, or io.EOF.
func (t *timeline) next() (*stream, error) {
	for {
		if len(t.active) > 0 {
			if err := t.placeFirst(); err != nil {
				return nil, err
			}
		}
		if len(t.active) > 0 && t.active[0].head.time <= t.nextStart() {
			return t.active[0], nil
		}
		if len(t.waiting) == 0 {
			return nil, io.EOF
		}
		if err := t.begin(); err != nil {
			return nil, err
		}
	}
}

// placeFirst moves the first stream to where its next frame belongs, or retires it.
func (t *timeline) placeFirst() error {
	s := t.active[0]
	if !s.peek() {
		t.active = slices.Delete(t.active, 0, 1)
		return t.finish(s)
	}
	i := 1
	for ; i < len(t.active) && t.active[i].before(s); i++ {
		t.active[i-1] = t.active[i]
	}
	t.active[i-1] = s
	return nil
}

func (s *stream) before(other *stream) bool {
	a, b := s.head.time, other.head.time
	return a < b || a == b && s.in.rank < other.in.rank
}

// begin opens the first waiting input and makes it the first stream.
func (t *timeline) begin() error {
	in := t.waiting[0]
	t.waiting = t.waiting[1:]
	if len(t.active) == maxOverlap {
		return fmt.Errorf("%s: more than %d files overlap in time; join some with mergecap first", in.name, maxOverlap)
	}
	windows := in.window
	for _, s := range t.active {
		windows += s.in.window
	}
	if windows > maxZstdWindow {
		return fmt.Errorf("%s: the zstd files that overlap in time need more than %d MiB of windows; decompress some first",
			in.name, maxZstdWindow>>20)
	}
	s, err := in.open()
	if err != nil {
		return err
	}
	t.active = slices.Insert(t.active, 0, s)
	return nil
}

func (t *timeline) overlapping() bool { return len(t.active) > 1 }

// nextStart returns when the next waiting file begins.
func (t *timeline) nextStart() int64 {
	if len(t.waiting) == 0 {
		return math.MaxInt64
	}
	return t.waiting[0].start
}

// finish closes a stream that has nothing more to give, and reports how it ended.
func (t *timeline) finish(s *stream) error {
	warnings, err := s.outcome()
	s.close()
	s.in.done.Store(max(s.in.size, s.in.done.Load()))
	if err != nil {
		return fmt.Errorf("%s: %w", s.in.name, err)
	}
	for _, w := range warnings {
		t.warnings = append(t.warnings, s.in.name+": "+w)
	}
	return nil
}

func (t *timeline) close() {
	for _, s := range t.active {
		s.close()
	}
	t.active = nil
	for _, in := range t.inputs {
		if in.held != nil {
			in.held.close()
			in.held = nil
		}
	}
}
