package scenario

import (
	"testing"
	"time"

	"github.com/weir/weir/internal/traffic"
)

func TestInboundOnlyKeepsExactlyTheInboundFrames(t *testing.T) {
	o := Options{Seed: 5, Duration: 3 * time.Second}
	full, truth := collect(mustNew(t, "busy", o))
	o.InboundOnly = true
	got, _ := collect(mustNew(t, "busy", o))
	n := 0
	for _, f := range full {
		if within(truth.Networks, f.Dst.Netip()) {
			if n >= len(got) || string(got[n].Data) != string(f.Data) {
				t.Fatalf("inbound frame %d differs", n)
			}
			n++
		}
	}
	if n != len(got) || n == len(full) {
		t.Errorf("kept %d of %d frames, want %d", len(got), len(full), n)
	}
}

func isQuery(f *seen) bool  { return f.DstPort == portDNS }
func isAnswer(f *seen) bool { return f.SrcPort == portDNS }

func TestLosses(t *testing.T) {
	for _, c := range []struct {
		name             string
		o                Options
		queries, answers float64
	}{
		{"dns-server", Options{ReplyLoss: 0.5}, 1, 0.5},
		{"resolver", Options{ReplyLoss: 0.5, LossByFlow: true}, 1, 0.5},
		{"resolver", Options{OutboundLoss: 0.25}, 0.75, 1},
	} {
		c.o.Duration = 4 * time.Second
		full, _ := collect(mustNew(t, c.name, Options{Duration: c.o.Duration}))
		got, _ := collect(mustNew(t, c.name, c.o))
		wantNear(t, c.name+" queries kept", float64(count(got, isQuery))/float64(count(full, isQuery)), c.queries, 0.06)
		wantNear(t, c.name+" answers kept", float64(count(got, isAnswer))/float64(count(full, isAnswer)), c.answers, 0.06)
	}
}

func TestLossByFlowIsAllOrNothing(t *testing.T) {
	replies := func(o Options) map[uint64]int {
		o.Duration = 5 * time.Second
		frames, _ := collect(mustNew(t, "web", o))
		flows := map[uint64]int{}
		for _, f := range frames {
			if f.SrcPort == portHTTP {
				flows[flowHash(f.Src, f.Dst, f.SrcPort, f.DstPort, f.Proto)]++
			}
		}
		return flows
	}
	full, got := replies(Options{}), replies(Options{ReplyLoss: 0.5, LossByFlow: true})
	for flow, n := range got {
		if n != full[flow] {
			t.Fatalf("a flow kept %d of its %d replies", n, full[flow])
		}
	}
	wantNear(t, "flows kept", float64(len(got))/float64(len(full)), 0.5, 0.3)
}

// Skipping ahead must give what a sampler that saw every packet would.
func TestSamplingKeepsTheMixOfPackets(t *testing.T) {
	shares := func(sample int) (kinds [8]float64, total float64) {
		var b traffic.Batch
		o := Options{Background: 50_000 * float64(sample), Sample: sample, Duration: 4 * time.Second, SnapLen: 96}
		for f := range mustNew(t, "quic-server", o).Frames {
			b.Reset()
			b.DecodeFrame(traffic.LinkEthernet, f.Time, f.Data, uint32(f.WireLen))
			r := &b.Records[0]
			for i, is := range [...]bool{
				r.TCPFlags&traffic.SYN != 0, r.TCPFlags&traffic.FIN != 0, r.App == traffic.AppQUICInitial, r.DstPort == portHTTPS,
				r.Proto == traffic.TCP && r.PayloadLen > 1000, r.Proto == traffic.UDP && r.PayloadLen > 1000, r.SrcPort == portDNS, true,
			} {
				if is {
					kinds[i]++
				}
			}
			total++
		}
		return kinds, total
	}
	full, fullTotal := shares(1)
	sampled, total := shares(100)
	wantNear(t, "sampled packets", total, fullTotal, 0.05)
	for i := range full {
		wantNear(t, "share of a kind of packet", sampled[i]/total, full[i]/fullTotal, 0.12)
	}
}

func TestSampledLongFlows(t *testing.T) {
	truth := truthOf(t, "download", Options{Sample: 1000, Background: NoBackground, Rate: 1e6, Start: AlreadyRunning, Duration: 10 * time.Second})
	wantNear(t, "packets", float64(truth.Packets), 10_000, 0.05)
}
