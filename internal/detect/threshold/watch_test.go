package threshold

import (
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/meter"
	"github.com/weir/weir/internal/traffic"
)

func addr(s string) traffic.Addr { return traffic.AddrFrom(netip.MustParseAddr(s)) }

var victim, neighbour, stranger, friend = addr("10.0.0.1"), addr("10.0.1.1"), addr("198.51.100.1"), addr("203.0.113.1")

// rig is a real intake and a watch over 10.0.0.0/8.
type rig struct {
	*Watch
	intake *meter.Intake
	load   *meter.Load
	random *rand.Rand
	time   time.Duration
	found  []incident.Finding
}

func newRig(sets ...Set) *rig {
	isOwn := func(a traffic.Addr) bool { return uint32(a.Lo)>>24 == 10 }
	return &rig{
		Watch:  New(sets, isOwn, func(a traffic.Addr) bool { return a == friend }),
		intake: meter.NewIntake(meter.Config{Seed: 1}), load: meter.NewLoad(), random: rand.New(rand.NewPCG(1, 1)),
	}
}

func global(rules ...Rule) Set { return Set{Rules: rules} }

func group(name, networks string, rules ...Rule) Set {
	set := Set{Group: name, Rules: rules}
	for n := range strings.FieldsSeq(networks) {
		set.Networks = append(set.Networks, netip.MustParsePrefix(n))
	}
	return set
}

// play sends 100-byte packets at an even rate.
func (r *rig) play(seconds float64, rate int, next func(i int) traffic.Record) {
	var batch traffic.Batch
	for i, n := 0, int(seconds*float64(rate)); i < n; {
		batch.Reset()
		for ; i < n && len(batch.Records) <= rate/100; i++ {
			record := next(i)
			record.Time, record.WireLen = int64(r.time), 100
			batch.Records = append(batch.Records, record)
			r.time += time.Second / time.Duration(rate)
		}
		r.load.Reset()
		r.intake.Take(&batch, r.load)
		r.Observe(r.load)
		r.collect()
	}
}

func (r *rig) collect() []incident.Finding {
	r.found = append(r.found, r.Findings(func(reading int64) time.Time { return time.Unix(0, reading).Add(-24 * time.Hour) })...)
	return r.found
}

func (r *rig) idle(seconds float64) { r.play(seconds, 10, udp(stranger, stranger)) }

// targets lists what has been reported, once each.
func (r *rig) targets() string {
	var names []string
	for _, f := range r.found {
		names = append(names, f.Incident.Target.String())
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), " ")
}

func udp(src, dst traffic.Addr) func(int) traffic.Record {
	return func(int) traffic.Record {
		return traffic.Record{Src: src, Dst: dst, SrcPort: 4000, DstPort: 5000, Proto: traffic.UDP, Marks: traffic.MarkTransport}
	}
}

