package scenario

import (
	"fmt"
	"testing"
	"time"

	"github.com/weir/weir/internal/traffic"
)

func truthOf(t *testing.T, name string, o Options) Truth {
	t.Helper()
	return mustNew(t, name, o).Play(All, func(Frame) bool { return true })
}

func sinceEpoch(t time.Time) time.Duration { return time.Duration(t.UnixNano() - Epoch) }

func TestFloodsKeepTheirRateAndTimes(t *testing.T) {
	for i, v := range vectors {
		if v.holdingRate > 0 {
			continue
		}
		o := Options{Seed: uint64(i), Rate: 15_000, Start: time.Second, Length: 3 * time.Second, Duration: 9 * time.Second, Background: NoBackground}
		a := truthOf(t, v.name, o).Attacks[0]
		wantNear(t, v.name+" packets", float64(a.Packets), 45_000, 0.12)
		wantNear(t, v.name+" start", sinceEpoch(a.Start).Seconds(), 1.02, 0.02)
		if lag := a.Reaches10k.Sub(a.Start); lag < 0 || lag > time.Second {
			t.Errorf("%s reaches 10,000 packets/s after %v", v.name, lag)
		}
	}
}

func TestReaches10k(t *testing.T) {
	ramp := truthOf(t, "ramp", Options{Rate: 20_000, Start: time.Second, Length: 10 * time.Second}).Attacks[0]
	wantNear(t, "time at which a ramp passes half its peak", sinceEpoch(ramp.Reaches10k).Seconds(), 5.5, 0.2)
	if weak := truthOf(t, "udp-flood", Options{Rate: 7000}).Attacks[0]; !weak.Reaches10k.IsZero() {
		t.Errorf("7,000 packets/s reached 10,000 at %v", weak.Reaches10k)
	}
}

func TestAlreadyRunningHasNoPeacetime(t *testing.T) {
	for _, name := range []string{"syn-flood", "http-flood", "connection-flood", "pulses"} {
		a := truthOf(t, name, Options{Start: AlreadyRunning, Duration: time.Second}).Attacks[0]
		if at := sinceEpoch(a.Start); at > 100*time.Millisecond {
			t.Errorf("%s begins at %v", name, at)
		}
	}
}

func TestBenignRatesAreSteadyFromTheStart(t *testing.T) {
	for _, e := range Catalog() {
		if !e.Attack && !e.Surge && !e.Benchmark {
			truth := truthOf(t, e.Name, Options{Background: 10_000, Duration: 3 * time.Second})
			wantNear(t, e.Name+" packets", float64(truth.Packets), 30_000, 0.15)
		}
	}
}

func TestSurgesAreAHundredTimesTheBaseline(t *testing.T) {
	for _, name := range []string{"download", "quic-download", "flash-crowd"} {
		perSecond := map[int64]float64{}
		for f := range mustNew(t, name, Options{}).Frames {
			perSecond[(f.Time-Epoch)/4e9] += 0.25
		}
		wantNear(t, name+" baseline", (perSecond[0]+perSecond[1]+perSecond[2]+perSecond[3]+perSecond[4])/5, 200, 0.4)
		wantNear(t, name+" surge", perSecond[6], 20_000, 0.15)
	}
}

func TestFixedTuple(t *testing.T) {
	for _, e := range Catalog() {
		if !e.FixedTuple {
			continue
		}
		frames, _ := collect(mustNew(t, e.Name, Options{FixedTuple: true, Start: AlreadyRunning, Packets: 500, Background: NoBackground}))
		flows := map[uint64]bool{}
		for _, f := range frames {
			if f.Attack && f.Fragment != traffic.LaterFragment {
				flows[flowHash(f.Src, f.Dst, f.SrcPort, f.DstPort, f.Proto)] = true
			}
		}
		if len(flows) > 1 || len(frames) != 500 {
			t.Errorf("%s: %d five-tuples in %d frames", e.Name, len(flows), len(frames))
		}
	}
}

