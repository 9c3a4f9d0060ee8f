package live

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/traffic"
)

func threadTime(tb testing.TB) time.Duration {
	var t unix.Timespec
	check(tb, unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &t))
	return time.Duration(t.Nano())
}

// BenchmarkRead times Read alone, on rings that the kernel has filled.
func BenchmarkRead(b *testing.B) {
	for _, interfaces := range [][]string{{veth}, {veth, "veth1"}} {
		for _, size := range []int{60, 1500} {
			b.Run(fmt.Sprintf("interfaces=%d/bytes=%d", len(interfaces), size), func(b *testing.B) {
				r := newRig(b)
				check(b, r.Join("veth1"))
				r.open(Config{Workers: 1, RingMiB: 16}, interfaces...)
				s, frames := r.sender(r.Far, veth), [][]byte{ethernet("", segment(client, server, 0, strings.Repeat("x", size-54)))}
				var batch traffic.Batch
				var spent time.Duration
				for b.Loop() {
					_, err := s.Send(b.Context(), frames, 20_000, 0)
					check(b, err)
					_, err = r.capture.Next(b.Context())
					check(b, err)
					began := threadTime(b)
					for r.capture.Read(0, &batch) {
					}
					spent += threadTime(b) - began
				}
				b.ReportMetric(float64(spent)/float64(r.capture.Totals().Records), "ns/frame")
				b.ReportMetric(0, "ns/op")
			})
		}
	}
}

func TestReadDoesNotAllocate(t *testing.T) {
	r := newRig(t)
	r.open(Config{Workers: 1, RingMiB: 16}, veth)
	r.send(r.sender(r.Far, veth), numbered(20*batchRecords)...)
	time.Sleep(4 * lag)
	_, err := r.capture.Next(t.Context())
	check(t, err)
	var b traffic.Batch
	if n := testing.AllocsPerRun(10, func() { r.capture.Read(0, &b) }); n != 0 || len(b.Records) != batchRecords {
		t.Errorf("%v allocations for %d records", n, len(b.Records))
	}
}
