package rule_test

import (
	"encoding/json"
	"net/netip"
	"strings"
	"testing"

	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/rule/ruletest"
	"github.com/weir/weir/internal/traffic"
)

var (
	victim  = netip.MustParsePrefix("192.0.2.10/32")
	victim6 = netip.MustParsePrefix("2001:db8::/64")
)

func TestForms(t *testing.T) {
	const synAck = traffic.SYN | traffic.ACK
	for _, c := range []struct {
		rule                               rule.Rule
		words, tcpdump, nftables, flowSpec string
	}{{
		rule.Rule{Action: rule.Drop, Match: rule.Match{Dst: victim, Protocols: rule.Values(traffic.UDP), SrcPorts: rule.Values(123), Length: rule.Values(468)}},
		"drop UDP from port 123 to 192.0.2.10, 468 bytes",
		"dst host 192.0.2.10 and udp and src port 123 and ip[2:2] = 468",
		"ip daddr 192.0.2.10 ip frag-off & 0x1fff == 0 meta l4proto udp udp sport 123 ip length 468 drop",
		"announce flow route { match { destination 192.0.2.10/32; protocol =17; source-port =123; packet-length =468; } then { discard; } }",
	}, {
		rule.Rule{Action: rule.RateLimit, LimitPPS: 500, Match: rule.Match{Dst: victim, Protocols: rule.Values(traffic.TCP), Length: rule.Between(40, 44),
			TCPFlags: []rule.Flags{{synAck, synAck}, {traffic.RST, traffic.RST}}}},
		"limit to 500 packets/s: TCP RST or SYN-ACK to 192.0.2.10, 40-44 bytes",
		"dst host 192.0.2.10 and tcp and (tcp[13] & 0x12 = 0x12 or tcp[13] & 0x04 = 0x04) and (ip[2:2] >= 40 and ip[2:2] <= 44)",
		"ip daddr 192.0.2.10 ip frag-off & 0x1fff == 0 meta l4proto tcp tcp flags & (syn|rst|ack) == { rst, syn|rst, syn|ack, rst|ack, syn|rst|ack } ip length 40-44 limit rate over 500/second drop",
		"announce flow route { match { destination 192.0.2.10/32; protocol =6; tcp-flags [ syn&ack rst ]; packet-length >=40&<=44; } then { rate-limit 22000; } }",
	}, {
		rule.Rule{Action: rule.Drop, Match: rule.Match{Dst: victim6, Protocols: rule.Values(traffic.UDP), Fragments: rule.LaterFragments, Length: rule.Values(1280)}},
		"drop UDP to 2001:db8::/64, later fragments, 1280 bytes",
		"dst net 2001:db8::/64 and (ip6[6] = 44 and ip6[40] = 17 and ip6[42:2] & 0xfff8 != 0) and ip6[4:2] = 1240",
		"ip6 daddr 2001:db8::/64 frag frag-off != 0 meta l4proto udp ip6 length 1240 drop",
		"announce flow route { match { destination 2001:db8::/64; next-header =17; packet-length =1280; fragment is-fragment&!first-fragment; } then { discard; } }",
	}} {
		flowSpec, err := c.rule.FlowSpec()
		if err != nil {
			t.Fatal(err)
		}
		for _, form := range [][2]string{
			{c.rule.String(), c.words}, {c.rule.Tcpdump(traffic.Framing{}), c.tcpdump},
			{c.rule.Nftables(), c.nftables}, {flowSpec, c.flowSpec},
		} {
			if form[0] != form[1] {
				t.Errorf("\n got %s\nwant %s", form[0], form[1])
			}
		}
	}
}

func TestIDFollowsContent(t *testing.T) {
	a := rule.Rule{Action: rule.Drop, Match: rule.Match{Dst: victim, Protocols: rule.Values(traffic.UDP), SrcPorts: rule.Set{{Lo: 54, Hi: 54}, {Lo: 53, Hi: 53}}}}
	b := a
	b.SrcPorts = rule.Between(53, 54)
	if a.ID() != b.ID() {
		t.Error("the same match and action have two ids")
	}
	b.Action, b.LimitPPS = rule.RateLimit, 10
	if a.ID() == b.ID() {
		t.Error("a drop and a limit share an id")
	}
}

