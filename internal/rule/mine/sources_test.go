package mine

import (
	"fmt"
	"slices"
	"testing"

	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/traffic"
)

func TestHeavyHittersDiscountReportedDescendants(t *testing.T) {
	counts := map[traffic.Addr]int{addr("192.0.2.1"): 300, addr("198.51.100.1"): 60}
	for host := 2; host <= 41; host++ {
		counts[addr(fmt.Sprint("192.0.2.", host))] = 5
	}
	var got []string
	for _, s := range heavyHitters(counts, []uint8{96 + 32, 96 + 28, 96 + 24}, 100) {
		got = append(got, fmt.Sprint(s.prefix(), " ", s.count))
	}
	if want := []string{"192.0.2.1/32 300", "192.0.2.0/24 200"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestProvenSourcesAreBlockedWhateverTheySend(t *testing.T) {
	for _, c := range []struct{ bots, stride, rules int }{{1, 1, 1}, {200, 256, 1}, {2500, 256, 3}, {9000, 1, 1}} {
		w := newWorld()
		client := func() traffic.Sample {
			return w.tcp(w.ephemeral(), 443, []uint8{syn, ack, ack, psh | ack, psh | ack}[w.IntN(5)], w.between(52, 600))
		}
		bot := changed(client, func(s *traffic.Sample) { s.Src = traffic.AddrFrom4(10<<24 + uint32(w.IntN(c.bots)*c.stride)) })
		regular := changed(client, func(s *traffic.Sample) { s.Src = addr("198.51.100.1") })
		got := w.mine(t, Problem{
			Attack: slices.Concat(many(4000, bot), many(40, client), many(40, regular)), Lookalikes: 0.02,
			Peacetime: append(many(2000, w.server), many(50, regular)...), Culprits: culprits(append(many(80_000, bot), regular())),
		})
		closing := changed(bot, func(s *traffic.Sample) { s.TCPFlags, s.IPLen = rst, 40 })
		stopped, harmed := share(got, rule.Drop, many(2000, closing)), share(got, rule.Drop, many(2000, w.mixed(client, regular)))
		if stopped < 0.95 || harmed > 0 || len(got) != c.rules || len(got[0].Rule.Sources) > rule.MaxSources {
			t.Errorf("%+v: %d rules stop %v and harm %v", c, len(got), stopped, harmed)
		}
	}
}

func TestKnownSourceIsNeverATerm(t *testing.T) {
	w := newWorld()
	from := func(s *traffic.Sample) { s.Src = addr("198.51.100.1") }
	got := w.mine(t, Problem{
		Attack:    many(1000, changed(func() traffic.Sample { return w.tcp(w.ephemeral(), 443, syn, 60) }, from)),
		Peacetime: many(1, changed(func() traffic.Sample { return w.icmp(8, 0, 84) }, from)),
	})
	if got[0].Rule.Action != rule.RateLimit || len(got[0].Rule.Sources) > 0 {
		t.Error("a forged address of a known client leads to a rule against it")
	}
}

func TestProvenSourceWithHonestUsersIsLimited(t *testing.T) {
	w := newWorld()
	proxy := changed(
		func() traffic.Sample { return w.tcp(w.ephemeral(), 443, psh|ack, w.between(52, 600)) },
		func(s *traffic.Sample) { s.Src = addr("198.51.100.1") })
	got := w.mine(t, Problem{Attack: many(1000, proxy), Peacetime: append(many(900, w.server), many(100, proxy)...), Culprits: culprits(many(9, proxy))})
	if want := "limit to 1000 packets/s: TCP from 198.51.100.1 to 192.0.2.10 port 443"; len(got) != 1 || got[0].Rule.String() != want {
		t.Errorf("want only %q", want)
	}
}

func culprits(samples []traffic.Sample) map[traffic.Addr]int {
	counts := map[traffic.Addr]int{}
	for _, s := range samples {
		counts[s.Src]++
	}
	return counts
}
