package xdp

import (
	"bytes"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/traffic"
)

func limited(pps, bps uint64) rule.Rule {
	return rule.Rule{Action: rule.RateLimit, Match: dropIt.Match, LimitPPS: pps, LimitBPS: bps}
}

func TestALimitIsOneBudgetForAllCPUs(t *testing.T) {
	r := newRig(t)
	for _, limit := range []rule.Rule{limited(1000, 0), limited(0, 1000*100*8)} {
		r.apply(planOf(limit))
		const senders, rounds, each = 4, 30, 1000
		began := time.Now()
		var wg sync.WaitGroup
		for range senders {
			wg.Go(func() {
				for range rounds {
					for range each {
						r.drops(flood, 1)
					}
					time.Sleep(5 * time.Millisecond)
				}
			})
		}
		wg.Wait()
		most := 1000 * (time.Since(began).Seconds() + 0.12)
		if passed := float64(senders*rounds*each - r.read()[limit.ID()].Packets); passed < 200 || passed > most {
			t.Errorf("%v passed %v packets, want from 200 to %.0f", limit, passed, most)
		}
	}
}

func TestDropsComeBeforeLimits(t *testing.T) {
	r := newRig(t)
	limit, wide := limited(1, 0), dropIt
	wide.Dst = netip.MustParsePrefix("192.0.2.0/24")
	r.apply(planOf(wide, limit))
	for range 10 {
		r.drops(flood, 1)
	}
	if got := r.read(); got[wide.ID()].Packets != 10 || got[wide.ID()].Bytes != 1000 || got[limit.ID()].Packets != 0 {
		t.Errorf("read %v, want all 10 packets counted by the drop", got)
	}
}

func TestARetransmittedSYNPassesALimit(t *testing.T) {
	r := newRig(t)
	r.apply(planOf(limited(0, rule.MinLimitBPS)))
	syn := func(seq int) []byte {
		p := probe(traffic.TCP, "198.51.100.1", "192.0.2.10")
		p.Seq = uint32(seq)
		return p.Frame()
	}
	large := probe(traffic.UDP, "198.51.100.1", "192.0.2.10")
	large.Length = 30_000 // spends the budget for 15 s
	frame := large.Frame()
	if r.drops(frame[:200], 1) {
		t.Fatal("the first packet was dropped")
	}
	for seq := range 100 {
		if !r.drops(syn(seq), 2) {
			t.Fatal("a SYN passed by being repeated at once")
		}
	}
	time.Sleep(600 * time.Millisecond)
	if !r.drops(syn(100), 1) || r.drops(syn(0), 1) {
		t.Error("want a new SYN dropped, and a retransmission passed")
	}
	passed := 0
	for seq := 1; seq < 100; seq++ {
		if !r.drops(syn(seq), 1) {
			passed++
		}
	}
	if passed < 7 || passed > 60 {
		t.Errorf("%d of 99 retransmissions passed, want about a burst of 8", passed)
	}
}

func TestWeightsAddUp(t *testing.T) {
	r := newRig(t)
	var rules []rule.Rule
	var frames [][]byte
	for a := victim.Addr(); len(rules) < 100; a = a.Next() {
		p := probe(traffic.UDP, "198.51.100.1", a.String())
		p.Length = 1000
		rules, frames = append(rules, rule.Rule{Action: rule.Drop, Match: rule.Match{Dst: netip.PrefixFrom(a, 32)}}), append(frames, p.Frame())
	}
	r.apply(planOf(rules...))
	weights, samples, before := make([]uint64, len(rules)), 0, time.Now().Add(-time.Second)
	collect := func() {
		r.Dropped(func(at time.Time, frame []byte, wireLen, weight uint32) {
			i := frame[33] - 10
			if at.Before(before) || time.Until(at) > time.Second || !bytes.Equal(frame, frames[i][:256]) || wireLen != 1014 || weight == 0 || weight > maxWeight {
				t.Fatalf("sample at %v of %d bytes with weight %d: %x", at, wireLen, weight, frame)
			}
			before, weights[i], samples = at, weights[i]+uint64(weight), samples+1
		})
	}
	for range 200 {
		r.drops(frames[0], 1)
	}
	if collect(); samples != 200 {
		t.Errorf("%d samples of 200 drops, want all", samples)
	}
	for _, frame := range frames { // enough samples to fill the ring twice
		r.drops(frame, 3000)
	}
	r.drops(frames[0], 1_000_000)
	time.Sleep(quiet)
	collect()
	readings := r.read()
	for i, order := range rules {
		if want := readings[order.ID()].Packets; weights[i] != want || want < 3000 {
			t.Errorf("%v: weights of %d for %d drops", order, weights[i], want)
		}
	}
}
