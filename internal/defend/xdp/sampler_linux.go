package xdp

import (
	"errors"
	"os"
	"sync"
	"time"
	"unsafe"

	"github.com/cilium/ebpf/ringbuf"
)

const (
	maxWeight = 1 << 16
	// quiet is longer than the program's period, in which it samples the first drop. So an order
	// with no sample for this long has stopped dropping.
	quiet = 150 * time.Millisecond
)

// sampler turns the running counts in the program's samples into weights: see bpf/sample.h.
type sampler struct {
	mu       sync.Mutex
	program  *program
	ring     *ringbuf.Reader // nil once closed
	record   ringbuf.Record
	reported map[counter]uint64
	active   map[uint32]*bpfSample // by slot: the last sample, until the drops after it are reported too
	latest   time.Time
}

type counter struct{ slot, cpu uint32 }

// newSampler reports nothing of what an adopted program dropped before.
func newSampler(p *program, adopted bool) (*sampler, error) {
	s := &sampler{program: p, reported: map[counter]uint64{}, active: map[uint32]*bpfSample{}}
	for slot := uint32(0); adopted && slot < p.Tallies.MaxEntries(); slot++ {
		if _, err := s.catchUp(slot); err != nil {
			return nil, err
		}
	}
	var err error
	if s.ring, err = ringbuf.NewReader(p.Samples); err != nil {
		return nil, err
	}
	s.ring.SetDeadline(time.Unix(1, 0))
	return s, nil
}

// advance returns how far a count is beyond what was reported, and takes that as reported.
func (s *sampler) advance(c counter, packets uint64) uint64 {
	before := s.reported[c]
	if packets <= before {
		return 0
	}
	s.reported[c] = packets
	return packets - before
}

func (s *sampler) catchUp(slot uint32) (weight uint64, err error) {
	perCPU, err := s.program.counts(slot)
	for cpu, t := range perCPU {
		weight += s.advance(counter{slot, uint32(cpu)}, t.Packets)
	}
	return weight, err
}

// Dropped implements defend.Reporter. A frame is valid only during the visit.
func (s *sampler) Dropped(visit func(at time.Time, frame []byte, wireLen, weight uint32)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ring == nil {
		return
	}
	now := sinceBoot()
	boot := time.Now().Add(-now)
	show := func(sample *bpfSample, weight uint64) {
		if at := boot.Add(time.Duration(sample.Time)); at.After(s.latest) { // CPUs overtake each other
			s.latest = at
		}
		for ; weight > 0; weight -= min(weight, maxWeight) {
			visit(s.latest, sample.Frame[:sample.Kept], sample.FrameLen, uint32(min(weight, maxWeight)))
		}
	}

	const ringHeader = 8
	for waiting := s.ring.AvailableBytes(); waiting > 0; {
		if err := s.ring.ReadInto(&s.record); errors.Is(err, os.ErrDeadlineExceeded) {
			continue // left over from the last time that the ring ran empty
		} else if err != nil {
			return
		}
		waiting -= ringHeader + len(s.record.RawSample)
		sample := (*bpfSample)(unsafe.Pointer(unsafe.SliceData(s.record.RawSample)))
		show(sample, s.advance(counter{sample.Slot, sample.Cpu}, sample.Packets))
		if s.active[sample.Slot] == nil {
			s.active[sample.Slot] = new(bpfSample)
		}
		*s.active[sample.Slot] = *sample
	}
	for slot, sample := range s.active {
		if now-time.Duration(sample.Time) < quiet {
			continue
		}
		if weight, err := s.catchUp(slot); err == nil {
			show(sample, weight)
			delete(s.active, slot)
		}
	}
}

func (s *sampler) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	ring := s.ring
	if s.ring = nil; ring == nil {
		return nil
	}
	return ring.Close()
}