// In a connection whose handshake was seen, data leaves no gap and only sent data is acknowledged.
func TestTCPSequenceNumbers(t *testing.T) {
	type direction struct {
		src, dst         traffic.Addr
		srcPort, dstPort uint16
	}
	for _, name := range []string{"web", "download", "idle-connections", "http-flood", "slow-body", "slow-read"} {
		o := Options{Seed: 3, Packets: 30_000}
		frames, _ := collect(mustNew(t, name, o))
		next, checked := map[direction]uint32{}, 0
		for _, f := range frames {
			if f.Proto != traffic.TCP || f.TCPFlags&traffic.RST != 0 {
				continue
			}
			way := direction{f.Src, f.Dst, f.SrcPort, f.DstPort}
			expected, open := next[way]
			sent, peerOpen := next[direction{f.Dst, f.Src, f.DstPort, f.SrcPort}]
			if f.TCPFlags&traffic.SYN != 0 {
				next[way] = f.Seq + 1
			}
			if !open || !peerOpen || f.TCPFlags&traffic.SYN != 0 {
				continue
			}
			probe := f.PayloadLen == 0 && f.Seq == expected-1
			if f.Seq != expected && !probe || int32(f.Ack-sent) > 0 {
				t.Fatalf("%s: %+v: want seq %d and ack up to %d", name, f.Record, expected, sent)
			}
			next[way] += uint32(f.PayloadLen) + uint32(f.TCPFlags&traffic.FIN)
			checked++
		}
		if checked < 10_000 {
			t.Errorf("%s: only %d segments checked", name, checked)
		}
	}
}

func TestFragmentsJoinIntoAValidDatagram(t *testing.T) {
	for _, ipv6 := range []bool{false, true} {
		w := newWorld(1, ipv6, 0)
		whole := packet{src: w.outsideAddr(1, 2), dst: w.victim.addr, proto: traffic.UDP, body: payload{size: 4000}, salt: 7}
		builder, skip := newWire(1), ipHeaderLen(whole.src)
		want := builder.appendIP(nil, &whole)[skip:]
		if ipv6 {
			skip += fragmentHeaderLen
		}
		var got []byte
		for _, piece := range fragments(whole, 1492) {
			got = append(got, builder.appendIP(nil, &piece)[skip:]...)
		}
		if string(got) != string(want) {
			t.Errorf("ipv6=%v: pieces join into %d bytes that are not the datagram's %d", ipv6, len(got), len(want))
		}
	}
}

func TestDemoIsSmall(t *testing.T) {
	truth := truthOf(t, "demo", Options{})
	wantNear(t, "seconds", truth.End.Sub(truth.Start).Seconds(), 60, 0.01)
	if got := fmt.Sprint(truth.Attacks[0].Vectors); truth.Packets >= 400_000 || got != "[ntp-reflection syn-flood]" {
		t.Errorf("%d packets and vectors %s", truth.Packets, got)
	}
}

func TestBenchmarkWorkloads(t *testing.T) {
	const n = 200_000
	var tcp, udp, ipv6 float64
	var b traffic.Batch
	truth := mustNew(t, "bench-mixed", Options{Packets: n}).Play(All, func(f Frame) bool {
		b.Reset()
		b.DecodeFrame(traffic.LinkEthernet, f.Time, f.Data, uint32(f.WireLen))
		switch r := &b.Records[0]; r.Proto {
		case traffic.TCP:
			tcp++
		case traffic.UDP:
			udp++
		}
		if b.Records[0].Has(traffic.MarkIPv6) {
			ipv6++
		}
		return true
	})
	wantNear(t, "TCP share", tcp/n, 0.8, 0.02)
	wantNear(t, "UDP share", udp/n, 0.18, 0.05)
	wantNear(t, "IPv6 share", ipv6/n, 0.1, 0.05)
	wantNear(t, "seconds", truth.End.Sub(truth.Start).Seconds(), 2, 0.01)

	syn := truthOf(t, "bench-syn", Options{Packets: n})
	if syn.Packets != n || syn.Bytes != 60*n || syn.Attacks[0].Target != benchVictim {
		t.Errorf("bench-syn: %+v", syn)
	}
	wantNear(t, "bench-syn seconds", syn.End.Sub(syn.Start).Seconds(), 0.2, 0.01)
}
