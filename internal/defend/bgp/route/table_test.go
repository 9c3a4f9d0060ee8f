package route

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/traffic"
)

var (
	now    = time.Unix(1_800_000_000, 0)
	prefix = netip.MustParsePrefix
	victim = rule.Match{Dst: prefix("198.51.100.1/32")}
	all    = Settings{
		Announce: []string{FlowSpec, Blackhole, Divert}, Blackhole: DefaultBlackhole(),
		Divert: Attributes{NextHopIPv4: netip.MustParseAddr("10.9.9.9")},
	}
)

func planOf(rules ...rule.Rule) (plan defend.Plan) {
	for _, r := range rules {
		plan.Orders = append(plan.Orders, defend.Order{ID: r.ID(), Rule: r, Expires: now.Add(time.Minute)})
	}
	return plan
}

func (t Table) allOut() map[string]defend.Reading {
	return t.Readings(t.Routes, func(Route) string { return "missing" })
}

func TestCheckRefuses(t *testing.T) {
	var ports []int
	for i := range 100 {
		ports = append(ports, 1000+2*i)
	}
	for want, r := range map[string]rule.Rule{
		"0.0.0.0/0 is a default": {Action: rule.Blackhole, Match: rule.Match{Dst: prefix("0.0.0.0/0")}},
		"::/0 is a default":      {Action: rule.Drop, Match: rule.Match{Dst: prefix("::/0")}},
		"128.0.0.0/1 is a":       {Action: rule.Divert, Match: rule.Match{Dst: prefix("128.0.0.0/1")}},
		"divert.next_hop_ipv6":   {Action: rule.Divert, Match: rule.Match{Dst: prefix("2001:db8::/48")}},
		"TTL":                    {Action: rule.Drop, Match: rule.Match{Dst: victim.Dst, TTL: rule.Values(1)}},
		"route holds":            {Action: rule.Drop, Match: rule.Match{Dst: victim.Dst, Protocols: rule.Values(17), DstPorts: rule.Values(ports...)}},
	} {
		table := all.Build(planOf(r), Table{}, now)
		if reading := table.allOut()[r.ID()]; !strings.Contains(reading.Problem, want) || !reading.Final || len(table.Routes) > 0 {
			t.Errorf("%v: got %+v, want %q", r, reading, want)
		}
	}
}

func TestOrdersShareARoute(t *testing.T) {
	drop, limit := rule.Rule{Action: rule.Drop, Match: victim}, rule.Rule{Action: rule.RateLimit, LimitPPS: 10, Match: victim}
	both := all.Build(planOf(limit, drop), Table{}, now)
	if r := both.allOut(); len(both.Routes) != 1 || len(r) != 2 || r[drop.ID()].Problem+r[limit.ID()].Problem != "" {
		t.Errorf("the routes are %v, and the readings %v", both.Routes, r)
	}
	if steps := all.Build(planOf(drop), both, now).Steps(both.Routes); len(steps) != 0 {
		t.Errorf("lifting the limit takes %v", steps)
	}
	if steps := all.Build(planOf(limit), both, now).Steps(both.Routes); len(steps) != 1 || !steps[0].Announce {
		t.Errorf("lifting the drop takes %v", steps)
	}
	hole, divert := rule.Rule{Action: rule.Blackhole, Match: victim}, rule.Rule{Action: rule.Divert, Match: victim}
	if r := all.Build(planOf(hole, divert), Table{}, now).allOut(); r[hole.ID()].Problem != "" || !strings.Contains(r[divert.ID()].Problem, "blackholed") {
		t.Errorf("the readings are %v", r)
	}
}

func TestOrderKeepsItsPlace(t *testing.T) {
	one := Settings{MaxRules: 1}
	old, young := rule.Rule{Action: rule.Drop, Match: victim}, rule.Rule{Action: rule.Drop, Match: rule.Match{Dst: prefix("198.51.100.2/32")}}
	r := one.Build(planOf(young, old), one.Build(planOf(old), Table{}, now), now).allOut()
	if r[old.ID()].Problem != "" || !strings.Contains(r[young.ID()].Problem, "max_rules") || r[young.ID()].Final {
		t.Errorf("the readings are %v", r)
	}
}

func TestSparedRoutesAreOnlyWhereNeeded(t *testing.T) {
	tcp, source := rule.Values(6), []netip.Prefix{prefix("203.0.113.1/32")}
	for _, c := range []struct {
		match  rule.Match
		routes int
	}{
		{rule.Match{Dst: victim.Dst, Protocols: rule.Values(17)}, 1},
		{rule.Match{Dst: victim.Dst, Protocols: tcp, DstPorts: rule.Values(80)}, 1},
		{rule.Match{Dst: victim.Dst, Protocols: tcp}, 2},
		{rule.Match{Dst: victim.Dst, Protocols: tcp, DstPorts: rule.Between(1, 1024)}, 3},
		{rule.Match{Dst: victim.Dst, Protocols: tcp, DstPorts: rule.Between(1, 1024), Sources: source}, 0},
		{rule.Match{Dst: victim.Dst, Protocols: tcp, DstPorts: rule.Values(22)}, 0},
	} {
		plan := planOf(rule.Rule{Action: rule.Drop, Match: c.match})
		plan.Spared = []rule.Match{{Dst: prefix("0.0.0.0/0"), Protocols: tcp, DstPorts: rule.Values(22)}, {Dst: prefix("::/0")}}
		table := all.Build(plan, Table{}, now)
		if r := table.allOut()[plan.Orders[0].ID]; len(table.Routes) != c.routes || r.Final != (c.routes == 0) {
			t.Errorf("%v: %d routes and %+v, want %d", c.match, len(table.Routes), r, c.routes)
		}
	}
}

