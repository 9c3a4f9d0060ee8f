package live

import (
	"os"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/traffic"
)

const veth = testenv.Link

// rig is a test that runs in the near namespace of a pair.
type rig struct {
	testing.TB
	*testenv.Pair
	capture *Capture
	until   int64
	heavy   bool // some round was
}

type seen struct {
	traffic.Record
	lane int
}

func newRig(tb testing.TB) *rig {
	r := &rig{TB: tb, Pair: testenv.Namespaces(tb)}
	r.Near.Enter(tb)
	return r
}

func (r *rig) open(cfg Config, interfaces ...string) {
	r.Helper()
	c, err := Open(interfaces, false, cfg)
	check(r, err)
	r.Cleanup(func() { check(r, c.Close()) })
	r.capture, r.until = c, 0
}

func (r *rig) sender(from *testenv.Namespace, name string) *testenv.Sender {
	r.Helper()
	s, err := from.Sender(name)
	check(r, err)
	r.Cleanup(func() { s.Close() })
	return s
}

func (r *rig) send(s *testenv.Sender, frames ...[]byte) {
	r.Helper()
	_, err := s.Send(r.Context(), frames, len(frames), 0)
	check(r, err)
}

// round drains the lanes side by side, and checks what every round promises about time.
func (r *rig) round() (all []seen) {
	r.Helper()
	round, err := r.capture.Next(r.Context())
	check(r, err)
	lanes := make([][]seen, r.capture.Lanes())
	var wg sync.WaitGroup
	for lane := range lanes {
		wg.Go(func() {
			var b traffic.Batch
			for r.capture.Read(lane, &b) {
				for _, record := range b.Records {
					lanes[lane] = append(lanes[lane], seen{record, lane})
				}
			}
		})
	}
	wg.Wait()
	for _, lane := range lanes {
		last := r.until + 1
		for _, s := range lane {
			if s.Time < last || s.Time > round.Until {
				r.Fatalf("time %d after %d, in the round (%d, %d]", s.Time, last, r.until, round.Until)
			}
			last = s.Time
		}
		all = append(all, lane...)
	}
	r.until, r.heavy = round.Until, r.heavy || round.Heavy
	return all
}

func (r *rig) readUntil(what string, done func([]seen) bool) (all []seen) {
	r.Helper()
	for deadline := time.Now().Add(10 * time.Second); !done(all); all = append(all, r.round()...) {
		if time.Now().After(deadline) {
			r.Fatalf("still waiting for %s after %d records: %+v", what, len(all), r.capture.Totals())
		}
	}
	return all
}

// drain reads what has been sent so far.
func (r *rig) drain() []seen {
	r.Helper()
	end := time.Now().Add(100 * time.Millisecond).UnixNano()
	return r.readUntil("the ring to empty", func([]seen) bool { return r.until > end })
}

func (r *rig) waitUntilUp(up bool) []seen {
	r.Helper()
	return r.readUntil("the interface", func([]seen) bool { return r.capture.Totals().Interfaces[0].Up == up })
}

// tun makes a device that receives what is written to the file.
func (r *rig) tun(name string, kind int) *os.File {
	r.Helper()
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC, 0)
	check(r, err)
	file := os.NewFile(uintptr(fd), name)
	r.Cleanup(func() { file.Close() })
	request, err := unix.NewIfreq(name)
	check(r, err)
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	check(r, unix.IoctlIfreq(fd, unix.TUNSETIFF, request))
	check(r, unix.IoctlSetInt(fd, unix.TUNSETLINK, kind))
	check(r, r.Near.IP("link set "+name+" addrgenmode none", "link set "+name+" up"))
	return file
}
