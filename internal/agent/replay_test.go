package agent

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/meter"
	"github.com/weir/weir/internal/source/scenario"
	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/traffic"
)

func outlines(incidents []incident.Incident) (lines []string) {
	for _, inc := range incidents {
		lines = append(lines, fmt.Sprint(inc.Severity, " ", inc.Target, inc.Vectors, " with rules: ", len(inc.Rules) > 0))
	}
	slices.Sort(lines)
	return lines
}

func wantWhatAnalyzeFinds(t *testing.T, path string) {
	result, err := engine.Analyze(t.Context(), open(t, path), meter.Config{Seed: engine.DefaultSeed})
	check(t, err)
	r := newRig(t, open(t, path), "").start()
	if got, want := outlines(r.finish()), outlines(result.Incidents); !slices.Equal(got, want) {
		t.Errorf("the daemon finds %q, and analyze %q", got, want)
	}
	if records := r.status().Records; records != result.Records {
		t.Errorf("%d records, want %d", records, result.Records)
	}
}

func TestReplayOfScenariosMatchesAnalyze(t *testing.T) {
	for i, entry := range scenario.Catalog() {
		if entry.Benchmark || !entry.Attack && !entry.Surge {
			continue
		}
		t.Run(entry.Name, func(t *testing.T) {
			t.Parallel()
			path, _ := generate(t, entry.Name, scenario.Options{Seed: uint64(i), IPv6: i%2 == 0, Start: 5 * time.Second, Packets: 60_000, SnapLen: 200})
			wantWhatAnalyzeFinds(t, path)
		})
	}
}

func TestReplayOfTheCorpusMatchesAnalyze(t *testing.T) {
	for _, folder := range []string{"attack", "benign", "worm"} {
		paths, err := filepath.Glob(filepath.Join(testenv.Captures(t), folder, "*.pcap*"))
		if err != nil || len(paths) == 0 {
			t.Fatalf("no captures in %s: %v", folder, err)
		}
		for _, path := range paths {
			t.Run(filepath.Base(path), func(t *testing.T) { t.Parallel(); wantWhatAnalyzeFinds(t, path) })
		}
	}
}

func TestEvidenceHasTheSecondsBeforeAndNoPayload(t *testing.T) {
	path, truth := generate(t, "udp-flood", scenario.Options{Seed: 1})
	r := newRig(t, open(t, path), "").start()
	pcapng, _, err := r.Store.Capture(t.Context(), r.finish()[0].ID)
	check(t, err)
	content, err := io.ReadAll(pcapng)
	check(t, err)
	check(t, os.WriteFile(path, content, 0o600))

	var times []int64
	var batch traffic.Batch
	for evidence := open(t, path); evidence.Read(&batch) == nil; {
		for _, record := range batch.Records {
			if times = append(times, record.Time); record.Captured > 0 {
				t.Fatalf("%d bytes of a payload were kept", record.Captured)
			}
		}
	}
	attack := truth.Attacks[0]
	if len(times) < 1000 || attack.Start.Sub(time.Unix(0, times[0])) < 5*time.Second || attack.End.Sub(time.Unix(0, slices.Max(times))) > time.Second {
		t.Errorf("%d frames from %v to %v, for an attack from %v to %v", len(times), time.Unix(0, slices.Min(times)), time.Unix(0, slices.Max(times)), attack.Start, attack.End)
	}
}

func TestTrafficIsRolledUp(t *testing.T) {
	path, truth := generate(t, "web", scenario.Options{Seed: 1, Duration: 70 * time.Second, Background: 500})
	r := newRig(t, open(t, path), "").start()
	r.finish()
	began := time.Unix(0, scenario.Epoch)
	minutes, err := r.Store.Traffic(t.Context(), incident.Incident{}.Target, began, began.Add(time.Hour), time.Minute)
	check(t, err)
	if len(minutes) != 2 || float64(minutes[0].Packets+minutes[1].Packets) < 0.97*float64(truth.Packets) {
		t.Errorf("got %+v for %d packets", minutes, truth.Packets)
	}
}
