package mine

import (
	"math/rand/v2"
	"net/netip"
	"testing"

	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/traffic"
)

const (
	syn, ack, psh, rst = traffic.SYN, traffic.ACK, traffic.PSH, traffic.RST
)

// world makes samples of traffic to one victim.
type world struct {
	*rand.Rand
	victim netip.Prefix
}

func newWorld() *world {
	return &world{rand.New(rand.NewPCG(1, 2)), netip.MustParsePrefix("192.0.2.10/32")}
}

func addr(s string) traffic.Addr { return traffic.AddrFrom(netip.MustParseAddr(s)) }

func (w *world) between(lo, hi int) uint16 { return uint16(lo + w.IntN(hi-lo+1)) }

func (w *world) ephemeral() uint16 { return w.between(32768, 60999) }

func (w *world) packet(proto uint8, size uint16) traffic.Sample {
	s := traffic.Sample{Weight: 1, Record: traffic.Record{
		Src: traffic.AddrFrom4(w.Uint32()), Dst: traffic.AddrFrom(w.victim.Addr()),
		Proto: proto, IPLen: size, TTL: uint8(w.between(44, 60)), Marks: traffic.MarkTransport,
	}}
	if w.victim.Addr().Is6() {
		s.Src = traffic.Addr{Hi: 1<<61 | w.Uint64()>>3, Lo: w.Uint64()}
		s.Marks |= traffic.MarkIPv6
	}
	return s
}

func (w *world) udp(from, to, size uint16) traffic.Sample {
	s := w.packet(traffic.UDP, size)
	s.SrcPort, s.DstPort, s.Captured = from, to, 8
	for i := range s.Head {
		s.Head[i] = byte(w.Uint32())
	}
	return s
}

func (w *world) tcp(from, to uint16, flags uint8, size uint16) traffic.Sample {
	s := w.packet(traffic.TCP, size)
	s.SrcPort, s.DstPort, s.TCPFlags, s.Window = from, to, flags, 502
	if flags&syn != 0 {
		s.Window = 64240
	}
	return s
}

func (w *world) icmp(kind, code uint8, size uint16) traffic.Sample {
	s := w.packet(rule.ICMPProtocol(w.victim), size)
	s.ICMPType, s.ICMPCode = kind, code
	return s
}

func (w *world) laterFragment(size uint16) traffic.Sample {
	s := w.packet(traffic.UDP, size)
	s.Fragment, s.Marks = traffic.LaterFragment, s.Marks&^traffic.MarkTransport
	return s
}

// server is a packet of a web server's ordinary day.
func (w *world) server() traffic.Sample {
	switch n := w.IntN(1000); {
	case n < 50:
		return w.tcp(w.ephemeral(), 443, syn, 60)
	case n < 600:
		return w.tcp(w.ephemeral(), 443, ack, 40+12*w.between(0, 1))
	case n < 900:
		return w.tcp(w.ephemeral(), 443, psh|ack, w.between(60, 1500))
	case n < 905:
		return w.tcp(443, w.ephemeral(), syn|ack, 60)
	case n < 980:
		return w.tcp(443, w.ephemeral(), ack, 1500)
	default:
		return w.udp(53, w.ephemeral(), w.between(70, 400))
	}
}

type draw = func() traffic.Sample

func many(n int, one draw) []traffic.Sample {
	out := make([]traffic.Sample, n)
	for i := range out {
		out[i] = one()
	}
	return out
}

// mixed draws from each part with the same chance.
func (w *world) mixed(parts ...draw) draw {
	return func() traffic.Sample { return parts[w.IntN(len(parts))]() }
}

// changed draws from one and edits the result.
func changed(one draw, edit func(*traffic.Sample)) draw {
	return func() traffic.Sample {
		s := one()
		edit(&s)
		return s
	}
}

// mine runs the miner and checks what must hold of any answer.
func (w *world) mine(t *testing.T, p Problem) []Proposal {
	t.Helper()
	p.Target = w.victim
	proposals := Rules(p)
	if len(proposals) == 0 || len(proposals) > maxRules {
		t.Fatalf("%d proposals", len(proposals))
	}
	for _, got := range proposals {
		t.Logf("%.3f %v (%s)", got.AttackShare, got.Rule, got.Note)
		if err := got.Rule.Validate(); err != nil {
			t.Errorf("%v: %v", got.Rule, err)
		}
		if (got.Collateral == nil) != (len(p.Peacetime) == 0) || got.Collateral != nil && *got.Collateral <= 0 {
			t.Errorf("%v: collateral %v with %d peacetime samples", got.Rule, got.Collateral, len(p.Peacetime))
		}
	}
	return proposals
}

// share returns how much of the samples the proposals with this action match.
func share(proposals []Proposal, action rule.Action, samples []traffic.Sample) float64 {
	matched := 0
	for i := range samples {
		for _, p := range proposals {
			if p.Rule.Action == action && p.Rule.Matches(&samples[i]) {
				matched++
				break
			}
		}
	}
	return float64(matched) / float64(len(samples))
}
