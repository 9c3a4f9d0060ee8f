package meter

import (
	"maps"
	"math"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/traffic"
)

// rig is an intake and a meter, with an observer that notes what it is shown.
type rig struct {
	*Meter
	intake *Intake
	random *rand.Rand
	time   time.Duration
	batch  traffic.Batch
	load   Load
	look   func(*Suspect, *Burst)
}

func (r *rig) Look(s *Suspect, b *Burst, _ Moment) {
	if r.look != nil {
		r.look(s, b)
	}
}

func (*rig) Tick() {}

func newRig(networks ...netip.Prefix) *rig {
	cfg := Config{Networks: networks, Seed: 1}
	r := &rig{intake: NewIntake(cfg), random: rand.New(rand.NewPCG(1, 1))}
	r.Meter = New(cfg, r)
	return r
}

// play sends packets at an even rate.
func (r *rig) play(seconds float64, rate int, next func(i int) traffic.Record) {
	for i, n := 0, int(seconds*float64(rate)); i < n; {
		r.batch.Reset()
		for ; i < n && len(r.batch.Records) < 1000; i++ {
			r.time += time.Second / time.Duration(rate)
			record := next(i)
			record.Time, record.WireLen = int64(r.time), 100
			r.batch.Records = append(r.batch.Records, record)
		}
		r.load.Reset()
		r.intake.Take(&r.batch, &r.load)
		r.Observe(&r.load)
	}
}

func addr(s string) traffic.Addr { return traffic.AddrFrom(netip.MustParseAddr(s)) }

func (r *rig) spoofedSYN(dst traffic.Addr) traffic.Record {
	return traffic.Record{
		Src: traffic.AddrFrom4(240<<24 + r.random.Uint32N(1<<27)), Dst: dst, SrcPort: 1024, DstPort: 80,
		Proto: traffic.TCP, TCPFlags: traffic.SYN, Marks: traffic.MarkTransport,
	}
}

// download is one connection in mid-stream, which proves itself by its second packet.
func download(dst traffic.Addr, i int) traffic.Record {
	return traffic.Record{
		Src: addr("198.51.100.1"), Dst: dst, SrcPort: 443, DstPort: 40000, Proto: traffic.TCP, TCPFlags: traffic.ACK,
		Seq: uint32(i) * 1000, PayloadLen: 1000, Window: 500, Marks: traffic.MarkTransport,
	}
}

var victim = addr("192.0.2.10")

func TestSuspicionIsTracedToTheFirstPacket(t *testing.T) {
	r := newRig()
	r.play(5, 10, func(int) traffic.Record { return r.spoofedSYN(victim) })
	began := r.Now()
	var onset int64
	var packets uint64
	r.look = func(s *Suspect, b *Burst) {
		if s.Prefix.IsSingleIP() {
			onset, packets = b.Onset, b.Earlier+b.Packets
		}
	}
	r.play(0.5, 10_000, func(int) traffic.Record { return r.spoofedSYN(victim) })
	r.Finish()
	if off := time.Duration(onset - began).Abs(); off > time.Millisecond || math.Abs(float64(packets)-5000) > 2 {
		t.Errorf("the onset is off by %v, with %d of 5000 packets", off, packets)
	}
}

func TestThinningKeepsRatesTrue(t *testing.T) {
	r := newRig()
	r.play(12, 200_000, func(i int) traffic.Record { return download(victim, i) })
	if r.intake.thinning.stride != widestThinning {
		t.Errorf("the stride is %d, want %d", r.intake.thinning.stride, widestThinning)
	}
	b, _ := r.reference(r.targets.locate(victim, false, 0))
	if usual := b.series[flow.ProvenTCP].level().Rate(); math.Abs(usual/200_000-1) > 0.02 {
		t.Errorf("the usual rate is %.0f, want 200,000", usual)
	}
	var sampled float64
	r.Sift(netip.MustParsePrefix("192.0.2.10/32"), func(k *Kept) bool {
		sampled += float64(k.Weight)
		return true
	})
	if math.Abs(sampled/2_400_000-1) > 0.05 {
		t.Errorf("the samples stand for %.0f packets, want 2,400,000", sampled)
	}
}