func download(dst traffic.Addr, i int) traffic.Record {
	return traffic.Record{
		Src: stranger, Dst: dst, SrcPort: 443, DstPort: 40000, Proto: traffic.TCP, TCPFlags: traffic.ACK,
		Seq: uint32(i) * 10, PayloadLen: 10, Window: 500, Marks: traffic.MarkTransport,
	}
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func TestAFindingFromStartToEnd(t *testing.T) {
	r := newRig(global(Rule{Name: "packets", PPS: 1000}, Rule{Name: "bits", Vector: "udp", BPS: 4e6}))
	r.play(3, 1000, udp(stranger, victim))
	expect(t, "findings at the limit", len(r.found), 0)
	r.play(0.2, 10_000, udp(stranger, victim))
	expect(t, "findings", len(r.found), 1)
	expect(t, "detected", r.found[0].Incident.Detected.UnixMilli(), 3100)
	r.play(99.8, 10_000, udp(stranger, victim))
	r.play(29, 100, udp(stranger, victim))
	expect(t, "reports", len(r.found), 2+12)
	r.idle(3)

	last := r.found[len(r.found)-1]
	inc := last.Incident
	expect(t, "key", last.Key, r.found[0].Key)
	expect(t, "state", inc.State, incident.Ended)
	expect(t, "ends", inc.Source.String()+" "+inc.Target.String()+" "+inc.Protocol, "198.51.100.1/32 10.0.0.1/32 udp")
	expect(t, "times", [2]int64{inc.Start.UnixMilli(), inc.End.UnixMilli()}, [2]int64{3000, 102_999})
	expect(t, "volume", [4]uint64{inc.Packets, inc.Bytes, inc.PeakPPS, inc.PeakBPS}, [4]uint64{1e6, 1e8, 1e4, 8e6})
	expect(t, "timeline", [4]float64{inc.Timeline.StepSeconds, float64(len(inc.Timeline.PPS)), slices.Min(inc.Timeline.PPS), slices.Max(inc.Timeline.PPS)}, [4]float64{2, 50, 1e4, 1e4})
	expect(t, "evidence", inc.Evidence[1].Text, `rule "bits" (udp traffic) is broken: 8 Mbit/s against a limit of 4 Mbit/s`)
	expect(t, "leftovers", len(r.breaches)+len(r.open), 0)
}

func TestARuleWaitsForItsSeconds(t *testing.T) {
	r := newRig(global(Rule{Name: "r", PPS: 500, For: 5 * time.Second}))
	for range 3 {
		r.play(4, 1000, udp(stranger, victim))
		r.time += time.Second
	}
	expect(t, "findings of short runs", len(r.found), 0)
	r.play(5, 1000, udp(stranger, victim))
	r.Finish()
	inc := r.collect()[1].Incident
	expect(t, "start, detection and packets", [3]int64{inc.Start.UnixMilli(), inc.Detected.UnixMilli(), int64(inc.Packets)}, [3]int64{15_000, 19_500, 5000})
}

func TestWhoGetsWhichRule(t *testing.T) {
	r := newRig(
		group("big", "10.1.0.0/16", Rule{Name: "r", PPS: 1e6}), group("plain", "10.1.1.0/24"),
		group("strict", "10.2.0.0/16", Rule{Name: "own", PPS: 10}), global(Rule{Name: "r", PPS: 500}),
	)
	for _, host := range []string{"10.0.0.1", "10.1.0.1", "10.1.1.1", "10.2.0.1", "192.0.2.1"} {
		r.play(1, 1000, udp(stranger, addr(host)))
	}
	r.play(1, 1000, udp(friend, neighbour))
	expect(t, "targets", r.targets(), "10.0.0.1/32 10.1.1.1/32 10.2.0.1/32")
	expect(t, "rules broken in strict", len(r.found[len(r.found)-1].Incident.Evidence), 2)
}

func TestVectors(t *testing.T) {
	for want, tt := range map[string]struct {
		traffic.Record
		flow.Signal
	}{
		"all tcp":                              {traffic.Record{Proto: traffic.TCP, TCPFlags: traffic.SYN | traffic.ACK}, flow.ProvenTCP},
		"all tcp syn unproven":                 {traffic.Record{Proto: traffic.TCP, TCPFlags: traffic.SYN}, flow.SYN},
		"all udp dns":                          {traffic.Record{Proto: traffic.UDP, DstPort: 53}, flow.ProvenUDP},
		"all udp fragment reflection unproven": {traffic.Record{Proto: traffic.UDP, Fragment: traffic.FirstFragment}, flow.Reflected},
		"all icmp":                             {traffic.Record{Proto: traffic.ICMPv6, Marks: traffic.MarkIPv6}, flow.ProvenOther},
		"all other":                            {traffic.Record{Proto: traffic.GRE}, flow.ProvenOther},
	} {
		var got []string
		for i, v := range vectors {
			if vectorsOf(&tt.Record, flow.Verdict{Signal: tt.Signal})>>i&1 != 0 {
				got = append(got, string(v))
			}
		}
		expect(t, "vectors", strings.Join(got, " "), want)
	}
}

func TestOutboundFlows(t *testing.T) {
	r := newRig(global(Rule{Name: "r", Direction: incident.Outbound, Flows: 500}))
	r.play(1, 5000, udp(victim, stranger))
	expect(t, "findings of one flow", len(r.found), 0)
	r.play(1, 1000, func(i int) traffic.Record { return udp(victim, traffic.AddrFrom4(240<<24+uint32(i)))(i) })
	r.play(1, 1000, func(i int) traffic.Record {
		p := udp(neighbour, stranger)(i)
		p.SrcPort += uint16(i)
		return p
	})
	expect(t, "targets", r.targets(), "0.0.0.0/0 198.51.100.1/32")
	expect(t, "own end", r.found[0].Incident.Own(), hostPrefix(victim))
}

func TestTotals(t *testing.T) {
	spread := func(i int) traffic.Record { // two thirds go to 10.0.1.0/25
		return udp(stranger, traffic.AddrFrom4(10<<24+uint32(min(i%3, 1)<<8+i%128)))(i)
	}
	total := Rule{Name: "r", Per: Total, PPS: 900}
	for want, set := range map[string]Set{"10.0.1.0/24": group("g", "10.0.0.0/24 10.0.1.0/24", total), "10.0.1.0/25": global(total)} {
		r := newRig(set)
		r.play(2, 1000, spread)
		expect(t, "targets", r.targets(), want)
	}
}

func TestTunnels(t *testing.T) {
	r := newRig(global(Rule{Name: "r", PPS: 100}))
	send := func(from func(int) traffic.Addr, inside traffic.Addr) {
		var batch traffic.Batch
		for i := range 200 {
			inner := udp(stranger, inside)(i)
			inner.Marks |= traffic.MarkTunnelled
			batch.Records = append(batch.Records, traffic.Record{Src: from(i), Dst: friend, Proto: traffic.GRE, Marks: traffic.MarkCarrier}, inner)
		}
		r.load.Reset()
		r.intake.Take(&batch, r.load)
		r.Observe(r.load)
		r.collect()
	}
	send(func(i int) traffic.Addr { return traffic.AddrFrom4(240<<24 + uint32(i)) }, neighbour)
	send(func(int) traffic.Addr { return stranger }, victim)
	expect(t, "targets", r.targets(), "10.0.0.1/32")
}

func TestSamplingNoiseBreaksNoRule(t *testing.T) {
	r := newRig(group("over", "10.0.0.99/32", Rule{Name: "r", PPS: 8500}), global(Rule{Name: "r", PPS: 10_500}))
	r.play(60.005, 100_000, func(i int) traffic.Record { return download(traffic.AddrFrom4(10<<24+90+r.random.Uint32N(10)), i) })
	heaviest := uint32(0)
	r.load.Each(func(_ *traffic.Record, _ flow.Verdict, weight uint32) { heaviest = max(heaviest, weight) })
	expect(t, "weight", heaviest, 64)
	expect(t, "targets", r.targets(), "10.0.0.99/32")
}

func TestAModestExcessShowsThroughSampling(t *testing.T) {
	r := newRig()
	traffic10k := func(i int) traffic.Record { return download(traffic.AddrFrom4(10<<24+r.random.Uint32N(10)), i) }
	r.play(15, 100_000, traffic10k)
	r.SetRules([]Set{global(Rule{Name: "r", PPS: 8700})})
	r.play(30, 100_000, traffic10k)
	expect(t, "hosts found", len(strings.Fields(r.targets())), 10)
}

func TestASprayHidesNoHeavyHost(t *testing.T) {
	r := newRig(global(Rule{Name: "r", PPS: 1000}))
	r.play(2, 1_000_000, func(i int) traffic.Record {
		if i%800 == 0 {
			return udp(stranger, victim)(i)
		}
		return udp(stranger, traffic.AddrFrom4(10<<24+r.random.Uint32N(1<<24)))(i)
	})
	expect(t, "targets", r.targets(), "10.0.0.1/32")
	expect(t, "breaches", len(r.breaches), 1)
}

func TestCaps(t *testing.T) {
	r := newRig(global(Rule{Name: "r", PPS: 1}))
	r.play(2, 200_000, func(i int) traffic.Record { return udp(stranger, traffic.AddrFrom4(10<<24+uint32(i/4)))(i) })
	if len(r.found) != maxFindings || len(r.breaches) > maxBreaches || r.Refused == 0 {
		t.Errorf("%d findings, %d breaches, %d refused", len(r.found), len(r.breaches), r.Refused)
	}
}

func TestReload(t *testing.T) {
	stays := group("a", "10.0.0.0/24", Rule{Name: "r", PPS: 100})
	r := newRig(stays, group("b", "10.0.1.0/24", Rule{Name: "r", PPS: 100}))
	r.play(1, 1000, udp(stranger, victim))
	r.play(1, 1000, udp(stranger, neighbour))
	stays.Rules[0].PPS = 200
	r.SetRules([]Set{stays})
	r.play(1, 1000, udp(stranger, victim))
	r.SetRules(nil)
	r.play(1, 1000, udp(stranger, victim))
	expect(t, "reports", len(r.found), 4)
	for i, started := range []int{1, 0} {
		expect(t, "key", r.found[2+i].Key, r.found[started].Key)
		expect(t, "state", r.found[2+i].Incident.State, incident.Ended)
	}
	expect(t, "packets across the reload", r.found[3].Incident.Packets, 2000)
}

func TestRates(t *testing.T) {
	for text, want := range map[string]Rate{"20000": 2e4, "20k": 2e4, "20 K": 2e4, "1.5M": 1.5e6, "1g": 1e9, "1e6": 1e6, "": 0, "0": 0, "-1k": 0, "NaN": 0, "inf": 0, "10MB": 0, "1,5M": 0, "1kk": 0} {
		var got Rate
		if err := got.UnmarshalText([]byte(text)); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}

func BenchmarkObserve(b *testing.B) {
	r := newRig(group("g", "10.0.0.0/16"), global(Rule{Name: "a", PPS: math.MaxFloat32}, Rule{Name: "b", Vector: "syn", PPS: 1}))
	r.play(0.01, 400_000, func(i int) traffic.Record { return udp(stranger, traffic.AddrFrom4(10<<24+uint32(i%256)))(i) })
	b.ReportAllocs()
	for b.Loop() {
		r.Observe(r.load)
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N)/4000, "ns/packet")
}
