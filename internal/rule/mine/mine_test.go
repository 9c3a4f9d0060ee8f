package mine

import (
	"math"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/traffic"
)

func TestLengthTellsReflectionFromTimeKeeping(t *testing.T) {
	w := newWorld()
	clock := func() traffic.Sample { return w.udp(123, w.ephemeral(), 76) }
	flood := func() traffic.Sample { return w.udp(123, w.ephemeral(), 468) }
	peacetime := slices.Concat(
		many(8000, func() traffic.Sample { return w.tcp(w.ephemeral(), 443, ack, w.between(40, 1500)) }),
		many(1900, func() traffic.Sample { return w.udp(443, w.ephemeral(), w.between(60, 1400)) }),
		many(100, clock))

	for name, p := range map[string]Problem{
		"the vector's packets": {Attack: append(many(3600, flood), many(4, clock)...), Lookalikes: 4.0 / 3604},
		"all packets":          {Attack: append(many(3600, flood), everyNth(peacetime, 25)...), Lookalikes: 0.1},
	} {
		p.Peacetime = peacetime
		got := w.mine(t, p)
		if want := "drop UDP from port 123 to 192.0.2.10, 468 bytes"; len(got) != 1 || got[0].Rule.String() != want {
			t.Fatalf("%s: want only %q", name, want)
		}
		// Half of the 10,000 samples are held out.
		if p := got[0]; p.AttackShare < 0.999 || !p.CollateralIsBound || math.Abs(*p.Collateral-3.0/5000) > 1e-5 {
			t.Errorf("%s: share %v, collateral %v, bound %v", name, p.AttackShare, *p.Collateral, p.CollateralIsBound)
		}
	}
}

func everyNth(samples []traffic.Sample, n int) (out []traffic.Sample) {
	for chunk := range slices.Chunk(samples, n) {
		out = append(out, chunk[0])
	}
	return out
}

// separable lists attacks that drop rules can stop, with words that the first rule must have.
func separable(w *world) []attack {
	anyPort := func() uint16 { return w.between(0, 65535) }
	reflected := func(port uint16, lo, hi int) draw {
		return func() traffic.Sample { return w.udp(port, anyPort(), w.between(lo, hi)) }
	}
	synAck := func() traffic.Sample { return w.tcp(443, anyPort(), syn|ack, 44) }
	reset := func() traffic.Sample { return w.tcp(443, anyPort(), rst|ack*uint8(w.IntN(2)), 40) }
	linuxSYN := func() traffic.Sample { return w.tcp(w.ephemeral(), 443, syn, 60) }
	first := changed(reflected(53, 1500, 1500), func(s *traffic.Sample) { s.Fragment = traffic.FirstFragment })
	later := func() traffic.Sample { return w.laterFragment(w.between(100, 1500)) }
	unreachable := func() traffic.Sample { return w.icmp(3, 3, w.between(56, 120)) }
	snmp := reflected(161, 70, 1400)
	return []attack{
		{"bare SYNs", "TCP SYN to 192.0.2.10 port 443, 40 bytes", func() traffic.Sample { return w.tcp(anyPort(), 443, syn, 40) }},
		{"SYN-ACK reflection", "from port 443", w.mixed(synAck, synAck, synAck, synAck, reset)},
		{"fragmented answers", "later fragments", w.mixed(first, later, later)},
		{"reflection and errors", "UDP from port 161 to 192.0.2.10", w.mixed(snmp, snmp, snmp, unreachable)},
		{"three reflectors", "UDP from port", w.mixed(reflected(123, 468, 468), reflected(1900, 280, 400), reflected(11211, 1428, 1428))},
		{"reflection beside a flood", "UDP from port 389 to", w.mixed(reflected(389, 1228, 1400), reflected(389, 1228, 1400),
			func() traffic.Sample { return w.udp(anyPort(), 80, 540) })},
		{"random UDP", "UDP", func() traffic.Sample { return w.udp(anyPort(), anyPort(), w.between(28, 1500)) }},
		{"impossible flags", "TCP FIN-SYN to", func() traffic.Sample { return w.tcp(anyPort(), 443, syn|traffic.FIN|uint8(w.IntN(64)), 40) }},
		{"GRE", "drop GRE to", func() traffic.Sample { return w.packet(traffic.GRE, w.between(60, 1500)) }},
		{"random protocols", "protocol", func() traffic.Sample { return w.packet(uint8(w.between(18, 255)), 60) }},
		{"one sender", "SYN from 203.0.113.5 to", changed(linuxSYN, func(s *traffic.Sample) { s.Src = addr("203.0.113.5") })},
		{"odd window", "window 512", changed(linuxSYN, func(s *traffic.Sample) { s.Window = 512 })},
		{"odd TTL", "TTL", changed(linuxSYN, func(s *traffic.Sample) { s.TTL = uint8(w.between(235, 250)) })},
		{"fixed query", "payload beginning 0x1234", changed(
			func() traffic.Sample { return w.udp(w.ephemeral(), 53, 70) },
			func(s *traffic.Sample) { s.Head[0], s.Head[1] = 0x12, 0x34 })},
	}
}

