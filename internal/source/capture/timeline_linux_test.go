package capture

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/weir/weir/internal/traffic"
)

func openDescriptors(t *testing.T) int {
	t.Helper()
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		t.Fatal(err)
	}
	return len(entries)
}

func TestRotatedFilesAreOpenedOneAtATime(t *testing.T) {
	const files = 2000
	paths := manyFiles(t, files, func(i int) []byte { return zstdWithWindow(17, pcapAt(2*i, 2*i+1)) })
	before := openDescriptors(t)
	r := mustOpen(t, nil, paths...)
	var b traffic.Batch
	var res result
	for r.Read(&b) == nil {
		if n := openDescriptors(t) - before; n > 1 {
			t.Fatalf("%d files are open", n)
		}
		res.records = append(res.records, b.Records...)
	}
	if !slices.Equal(res.ids(), count(2, 2*files+2, 1)) {
		t.Errorf("got %d packets, want %d in order", len(res.records), 2*files)
	}
}

func TestANamedPipeIsReadOnce(t *testing.T) {
	out, in, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	go func() {
		defer in.Close()
		_, _ = in.Write(pcapAt(count(2, 9000, 2)...)) // a failure shows as missing packets
	}()
	odd := write(t, t.TempDir(), "odd", pcapAt(count(1, 9000, 2)...))
	res := mustRead(t, nil, fmt.Sprint("/dev/fd/", out.Fd()), odd)
	if !slices.Equal(res.ids(), count(1, 9000, 1)) {
		t.Errorf("got %d packets, want 8999 in order", len(res.records))
	}
}