func TestSustainedRiseIsAChange(t *testing.T) {
	for rate, want := range map[int]bool{120: false, 900: false, 5000: true} {
		r := newRig()
		changed := false
		r.look = func(s *Suspect, b *Burst) { changed = changed || s.Prefix.IsSingleIP() && b.Change != nil }
		r.play(20, 100, func(i int) traffic.Record { return download(victim, i) })
		r.play(4, rate, func(i int) traffic.Record { return download(victim, 2000+i) })
		if changed != want {
			t.Errorf("a rise from 100 to %d packets/s: change %t, want %t", rate, changed, want)
		}
	}
}

func TestCrowdsOfAddressesDisplaceNoRealHost(t *testing.T) {
	for name, next := range map[string]func(r *rig, i int) traffic.Addr{
		"one packet each": func(r *rig, _ int) traffic.Addr {
			return traffic.Addr{Hi: 0x20010db8<<32 | uint64(r.random.Uint32()), Lo: 1}
		},
		"a burst each": func(_ *rig, i int) traffic.Addr { return traffic.AddrFrom4(10<<24 + uint32(i/20)) },
	} {
		r := newRig()
		r.play(10, 100, func(i int) traffic.Record { return download(victim, i) })
		r.play(2, 400_000, func(i int) traffic.Record {
			if i%4000 == 0 {
				return download(victim, 1000+i)
			}
			return r.spoofedSYN(next(r, i))
		})
		id := r.targets.locate(victim, false, 0)
		if _, source := r.reference(id); r.targets.at(id).key.addr != victim || source < Young {
			t.Errorf("%s: the host lost its baseline", name)
		}
		kept := 0
		r.Sift(netip.MustParsePrefix("192.0.2.10/32"), func(*Kept) bool { kept++; return true })
		if kept < 10 {
			t.Errorf("%s: the host has %d samples left", name, kept)
		}
	}
}

func TestFloodIsExaminedWhenSuspectsAreFull(t *testing.T) {
	r := newRig()
	mild := func(i int) traffic.Record { return r.spoofedSYN(traffic.AddrFrom4(10<<24 + uint32(i%400)<<16)) }
	r.play(1.5, 400*600, mild)
	if len(r.suspects) != MaxSuspects {
		t.Fatalf("%d suspects, want %d", len(r.suspects), MaxSuspects)
	}
	examined := false
	r.look = func(s *Suspect, _ *Burst) { examined = examined || s.Prefix == netip.MustParsePrefix("192.0.2.10/32") }
	r.play(0.4, 400*600, func(i int) traffic.Record {
		if i%11 == 0 {
			return r.spoofedSYN(victim)
		}
		return mild(i)
	})
	if !examined {
		t.Error("mild suspects hid a flood")
	}
}

func TestOwnNetworks(t *testing.T) {
	r := newRig(netip.MustParsePrefix("192.0.2.0/28"))
	remote := map[netip.Prefix]bool{}
	r.look = func(s *Suspect, _ *Burst) {
		if s.Prefix.IsSingleIP() {
			remote[s.Prefix] = s.Remote
		}
	}
	r.play(0.3, 9000, func(i int) traffic.Record {
		record := r.spoofedSYN([]traffic.Addr{victim, addr("192.0.2.99"), addr("203.0.113.1")}[i%3])
		if i%3 == 2 {
			record.Src, record.SrcPort = victim, uint16(i)
		}
		return record
	})
	want := map[netip.Prefix]bool{
		netip.MustParsePrefix("192.0.2.10/32"):  false,
		netip.MustParsePrefix("192.0.2.99/32"):  true,
		netip.MustParsePrefix("203.0.113.1/32"): true,
	}
	if !maps.Equal(remote, want) || r.Health().Foreign != 900 {
		t.Errorf("suspects %v and %d foreign packets, want %v and 900", remote, r.Health().Foreign, want)
	}
}

func TestSteadyTrafficAllocatesNothingPerPacket(t *testing.T) {
	r := newRig()
	flood := func(int) traffic.Record { return r.spoofedSYN(victim) }
	r.play(2, 100_000, flood)
	if n := testing.AllocsPerRun(1, func() { r.play(1, 100_000, flood) }); n > 50 {
		t.Errorf("100,000 packets took %v allocations", n)
	}
}

func TestSiftKeepsToOneIPVersion(t *testing.T) {
	r := newRig()
	r.play(1, 100, func(i int) traffic.Record { return download(victim, i) })
	r.Sift(netip.MustParsePrefix("::/64"), func(k *Kept) bool {
		t.Fatalf("::/64 holds a sample to %v", k.Dst)
		return true
	})
}