func pick[T any](dice *rand.Rand, from ...T) T { return from[dice.IntN(len(from))] }

func randomMatch(dice *rand.Rand) rule.Match {
	ports := func() rule.Set {
		return pick(dice, nil, nil, rule.Values(22), rule.Values(22, 443), rule.Between(1, 1024), rule.Values(443))
	}
	m := rule.Match{Dst: prefix(pick(dice, "198.51.100.1/32", "198.51.100.0/31", "198.51.100.0/24"))}
	for dice.IntN(3) == 0 {
		m.Sources = append(m.Sources, prefix(pick(dice, "203.0.113.1/32", "203.0.113.0/24", "10.0.0.0/8", "0.0.0.0/0")))
	}
	if m.Protocols = pick(dice, nil, rule.Values(6), rule.Values(17)); m.Protocols != nil {
		m.SrcPorts, m.DstPorts = ports(), ports()
	}
	return m
}

// firstMatch is what a router does, with the routes in the order that GoBGP gives them.
func firstMatch(t *testing.T, table Table, s *traffic.Sample) rule.Action {
	var first *wire.FlowSpecNLRI
	action := Accept
	for _, r := range table.Routes {
		if !r.Matches(s) {
			continue
		}
		parsed, err := wire.NLRIFromSlice(wire.RF_FS_IPv4_UC, r.NLRI)
		if err != nil {
			t.Fatal(err)
		}
		nlri := parsed.(*wire.FlowSpecNLRI)
		if first != nil {
			if order, _ := wire.CompareFlowSpecNLRI(nlri, first); order < 0 {
				continue
			}
		}
		first, action = nlri, r.Action
	}
	return action
}

func TestRouterDoesWhatThePlanMeans(t *testing.T) {
	dice, seen := rand.New(rand.NewPCG(3, 4)), map[rule.Action]int{}
	for range 2000 {
		var rules []rule.Rule
		for range 4 {
			r := pick(dice, rule.Rule{Action: rule.Drop}, rule.Rule{Action: rule.RateLimit, LimitPPS: 10})
			r.Match = randomMatch(dice)
			r.Length = pick(dice, nil, rule.Values(60))
			rules = append(rules, r)
		}
		plan := planOf(rules...)
		plan.Spared = []rule.Match{randomMatch(dice), randomMatch(dice)}
		plan.Spared[0].Dst = prefix("0.0.0.0/0")
		table := all.Build(plan, Table{}, now)
		readings := table.allOut()
		for range 30 {
			var s traffic.Sample
			s.Src = traffic.AddrFrom(netip.MustParseAddr(pick(dice, "203.0.113.1", "203.0.113.200", "10.1.1.1")))
			s.Dst = traffic.AddrFrom(netip.MustParseAddr(pick(dice, "198.51.100.0", "198.51.100.1", "198.51.100.200")))
			s.Proto, s.IPLen, s.Marks = pick[uint8](dice, 6, 17), pick[uint16](dice, 60, 61), traffic.MarkTransport
			s.SrcPort, s.DstPort = pick[uint16](dice, 22, 443, 5000), pick[uint16](dice, 22, 80, 443, 5000)

			want := Accept
			for _, r := range rules {
				if readings[r.ID()].Problem == "" && r.Matches(&s) && want != rule.Drop {
					want = r.Action
				}
			}
			if want != Accept && slices.ContainsFunc(plan.Spared, func(m rule.Match) bool { return m.Matches(&s) }) {
				want = Accept
				seen["spared"]++
			}
			if got := firstMatch(t, table, &s); got != want {
				t.Fatalf("%+v gets %s, want %s\nrules %v\nspared %v\nroutes %v", s.Record, got, want, rules, plan.Spared, table.Routes)
			}
			seen[want]++
		}
	}
	if min(seen["spared"], seen[rule.Drop], seen[rule.RateLimit]) < 1000 {
		t.Errorf("too few cases: %v", seen)
	}
}

func FuzzCommunities(f *testing.F) {
	f.Add("65535:666")
	f.Add("1:2:3")
	f.Add("No-Export")
	f.Fuzz(func(t *testing.T, text string) {
		parsed, _ := Attributes{Communities: []string{text}}.communities()
		for _, c := range parsed {
			if len(c) != 3 && (len(c) != 2 || slices.Max(c) > 0xffff) {
				t.Errorf("%q gives %v", text, c)
			}
		}
	})
}
