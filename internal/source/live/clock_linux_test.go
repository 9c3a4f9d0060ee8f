package live

import (
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/traffic"
)

func TestFramesKeepTheirPlaceWhenTheWallClockSteps(t *testing.T) {
	const ms = int64(time.Millisecond)
	for _, step := range []int64{0, 3600_000 * ms, -3600_000 * ms, 500 * ms, -500 * ms} {
		c := newClock(epoch)
		c.tick(epoch+50*ms+step, 50*time.Millisecond)
		before, after := c.place(epoch+10*ms)-epoch, c.place(epoch+40*ms+step)-epoch
		if c.skew != step || before != 10*ms || after != 40*ms {
			t.Errorf("step %d: skew %d, frames at %d and %d", step, c.skew, before, after)
		}
		if got := c.place(2 * epoch); got != c.from {
			t.Errorf("step %d: a stamp from the far future is placed at %d", step, got)
		}
	}
}

func TestALongStopIsShortened(t *testing.T) {
	c := newClock(epoch)
	for i, stop := range []time.Duration{time.Hour, time.Hour + time.Second} {
		c.tick(epoch+int64(stop), stop)
		c.endAt(c.now)
		if want := epoch + longestRound + int64(i)*1e9; c.until != want || c.skew != int64(50*time.Minute) {
			t.Errorf("round %d ends at %d, want %d; skew %d", i, c.until, want, c.skew)
		}
	}
}

// The ring is laid out by hand: a test can neither step the clock nor make the kernel leave a hole.
func TestARingIsReadAcrossAHoleAndAStep(t *testing.T) {
	const ms, step, slot, mac = int64(time.Millisecond), -int64(time.Hour), 160, 92
	r := &ring{link: traffic.LinkEthernet, mem: make([]byte, 8192), blockSize: 4096, blocks: 2}
	stamps := []int64{5 * ms, 6 * ms, 0, 4 * ms, 15*ms + step, 45*ms + step}
	*r.block(0) = unix.TpacketHdrV1{Block_status: unix.TP_STATUS_USER, Num_pkts: uint32(len(stamps)), Offset_to_first_pkt: 48}
	for i, frame := range numbered(len(stamps)) {
		at, stamp := 48+i*slot, epoch+stamps[i]
		*r.frame(at) = unix.Tpacket3Hdr{
			Next_offset: slot, Sec: uint32(stamp / 1e9), Nsec: uint32(stamp % 1e9),
			Snaplen: 54, Len: 54, Status: unix.TP_STATUS_USER, Mac: mac,
		}
		copy(r.mem[at+mac:], frame)
	}
	*r.frame(48 + 2*slot) = unix.Tpacket3Hdr{Next_offset: slot, Snaplen: 1 << 30, Mac: 1 << 15}

	c := newClock(epoch)
	l := lane{rings: []*ring{r}, clock: &c, history: newHistory(1, 0)}
	l.history.countdown, l.history.now = 100, epoch
	for i, want := range [][]int64{{5, 6, 6, 15}, {45}} {
		now := int64(50+25*i) * ms
		r.survey()
		c.tick(epoch+now+step, time.Duration(now))
		c.endAt(c.now - int64(lag) + ms)
		var got []int64
		for b := new(traffic.Batch); l.read(b); {
			for _, record := range b.Records {
				got = append(got, (record.Time-epoch)/ms)
			}
		}
		if held := r.block(0).Block_status != unix.TP_STATUS_KERNEL; !slices.Equal(got, want) || held != (i == 0) {
			t.Errorf("round %d: frames at %v ms, want %v; block held: %v", i, got, want, held)
		}
	}
}
