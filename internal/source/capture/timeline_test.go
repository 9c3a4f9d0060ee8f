package capture

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestFilesMergeByTimeInAnyOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		dir := t.TempDir()
		var paths []string
		var want []int
		for i := range 2 + random.IntN(5) {
			from := 1 + random.IntN(8000)
			seconds := count(from, from+1+random.IntN(4000), 1+random.IntN(3))
			want = append(want, seconds...)
			paths = append(paths, write(t, dir, fmt.Sprint(i), pcapAt(seconds...)))
		}
		slices.Sort(want)
		first := mustRead(t, nil, paths...)
		if !slices.Equal(first.ids(), want) {
			t.Fatalf("%d files gave %d packets, want %d in order", len(paths), len(first.records), len(want))
		}
		slices.Reverse(paths)
		if !reflect.DeepEqual(mustRead(t, nil, paths...), first) {
			t.Fatal("the order of the arguments changed the result")
		}
	}
}

func TestTiesAndStepsBack(t *testing.T) {
	dir := t.TempDir()
	tied := func(id int) []byte { return le.pack(pcapAt(), le.record(5, 0, packet(id, 0))) }
	res := mustRead(t, bytes.NewReader(pcapAt(4, 9, 2, 10)), write(t, dir, "b", tied(52)), "-", write(t, dir, "a", tied(51)))
	if want := []int{4, 51, 52, 9, 2, 10}; !slices.Equal(res.ids(), want) {
		t.Errorf("got %v, want %v", res.ids(), want)
	}
}

// manyFiles writes n files, last first.
func manyFiles(t *testing.T, n int, content func(i int) []byte) (paths []string) {
	dir := t.TempDir()
	for i := n; i > 0; i-- {
		paths = append(paths, write(t, dir, fmt.Sprint(i), content(i)))
	}
	return paths
}

func TestOverlapIsLimited(t *testing.T) {
	long := func(i int) []byte { return pcapAt(i, 1000) }
	paths := manyFiles(t, maxOverlap+1, long)
	if res := mustRead(t, nil, paths[1:]...); res.Frames != 2*maxOverlap {
		t.Errorf("%d frames at the limit", res.Frames)
	}
	if _, err := read(nil, paths...); err == nil || !strings.Contains(err.Error(), "128 files overlap") {
		t.Errorf("past the limit: error %v", err)
	}
	paths = manyFiles(t, 5, func(i int) []byte { return zstdWithWindow(23, long(i)) })
	if _, err := read(nil, paths...); err == nil || !strings.Contains(err.Error(), "32 MiB of windows") {
		t.Errorf("five windows of 8 MiB: error %v", err)
	}
}
