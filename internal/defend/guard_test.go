package defend

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/traffic"
)

func TestGuardsNameTheirReason(t *testing.T) {
	for _, c := range []struct {
		action       rule.Action
		dst, sources string
		reason       string
	}{
		{rule.Drop, "192.0.2.0/24", "", ""},
		{rule.Drop, "203.0.113.1/32", "192.0.2.10/32", ""},
		{rule.Blackhole, "2001:db8::1/128", "", ""},
		{rule.Drop, "0.0.0.0/0", "192.0.2.10/32", "default route"},
		{rule.Blackhole, "::/0", "", "default route"},
		{rule.Drop, "192.0.2.0/23", "", "not within the own networks"},
		{rule.Drop, "203.0.113.1/32", "198.51.100.1/32", "not within the own networks"},
		{rule.Drop, "10.0.0.0/15", "", "wider than the /16"},
		{rule.Drop, "203.0.113.1/32", "10.0.0.0/8", "wider than the /16"},
		{rule.Drop, "192.0.2.53/32", "", "allowlist"},
		{rule.Drop, "203.0.113.1/32", "192.0.2.48/28", "allowlist"},
		{rule.Blackhole, "192.0.2.48/28", "", "allowlist"},
		{rule.Drop, "192.0.2.10/32", "198.51.100.7/32", "sources are on the allowlist"},
		{rule.Blackhole, "192.0.2.1/32", "", "cut off"},
		{rule.Blackhole, "192.0.2.254/32", "", "cut off"},
		{rule.Blackhole, "192.0.2.10/32", "203.0.113.1/32", "no other term"},
	} {
		s := newScene(t, kernel(), router())
		s.edit(func(s *Settings) { s.Hosts, s.Sources = prefixes("192.0.2.53/32"), prefixes("198.51.100.0/24") })
		r := rule.Rule{Action: c.action, Match: rule.Match{Dst: netip.MustParsePrefix(c.dst), Sources: prefixes(strings.Fields(c.sources)...)}}
		if got := s.do(Request{Command: Block, Rule: &r}).Refusal; !strings.Contains(got, c.reason) || (got == "") != (c.reason == "") {
			t.Errorf("%v: refusal %q, want %q", r, got, c.reason)
		}
	}
}

func TestLimitsOnRulesAndBlackholes(t *testing.T) {
	s := newScene(t, kernel(), router())
	s.edit(func(s *Settings) { s.Limits.Blackholes = 4 })
	for enforcer, action := range map[string]rule.Action{Nftables: rule.Drop, BGP: rule.Blackhole} {
		for i := range 5 {
			r := rule.Rule{Action: action, Match: rule.Match{Dst: netip.MustParsePrefix(fmt.Sprintf("10.0.0.%d/32", i))}}
			if refusal := s.do(Request{Command: Block, Rule: &r, Enforcer: enforcer}).Refusal; (refusal != "") != (i == 4) {
				t.Errorf("%s rule %d: refusal %q", enforcer, i+1, refusal)
			}
		}
	}
}

func TestLifelinesAreSparedAndReloadsAreGuardedToo(t *testing.T) {
	local := kernel()
	s := newScene(t, local, router())
	s.edit(func(s *Settings) {
		s.Hosts, s.Sources = prefixes("192.0.2.53/32", "10.1.1.1/32"), prefixes("198.51.100.0/24")
	})
	carpet := flood(fromPort(123))
	carpet.Target = netip.MustParsePrefix("192.0.2.0/23")
	carpet.Rules[0].Value.Dst = carpet.Target
	s.follow(carpet)
	want := "[TCP from 192.0.2.254 port 179 to 0.0.0.0/0 all traffic to 192.0.2.53 all traffic from 198.51.100.0/24 to 0.0.0.0/0 TCP to 192.0.2.1 port 22]"
	if got := fmt.Sprint(local.plan.Spared); got != want || local.plan.Orders[0].Dst.Bits() != 24 {
		t.Errorf("%v spares %s", local.plan.Orders, got)
	}
	s.edit(func(s *Settings) { s.Networks = prefixes("10.0.0.0/8") })
	if s.run(1, 0, 0); len(local.plan.Orders) > 0 {
		t.Errorf("%v stays", local.plan.Orders)
	}
}

func TestOnlyFloodsOnOneHostAreBlackholed(t *testing.T) {
	for name, edit := range map[string]func(*incident.Incident){
		"":           func(*incident.Incident) {},
		"a prefix":   func(inc *incident.Incident) { inc.Target = netip.MustParsePrefix("192.0.2.16/28") },
		"exhaustion": func(inc *incident.Incident) { inc.Kind = incident.Exhaustion },
		"small":      func(inc *incident.Incident) { inc.PeakPPS = 999 },
		"silenced":   func(inc *incident.Incident) { inc.Silenced = "maintenance: test" },
	} {
		upstream := router()
		s := newScene(t, upstream)
		s.edit(func(s *Settings) {
			s.Stance = Stance{Mode: Automatic, Ladder: []Rung{BlackholeRung}, Harm: Harm{PPS: 1000}}
		})
		inc := flood(fromPort(123))
		inc.Target, inc.PeakPPS, inc.End = netip.MustParsePrefix("192.0.2.20/32"), 5000, s.now
		edit(&inc)
		if s.follow(inc); (len(upstream.plan.Orders) == 1) != (name == "") {
			t.Errorf("%q gives %v", name, upstream.plan.Orders)
		}
	}
}

func TestWhatMayBeDroppedWithNobodyLooking(t *testing.T) {
	tcp, udp := rule.Values(traffic.TCP), rule.Values(traffic.UDP)
	flags := func(f uint8) []rule.Flags { return []rule.Flags{{Mask: 0x3f, Value: f}} }
	for _, c := range []struct {
		m                     rule.Match
		blind, proven, isDrop bool
	}{
		{rule.Match{Protocols: udp, DstPorts: rule.Values(9999)}, false, false, true},
		{rule.Match{Protocols: udp, DstPorts: rule.Values(9999)}, true, false, false},
		{rule.Match{Protocols: udp, SrcPorts: rule.Values(1900, 11211)}, true, false, true},
		{rule.Match{Protocols: udp, SrcPorts: rule.Values(123)}, true, false, false},
		{rule.Match{Protocols: udp, SrcPorts: rule.Values(123), Length: rule.Values(468)}, true, false, true},
		{rule.Match{Protocols: udp, SrcPorts: rule.Values(53), Length: rule.Between(600, 1500)}, true, false, false},
		{rule.Match{Protocols: tcp, TCPFlags: flags(traffic.SYN), Length: rule.Values(40)}, true, false, true},
		{rule.Match{Protocols: tcp, TCPFlags: flags(traffic.SYN), Length: rule.Values(44)}, true, false, false},
		{rule.Match{Protocols: tcp, TCPFlags: flags(traffic.SYN | traffic.FIN)}, true, false, true},
		{rule.Match{Protocols: tcp, Sources: prefixes("203.0.113.1/32")}, false, false, false},
		{rule.Match{Protocols: tcp, Sources: prefixes("203.0.113.1/32")}, true, true, true},
	} {
		p, inc := proposal(rule.Drop, c.m), flood()
		if p.SourcesProven = c.proven; c.blind {
			p.Collateral = nil
		}
		if r, reason := cautious(p, &inc); (r.Action == rule.Drop) != c.isDrop || (reason == "") != c.isDrop {
			t.Errorf("%+v gives %v: %s", c, r, reason)
		}
	}
}
