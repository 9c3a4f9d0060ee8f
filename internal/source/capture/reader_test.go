package capture

import (
	"bytes"
	"errors"
	"io"
	"os"
	"reflect"
	"runtime"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/weir/weir/internal/traffic"
)

func TestBatchesDependOnContentOnly(t *testing.T) {
	all := count(1, 20_000, 1)
	file := pcapAt(all...)
	want := mustRead(t, nil, write(t, t.TempDir(), "plain", file))
	if !slices.Equal(want.ids(), all) || len(want.batches) < 5 {
		t.Fatalf("%d records in %d batches", len(want.records), len(want.batches))
	}
	for i, id := range all {
		if want.payloads[i] != string(packet(id, id%200)[28:]) {
			t.Fatalf("packet %d has the payload %q", id, want.payloads[i])
		}
	}
	half := len(file) / 2
	for name, pipe := range map[string]io.Reader{
		"byte by byte":        iotest.OneByteReader(bytes.NewReader(file)),
		"EOF with the data":   iotest.DataErrReader(bytes.NewReader(file)),
		"two gzip members":    bytes.NewReader(le.pack(gzipped(t, file[:half]), gzipped(t, file[half:]))),
		"zstd":                iotest.HalfReader(bytes.NewReader(zstded(t, file))),
		"zstd after a filler": bytes.NewReader(le.pack(0x184d2a50, 4, 0, zstded(t, file))),
	} {
		if got := mustRead(t, pipe, "-"); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: batches %v and %+v, want %v and %+v", name, got.batches, got.Totals, want.batches, want.Totals)
		}
	}
}

func TestBatchesAreBounded(t *testing.T) {
	file := le.pack(pcapAt(), bytes.Repeat(le.record(1, 0, packet(1, 0)), 60_000))
	path := write(t, t.TempDir(), "small", file)
	for _, paths := range [][]string{{path}, {path, write(t, t.TempDir(), "around", pcapAt(0, 2))}} {
		if res := mustRead(t, nil, paths...); slices.Max(res.batches) > batchRecords || len(res.records) < 60_000 {
			t.Errorf("batches of %v records", res.batches)
		}
	}
}

func TestTheLargestFrameIsRead(t *testing.T) {
	large := le.record(2, 0, append(packet(2, 0), make([]byte, maxFrame-28)...))
	res := mustRead(t, bytes.NewReader(le.pack(pcapAt(1), large, le.record(3, 0, packet(3, 0)))), "-")
	if !slices.Equal(res.ids(), []int{1, 2, 3}) || res.records[1].WireLen != maxFrame {
		t.Errorf("got %+v", res.records)
	}
}

func TestTotalsCountEachFrameOnce(t *testing.T) {
	tunnel := be.pack(0x4500<<16|48, 0, 0x4004<<16, 1, 2, packet(3, 0))
	short := be.pack(0x4500<<16|20, 0, 0x4006<<16, 1, 2)
	res := mustRead(t, bytes.NewReader(le.pack(pcapAt(), le.record(1, 0, tunnel), le.record(1, 0, short), le.record(1, 0, []byte{0}))), "-")
	want := Totals{Frames: 3, Bytes: 69, Skipped: map[string]uint64{"not_ip": 1}, Malformed: map[string]uint64{"short_transport_header": 1}}
	if len(res.records) != 3 || !reflect.DeepEqual(res.Totals, want) {
		t.Errorf("%d records and %+v, want 3 and %+v", len(res.records), res.Totals, want)
	}
}

func mustOpen(t *testing.T, stdin io.Reader, paths ...string) *Reader {
	t.Helper()
	r, err := Open(paths, stdin)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close() })
	return r
}

func TestReadDoesNotAllocate(t *testing.T) {
	file := le.pack(pcapAt(), bytes.Repeat(le.record(1, 0, packet(1, 100)), 100_000))
	r := mustOpen(t, bytes.NewReader(file), "-")
	var b traffic.Batch
	next := func() {
		if err := r.Read(&b); err != nil {
			t.Fatal(err)
		}
	}
	for range 5 { // the batch grows at first
		next()
	}
	if n := testing.AllocsPerRun(10, next); n != 0 {
		t.Errorf("Read allocated %v times, want 0", n)
	}
}

func TestATinyFileNeedsLittleMemory(t *testing.T) {
	path := write(t, t.TempDir(), "tiny", pcapAt(1, 2, 3))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	mustRead(t, nil, path)
	runtime.ReadMemStats(&after)
	if n := after.TotalAlloc - before.TotalAlloc; n > 64<<10 {
		t.Errorf("allocated %d bytes", n)
	}
}

func TestProgress(t *testing.T) {
	dir := t.TempDir()
	plain, packed := pcapAt(count(1, 9000, 1)...), gzipped(t, pcapAt(count(9000, 12_000, 1)...))
	r := mustOpen(t, nil, write(t, dir, "a", plain), write(t, dir, "b", packed))
	size := int64(len(plain) + len(packed))
	var b traffic.Batch
	var last int64
	for err := error(nil); !errors.Is(err, io.EOF); {
		err = r.Read(&b)
		done, total := r.Progress()
		if done < last || done == 0 || total != size {
			t.Fatalf("progress went from %d to %d of %d, with a size of %d", last, done, total, size)
		}
		last = done
	}
	if last != size {
		t.Errorf("progress ends at %d of %d", last, size)
	}
	if _, total := mustOpen(t, bytes.NewReader(plain), "-").Progress(); total != -1 {
		t.Errorf("a pipe has the total %d", total)
	}
}

func TestReadAfterClose(t *testing.T) {
	r := mustOpen(t, bytes.NewReader(pcapAt(1)), "-")
	r.Close()
	if err := r.Read(&traffic.Batch{}); !errors.Is(err, os.ErrClosed) {
		t.Errorf("error %v, want %v", err, os.ErrClosed)
	}
}
