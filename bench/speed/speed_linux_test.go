package main

import (
	"bytes"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/testenv"
)

func TestJobIsMeasuredAloneAndOffline(t *testing.T) {
	testenv.Root(t)
	testenv.Program(t, "time")
	ballast := bytes.Repeat([]byte{1}, 64<<20)
	s, err := measure(t.Context(), job{args: []string{"cat", "/proc/net/route"}})
	runtime.KeepAlive(ballast)
	if err != nil {
		t.Fatal(err)
	}
	if s.peakKiB == 0 || s.peakKiB > 16<<10 {
		t.Errorf("cat peaked at %d KiB, which is not its own size", s.peakKiB)
	}
	if bytes.Count(s.stdout, []byte("\n")) > 1 {
		t.Errorf("the job has routes:\n%s", s.stdout)
	}
}

func TestPeerMustReadEveryPacket(t *testing.T) {
	for output, complete := range map[string]bool{
		"i: pcap: read 1 file, 500 packets, 30000 bytes":  true,
		"i: pcap: read 1 file, 499 packets, 29940 bytes":  false,
		"i: suricata: Signal Received.  Stopping engine.": false,
	} {
		if err := checkCount(sample{stdout: []byte(output)}, peers[0].count, 500); (err == nil) != complete {
			t.Errorf("%q gives error %v", output, err)
		}
	}
}

func TestRatioIsToTheFastestRival(t *testing.T) {
	var out strings.Builder
	b := bench{packets: 1e6, out: &out}
	own := series{{cpu: 2 * time.Second}, {cpu: time.Second}}
	b.printComparison("bench-syn", own, []series{nil, {{cpu: 12 * time.Second}, {cpu: 8 * time.Second}}, {{cpu: time.Millisecond}}})
	for _, want := range []string{"| weir | 1.00 | 0.50 |", "suricata is not installed", "8.0 times as fast as the best run of nfpcapd", "worst is 4.0 times"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in\n%s", want, &out)
		}
	}
}
