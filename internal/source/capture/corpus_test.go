package capture

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testenv"
)

func TestTotalsEqualCapinfos(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(testenv.Captures(t), "*", "*.pcap*"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no captures in the corpus: %v", err)
	}
	// capinfos fails on a file that is cut short, but still prints its row.
	out, _ := exec.Command(testenv.Program(t, "capinfos"), append([]string{"-TrMcd"}, paths...)...).Output()
	want := map[string]string{}
	for row := range strings.Lines(string(out)) {
		path, counts, _ := strings.Cut(strings.TrimSpace(row), "\t")
		want[path] = counts
	}
	for _, path := range paths {
		totals := mustRead(t, nil, path).Totals
		if got := fmt.Sprintf("%d\t%d", totals.Frames, totals.Bytes); got != want[path] {
			t.Errorf("%s: frames and bytes are %q, capinfos says %q", path, got, want[path])
		}
		if len(totals.Skipped)+len(totals.Malformed)+len(totals.Warnings) > 0 {
			t.Logf("%s: %+v", filepath.Base(path), totals)
		}
	}
}
