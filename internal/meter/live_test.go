package meter

import (
	"encoding/hex"
	"math"
	"math/rand/v2"
	"net/netip"
	"testing"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/traffic"
)

var victimPrefix = netip.MustParsePrefix("192.0.2.10/32")

func usualTCP(r *rig) (float64, Source) {
	b, source := r.reference(r.targets.locate(victim, false, 0))
	return b.series[flow.ProvenTCP].level().Rate(), source
}

func TestBaselinesSurviveExport(t *testing.T) {
	before := newRig()
	before.play(90, 300, func(i int) traffic.Record { return download(victim, i) })
	first, known := before.ExportBaselines(2, false)
	second, _ := before.ExportBaselines(2, false)
	if none, _ := before.ExportBaselines(2, false); known != 3 || len(first) != 2 || len(second) != 1 || len(none) != 0 {
		t.Fatalf("%d baselines came out as %d, %d and %d", known, len(first), len(second), len(none))
	}
	after, moved := newRig(), newRig(netip.MustParsePrefix("203.0.113.0/24"))
	for _, page := range []map[netip.Prefix][]byte{first, second} {
		for target, data := range page {
			if after.RestoreBaseline(target, data) != nil || moved.RestoreBaseline(target, data) != nil || moved.RestoreBaseline(target, data[:len(data)-1]) == nil {
				t.Errorf("%s: a whole baseline is refused, or a cut one taken", target)
			}
		}
	}
	after.play(5, 300, func(i int) traffic.Record { return download(victim, i) })
	if rate, source := usualTCP(after); math.Abs(rate-300) > 10 || source != Established {
		t.Errorf("the usual rate is %.0f, from source %d", rate, source)
	}
	if _, known := moved.ExportBaselines(0, false); known != 0 {
		t.Errorf("%d baselines of other networks were restored", known)
	}
}

// Stored baselines must open in every later release. This one is 100 s at e^5 - 1 packets a second.
func TestBaselineOfFormat1(t *testing.T) {
	data, _ := hex.DecodeString("01" + "64000000" + "0100000000000000" + "0000a040" + "0000c841" + "0000a040" + "0000c841" + "0000c040")
	r := newRig()
	err := r.RestoreBaseline(victimPrefix, data)
	if rate, source := usualTCP(r); err != nil || math.Abs(rate-math.Expm1(5)) > 0.01 || source != Established {
		t.Errorf("error %v, rate %v, source %d", err, rate, source)
	}
	if flow.Signals != 25 || classes != 6 {
		t.Error("the series have changed: raise baselineFormat, and convert the old one")
	}
}

func TestTrustedSourcesRaiseNoSuspicion(t *testing.T) {
	r := newRig()
	r.Configure(Config{Trusted: []netip.Prefix{netip.MustParsePrefix("240.0.0.0/4")}})
	doubtful := 0
	r.look = func(_ *Suspect, b *Burst) {
		if b.Signal.Doubtful() {
			doubtful++
		}
	}
	flood := func(int) traffic.Record { return r.spoofedSYN(victim) }
	r.play(1, 10_000, flood)
	trusted := doubtful
	r.Configure(Config{})
	if r.play(1, 10_000, flood); trusted > 0 || doubtful == 0 {
		t.Errorf("%d looks while trusted, and %d after", trusted, doubtful)
	}
}

func TestMergeKeepsEveryPacketAndTimeInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		loads, total := make([]*Load, 1+random.IntN(4)), 0
		for i := range loads {
			l, step := &Load{until: random.Int64N(1e8)}, 1+random.Int64N(1e6)
			for n, now := random.IntN(300), int64(0); n > 0; n-- {
				now += random.Int64N(step)
				p := packet{Record: traffic.Record{Time: now, Seq: uint32(now)}}
				if random.IntN(9) == 0 {
					l.packets = append(l.packets, p)
					l.packets[len(l.packets)-1].Marks = traffic.MarkCarrier
				}
				l.packets = append(l.packets, p)
			}
			loads[i], total = l, total+len(l.packets)
		}
		var now int64
		visit := func(part *Load) {
			for i, p := range part.packets {
				if p.Time < now || p.Time-int64(p.Seq) > TickLength/100 || p.Has(traffic.MarkCarrier) && i+1 == len(part.packets) {
					t.Fatalf("a packet of time %d has %d after %d, or is a carrier that ends a part", p.Seq, p.Time, now)
				}
				now, total = p.Time, total-1
			}
			now = part.until
		}
		Merge(loads, visit)
		for _, l := range loads {
			l.Compact()
			l.until = math.MaxInt32
		}
		Merge(loads, visit)
		if total != 0 || now != math.MaxInt32 {
			t.Fatalf("%d packets are missing, and it ends at %d", total, now)
		}
	}
}

func TestASampledFloodKeepsItsSizeAndSources(t *testing.T) {
	for _, sources := range []uint32{50, 2000, 1 << 27} {
		r := newRig()
		var packets, found, probes float64
		r.look = func(s *Suspect, b *Burst) {
			if s.Prefix == victimPrefix {
				packets, found, probes = float64(b.Packets), b.Sources(), float64(len(b.Probes))
			}
		}
		r.play(0.9, 2000, func(int) traffic.Record {
			record := r.spoofedSYN(victim)
			record.Src, record.Others = traffic.AddrFrom4(240<<24+r.random.Uint32N(sources)), 63
			return record
		})
		r.Finish()
		if math.Abs(packets/(0.9*2000*64)-1) > 0.01 || math.Abs(found/min(float64(sources), packets)-1) > 0.15 || probes < 200 {
			t.Errorf("%d sources: %v packets from %v, with %v probes", sources, packets, found, probes)
		}
	}
}
