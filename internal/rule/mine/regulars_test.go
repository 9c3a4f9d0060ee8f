package mine

import (
	"testing"

	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/traffic"
)

func TestAWaryLimitSparesTheResolver(t *testing.T) {
	w := newWorld()
	answer := func() traffic.Sample { return w.udp(53, w.ephemeral(), w.between(70, 400)) }
	resolver := changed(answer, func(s *traffic.Sample) { s.Src = addr("198.51.100.53") })
	for name, c := range map[string]struct {
		flood draw
		share float64
	}{"from anywhere": {answer, 1}, "from the resolver's address": {resolver, 0}} {
		got := w.mine(t, Problem{Attack: many(1000, c.flood), Peacetime: many(100, resolver), Wary: true})
		if len(got) != 1 || got[0].Rule.Action != rule.RateLimit || got[0].AttackShare < c.share-0.02 || got[0].AttackShare > c.share {
			t.Errorf("%s: got %+v", name, got)
		}
		if harmed := share(got, rule.RateLimit, many(1000, resolver)); harmed > 0 {
			t.Errorf("%s: %v of the resolver's answers are limited", name, harmed)
		}
	}
}

func TestAWaryRuleOnlyLimitsASourceThatCouldBeForged(t *testing.T) {
	w := newWorld()
	flood := changed(func() traffic.Sample { return w.tcp(w.ephemeral(), 443, syn, 60) }, func(s *traffic.Sample) { s.Src = addr("203.0.113.1") })
	for wary, want := range map[bool]rule.Action{false: rule.Drop, true: rule.RateLimit} {
		got := w.mine(t, Problem{Attack: many(1000, flood), Peacetime: many(2000, w.server), Wary: wary})
		if r := got[0].Rule; r.Action != want || len(r.Sources) != 1 {
			t.Errorf("wary %t: got %v", wary, r)
		}
	}
}
