package capture

import (
	"bytes"
	"errors"
	"io"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/weir/weir/internal/traffic"
)

type formatTest struct {
	name string
	file []byte
	want []Frame
}

func formatTests(e encoder) []formatTest {
	const raw, loop = traffic.LinkRaw, traffic.LinkLoop
	p := packet(1, 1)
	looped := be.pack(2, p)
	at := func(times ...int64) (frames []Frame) {
		for _, t := range times {
			frames = append(frames, Frame{t, raw, p, 29})
		}
		return frames
	}
	ng := func(blocks ...[]byte) []byte { return slices.Concat(e.section(), slices.Concat(blocks...)) }
	timed := func(resolution byte, offset int64, ticks uint64) []byte {
		return ng(e.iface(raw, 0, e.option(2, []byte("eth10")), e.option(9, resolution), e.option(14, offset)), e.enhanced(0, ticks, p))
	}
	simple := e.block(3, len(p), p)
	return []formatTest{
		{"microseconds", e.pack(e.pcapHeader(magicMicro, 101), e.record(5, 7, p)), at(5*second + 7000)},
		{"nanoseconds", e.pack(e.pcapHeader(0xa1b23c4d, 101), e.record(5, 7, p)), at(5*second + 7)},
		{"after 2038", e.pack(e.pcapHeader(magicMicro, 101), e.record(-1, 0, p)), at(math.MaxUint32 * second)},
		{"FCS bits", e.pack(e.pcapHeader(magicMicro, 0x24000000|101), e.record(5, 0, p)), at(5 * second)},
		{"modified pcap", e.pack(e.pcapHeader(0xa1b2cd34, 101), 5, 0, 29, 29, 2, 0, p), at(5 * second)},
		{"snap length", e.pack(e.pcapHeader(magicMicro, 101), 5, 0, 20, 29, p[:20]), []Frame{{5 * second, raw, p[:20], 29}}},

		{"default resolution", ng(e.iface(raw, 0), e.enhanced(0, 1<<33, p)), at(1 << 33 * 1000)},
		{"picoseconds", timed(12, 0, 5e12+1999), at(5*second + 1)},
		{"power of two", timed(0x80|32, 0, 5<<32|1<<31), at(5*second + second/2)},
		{"offset", timed(3, -2, 5000), at(3 * second)},
		{"before 1970", timed(3, math.MinInt64, 5000), at(0)},
		{"beyond int64", timed(0, math.MaxInt64, math.MaxUint64), at(maxTime)},
		{"sum beyond int64", timed(9, math.MaxInt64, math.MaxUint64), at(maxTime)},
		{"obsolete block", ng(e.iface(loop, 0), e.iface(raw, 0), e.block(2, uint16(1), uint16(9), 0, 4, 29, 29, p)), at(4000)},
		{"simple blocks", ng(e.iface(raw, 0), simple, simple, e.enhanced(0, 4, p), simple, e.enhanced(0, 9, p)), at(4000, 4000, 4000, 4000, 9000)},
		{"only simple blocks", ng(e.iface(raw, 21), e.block(3, 29, p[:21])), []Frame{{0, raw, p[:21], 29}}},
		{"other blocks", ng(e.block(4, 0), e.iface(raw, 0), e.block(10, make([]byte, 2*maxFrame)), e.enhanced(0, 4, p), e.block(5, 0, 0, 0)), at(4000)},
		{"sections", ng(e.iface(raw, 0), e.enhanced(0, 4, p), be.section(), be.iface(loop, 0, be.option(9, byte(9))), be.enhanced(0, 7, looped)),
			[]Frame{{4000, raw, p, 29}, {7, loop, looped, 33}}},
	}
}

func readFrames(file []byte) (frames []Frame, totals Totals, err error) {
	r, err := Open([]string{"-"}, bytes.NewReader(file))
	if err != nil {
		return nil, totals, err
	}
	defer r.Close()
	for {
		f, err := r.NextFrame()
		if errors.Is(err, io.EOF) {
			return frames, r.Totals(), nil
		} else if err != nil {
			return nil, totals, err
		}
		f.Data = bytes.Clone(f.Data)
		frames = append(frames, f)
	}
}

func TestFormats(t *testing.T) {
	for _, e := range []encoder{le, be} {
		for _, tt := range formatTests(e) {
			t.Run(e.String()+"/"+tt.name, func(t *testing.T) {
				got, totals, err := readFrames(tt.file)
				if err != nil || len(totals.Warnings) > 0 || !reflect.DeepEqual(got, tt.want) {
					t.Errorf("got %v, warnings %q, error %v\nwant %v", got, totals.Warnings, err, tt.want)
				}
				res := mustRead(t, nil, write(t, t.TempDir(), "f", tt.file))
				if !slices.EqualFunc(res.records, tt.want, func(r traffic.Record, f Frame) bool { return r.Time == f.Time && r.WireLen == f.WireLen }) {
					t.Errorf("Read gave %+v", res.records)
				}
			})
		}
	}
}

// FuzzReader checks that no file makes the two ways of reading disagree.
func FuzzReader(f *testing.F) {
	for _, tt := range slices.Concat(formatTests(le), formatTests(be)) {
		if len(tt.file) < minRead {
			f.Add(tt.file)
		}
	}
	f.Add(gzipped(f, pcapAt(1, 2)))
	f.Add(zstdWithWindow(10, pcapAt(1, 2)))
	f.Fuzz(func(t *testing.T, file []byte) {
		frames, totals, frameErr := readFrames(file)
		res, err := read(bytes.NewReader(file), "-")
		if (err == nil) != (frameErr == nil) {
			t.Fatalf("Read fails with %v, NextFrame with %v", err, frameErr)
		}
		if res.Frames != uint64(len(frames)) || res.Bytes != totals.Bytes || !slices.Equal(res.Warnings, totals.Warnings) {
			t.Fatalf("Read gives %+v, NextFrame %+v", res.Totals, totals)
		}
		if err == nil && len(frames) == 0 && len(res.Warnings) == 0 {
			t.Fatal("neither packets nor a warning")
		}
		for _, frame := range frames {
			if frame.Time < 0 || frame.Time > maxTime {
				t.Fatalf("time %d is out of range", frame.Time)
			}
		}
	})
}