func TestRuleSurvivesJSON(t *testing.T) {
	for seed := range uint64(100) {
		want := ruletest.NewDice(seed, seed%2 == 0).Rule()
		text, err := json.Marshal(want)
		if err != nil {
			t.Fatal(err)
		}
		var got rule.Rule
		if err := json.Unmarshal(text, &got); err != nil || got.ID() != want.ID() {
			t.Errorf("%v came back as %v, error %v", want, got, err)
		}
	}
}

func TestValidateNamesTheFault(t *testing.T) {
	udp := rule.Values(traffic.UDP)
	for want, m := range map[string]rule.Match{
		"destination":     {},
		"IP version":      {Dst: victim, Sources: []netip.Prefix{victim6}},
		"ports need":      {Dst: victim, DstPorts: rule.Values(80)},
		"protocol TCP":    {Dst: victim, Protocols: udp, Window: rule.Values(0)},
		"later fragments": {Dst: victim, Protocols: udp, SrcPorts: rule.Values(53), Fragments: rule.LaterFragments},
		"TTL 0-300":       {Dst: victim, TTL: rule.Between(0, 300)},
		"IPv6 header":     {Dst: victim6, Length: rule.Values(28)},
		"ICMP type":       {Dst: victim6, Protocols: rule.Values(traffic.ICMP), ICMPTypes: rule.Values(8)},
		"payload prefix":  {Dst: victim, Protocols: udp, Payload: make([]byte, 9)},
	} {
		if err := (rule.Rule{Match: m, Action: rule.Drop}).Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: error %v, want one about %q", m, err, want)
		}
	}
}

func TestFlowSpecNamesWhatItLacks(t *testing.T) {
	for want, m := range map[string]rule.Match{
		"TTL":        {Dst: victim, TTL: rule.Between(240, 255)},
		"TCP window": {Dst: victim, Protocols: rule.Values(traffic.TCP), Window: rule.Values(0)},
		"payload":    {Dst: victim, Protocols: rule.Values(traffic.UDP), Payload: []byte("HTTP")},
	} {
		if form, err := (rule.Rule{Match: m, Action: rule.Drop}).FlowSpec(); form != "" || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %q and error %v, want an error about %s", form, err, want)
		}
	}
}

func TestFlowSpecHasOneLinePerSource(t *testing.T) {
	r := rule.Rule{Action: rule.Drop, Match: rule.Match{Dst: victim}}
	for _, p := range []string{"203.0.113.0/24", "198.51.100.7/32", "203.0.113.9/32"} {
		r.Sources = append(r.Sources, netip.MustParsePrefix(p))
	}
	const want = "announce flow route { match { destination 192.0.2.10/32; source 198.51.100.7/32; } then { discard; } }\n" +
		"announce flow route { match { destination 192.0.2.10/32; source 203.0.113.0/24; } then { discard; } }"
	if got, err := r.FlowSpec(); got != want {
		t.Errorf("got %q, error %v", got, err)
	}
}

func TestWithoutAgreesWithAllows(t *testing.T) {
	d := ruletest.NewDice(3, false)
	for range 2000 {
		a, b := d.Set(ruletest.Ports), d.Set(ruletest.Ports)
		rest := a.Without(b)
		has := func(s rule.Set, v uint16) bool { return len(s) > 0 && s.Allows(v) }
		for _, port := range ruletest.Ports {
			for _, v := range []uint16{port - 1, port, port + 1} {
				if has(rest, v) != (has(a, v) && !has(b, v)) {
					t.Fatalf("%v without %v is %v, which is wrong for %d", a, b, rest, v)
				}
			}
		}
	}
}