type attack struct {
	name, words string
	draw        draw
}

func TestRulesHoldOnFreshTraffic(t *testing.T) {
	w := newWorld()
	peacetime, fresh := many(20000, w.server), many(20000, w.server)
	for _, a := range separable(w) {
		t.Run(a.name, func(t *testing.T) {
			for _, known := range []int{0, 200, 20000} {
				got := w.mine(t, Problem{Attack: many(4096, a.draw), Peacetime: peacetime[:known], PeacetimeSeconds: 60})
				stopped := share(got, rule.Drop, many(5000, a.draw))
				harmed := share(got, rule.Drop, fresh) + share(got, rule.RateLimit, fresh)
				if stopped < 0.98 || harmed > 0 || !strings.Contains(got[0].Rule.String(), a.words) {
					t.Errorf("%d peacetime samples: stopped %v and harmed %v, want words %q", known, stopped, harmed, a.words)
				}
				if _, err := got[0].Rule.FlowSpec(); (err != nil) != strings.Contains(got[0].Note, "FlowSpec") {
					t.Errorf("FlowSpec gives error %v, but the note is %q", err, got[0].Note)
				}
			}
		})
	}
}

func mimics(w *world) []attack {
	client := func(flags uint8, size uint16) draw {
		return func() traffic.Sample { return w.tcp(w.ephemeral(), 25565, flags, size) }
	}
	resolver := changed(
		func() traffic.Sample { return w.udp(53, w.ephemeral(), w.between(80, 200)) },
		func(s *traffic.Sample) { s.Src = addr("198.51.100.53") })
	return []attack{
		{"SYNs", "TCP SYN to 192.0.2.10 port 25565, 60 bytes", client(syn, 60)},
		{"ACKs", "TCP ACK", client(ack, 52)},
		{"data", "TCP PSH-ACK", client(psh|ack, 333)},
		{"resets", "TCP RST", client(rst, 40)},
		{"SYN-ACKs", "TCP SYN-ACK from port 443", func() traffic.Sample { return w.tcp(443, w.ephemeral(), syn|ack, 60) }},
		{"queries", "port 53", func() traffic.Sample { return w.udp(w.ephemeral(), 53, w.between(60, 90)) }},
		{"QUIC", "port 443", changed(
			func() traffic.Sample { return w.udp(w.ephemeral(), 443, 1228) },
			func(s *traffic.Sample) { s.Head = [8]byte{0xc3, 0, 0, 0, 1, 8} })},
		{"resolver", "port 53", resolver},
		{"path MTU", "type 3 code 4", func() traffic.Sample { return w.icmp(3, 4, 56) }},
		{"everything", "TCP", w.server},
	}
}

func TestMimicryIsLimitedNotDropped(t *testing.T) {
	w := newWorld()
	peacetime := many(5000, w.server)
	for _, a := range mimics(w) {
		t.Run(a.name, func(t *testing.T) {
			for _, known := range []int{0, 20, 5000} {
				got := w.mine(t, Problem{Attack: many(4096, a.draw), Peacetime: peacetime[:known], PeacetimeSeconds: 10})
				fresh := many(2000, a.draw)
				if dropped, limited := share(got, rule.Drop, fresh), share(got, rule.RateLimit, fresh); dropped > 0 || limited < 0.95 {
					t.Errorf("%d peacetime samples: dropped %v and limited %v", known, dropped, limited)
				}
				if !strings.Contains(got[0].Rule.String(), a.words) || !strings.Contains(got[0].Note, "header fields cannot separate") {
					t.Errorf("%d peacetime samples: want words %q and a note", known, a.words)
				}
			}
		})
	}
}

func TestWindowSparesTheFewThatLookAlike(t *testing.T) {
	w := newWorld()
	reflected := changed(
		func() traffic.Sample { return w.tcp(80, w.between(0, 65535), syn|ack, 44) },
		func(s *traffic.Sample) { s.Window = w.between(14000, 30000) })
	honest := changed(
		func() traffic.Sample { return w.tcp(80, w.ephemeral(), syn|ack, 44) },
		func(s *traffic.Sample) { s.Window = 8190 })
	got := w.mine(t, Problem{Attack: many(4096, reflected), Peacetime: append(many(3000, w.server), many(4, honest)...)})
	if len(got) != 1 || share(got, rule.Drop, many(100, reflected)) < 1 || share(got, rule.Drop, many(100, honest)) > 0 {
		t.Error("want one rule that drops the reflection and no honest SYN-ACK")
	}
}

func TestIPv6(t *testing.T) {
	w := newWorld()
	w.victim = netip.MustParsePrefix("2001:db8::/64")
	bare := changed(
		func() traffic.Sample { return w.tcp(w.ephemeral(), 443, syn, 60) },
		func(s *traffic.Sample) { s.Framing = traffic.Framing{VLANs: 1, Extensions: 2} })
	solicit := func() traffic.Sample { return w.icmp(135, 0, 72) }
	got := w.mine(t, Problem{Attack: many(4000, w.mixed(bare, solicit))})
	if share(got, rule.Drop, many(100, bare)) != 1 || got[0].Framing != bare().Framing {
		t.Errorf("bare SYNs are not dropped, or their framing is not %+v", got[0].Framing)
	}
	if fresh := many(100, solicit); share(got, rule.Drop, fresh) != 0 || share(got, rule.RateLimit, fresh) != 1 {
		t.Error("neighbour discovery must be limited and not dropped")
	}
}

func TestLimitFollowsPeacetime(t *testing.T) {
	w := newWorld()
	opening := changed(
		func() traffic.Sample { return w.tcp(w.ephemeral(), 443, syn, 60) },
		func(s *traffic.Sample) { s.Weight = 50 })
	bulk := changed(opening, func(s *traffic.Sample) { s.TCPFlags, s.Weight = ack, 150 })
	got := w.mine(t, Problem{Attack: many(1000, opening), Peacetime: append(many(100, opening), many(300, bulk)...), PeacetimeSeconds: 10})[0]
	if got.Rule.LimitPPS != headroom*500 || *got.Collateral != 0.1 || got.CollateralIsBound {
		t.Errorf("limit %d and collateral %v, want %d and 0.1", got.Rule.LimitPPS, *got.Collateral, headroom*500)
	}
}

// These are far below the bound on the total, and no stand-in speaks for them.
func TestRareServicesAndPeersAreSpared(t *testing.T) {
	w := newWorld()
	game := func() traffic.Sample { return w.udp(w.ephemeral(), 27015, 100) }
	play := changed(game, func(s *traffic.Sample) { s.IPLen = 200 })
	peer := changed(game, func(s *traffic.Sample) { s.Src = addr("198.51.100.1") })
	for name, p := range map[string]Problem{
		"service":   {Peacetime: append(many(19000, w.server), many(4, game)...)},
		"peer":      {Peacetime: append(many(19000, play), many(4, peer)...)},
		"bystander": {Bystanders: append(many(19000, w.server), many(4, game)...)},
	} {
		p.Attack = many(4000, game)
		if got := w.mine(t, p); share(got, rule.Drop, many(100, peer)) > 0 {
			t.Errorf("the %s is cut off", name)
		}
	}
	stray := Problem{Attack: many(4000, game), Peacetime: append(many(19000, w.server), game())}
	if got := w.mine(t, stray)[0]; got.Rule.Action != rule.Drop || got.CollateralIsBound {
		t.Error("one stray packet must be counted, but must not prevent a drop")
	}
}

func TestHeldOutSamplesCanRefuteARule(t *testing.T) {
	w := newWorld()
	game := func() traffic.Sample { return w.udp(w.ephemeral(), 27015, 100) }
	p := Problem{Target: w.victim, Attack: many(1000, game), Peacetime: many(10000, w.server)}
	for _, witness := range newLedger(&p).witnesses[udp] {
		if witness.heldOut {
			*witness.Sample = game()
		}
	}
	if got := w.mine(t, p); got[0].Rule.Action != rule.RateLimit {
		t.Error("dropped what the held-out samples show to be legitimate")
	}
}

func TestAnyAttackGetsTheSameProposalsTwice(t *testing.T) {
	w := newWorld()
	if got := Rules(Problem{Target: w.victim}); got != nil {
		t.Errorf("no attack, but proposals %v", got)
	}
	draws := []draw{
		changed(w.server, func(s *traffic.Sample) { s.Dst = addr("198.51.100.9") }),
		changed(w.server, func(s *traffic.Sample) { s.Marks = 0 }),
	}
	for _, a := range append(separable(w), mimics(w)...) {
		draws = append(draws, a.draw)
	}
	for range 200 {
		w.Shuffle(len(draws), reflect.Swapper(draws))
		p := Problem{
			Attack:     many(1<<w.IntN(10), w.mixed(draws[:1<<w.IntN(4)]...)),
			Peacetime:  many(w.IntN(3)*200, w.server),
			Lookalikes: float64(w.IntN(5)) / 4,
		}
		if w.IntN(4) == 0 {
			p.Culprits = culprits(p.Attack)
		}
		if !reflect.DeepEqual(w.mine(t, p), w.mine(t, p)) {
			t.Fatal("two runs differ")
		}
	}
}

func BenchmarkRules(b *testing.B) {
	w := newWorld()
	peacetime := many(20000, w.server)
	for _, a := range append(separable(w), mimics(w)...) {
		p := Problem{Target: w.victim, Attack: many(4096, a.draw), Peacetime: peacetime}
		b.Run(a.name, func(b *testing.B) {
			for b.Loop() {
				Rules(p)
			}
		})
	}
}
