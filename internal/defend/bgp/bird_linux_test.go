package bgp

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/defend/bgp/route"
	"github.com/weir/weir/internal/rule"
)

const internal = "local 10.0.0.2 as 64512; neighbor 10.0.0.1 as 64512; "

var (
	everything = []string{route.FlowSpec, route.Blackhole, route.Divert}

	sampleRules = []rule.Rule{
		{Action: rule.Drop, Match: rule.Match{Dst: prefix("198.51.100.10/32"), Protocols: rule.Values(17), SrcPorts: rule.Values(123), Length: rule.Between(400, 500)}},
		{Action: rule.RateLimit, LimitBPS: 8_000_000, Match: rule.Match{
			Dst: prefix("2001:db8::10/128"), Sources: []netip.Prefix{prefix("2001:db8:a::/48")}, Protocols: rule.Values(6), TCPFlags: []rule.Flags{{Mask: 0x12, Value: 0x02}},
		}},
		{Action: rule.Blackhole, Match: rule.Match{Dst: prefix("198.51.100.11/32")}},
		{Action: rule.Blackhole, Match: rule.Match{Dst: prefix("2001:db8::11/128")}},
		{Action: rule.Divert, Match: rule.Match{Dst: prefix("198.51.100.0/24")}},
		{Action: rule.Divert, Match: rule.Match{Dst: prefix("2001:db8::/48")}},
	}
	sampleRoutes = []string{
		"flow4 { dst 198.51.100.10/32; proto 17; sport 123; length 400..500; } (generic, 0x80060000, 0x0)",
		"flow6 { dst 2001:db8::10/128; src 2001:db8:a::/48; next header 6; tcp flags !0x0/0x2 && 0x0/0x10; } (generic, 0x80060000, 0x49742400)", // 1e6 as a float
		"198.51.100.11/32 192.0.2.1 (65535,666) (65535,65281)",
		"2001:db8::11/128 100::1 (65535,666) (65535,65281)",
		"198.51.100.0/24 10.9.9.9",
		"2001:db8::/48 fd09::9",
	}
)

func TestRouterGetsAndLosesRoutes(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		peer    Peer
		session string
	}{
		"iBGP over IPv4": {Peer{Address: addr("10.0.0.2"), AS: 64512}, internal},
		"eBGP over IPv6": {
			Peer{Address: addr("fd00::2"), Port: 1179, AS: 4200000000, LocalAddress: addr("fd00::1"), Multihop: 2, HoldTime: 30 * time.Second},
			"local fd00::2 port 1179 as 4200000000; neighbor fd00::1 as 64512; multihop; ",
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			b := l.bird(c.session+allChannels, "route 203.0.113.0/24 blackhole;")
			c.peer.Announce = everything
			s, plan := l.speaker(config(c.peer)), planOf(sampleRules...)
			if r := s.apply(plan).Readings[plan.Orders[0].ID]; !strings.Contains(r.Problem, "session is down") || r.Final {
				t.Errorf("with no session, the reading is %+v", r)
			}
			b.await(sampleRoutes...)
			s.awaitInForce(plan)
			if p := s.ask(request{}).Peers[0]; !p.Up || p.Routes != len(sampleRoutes) {
				t.Errorf("the peer is %+v", p)
			}
			for _, table := range []string{"tcp", "tcp6", "udp", "udp6"} {
				if text := l.read(fmt.Sprintf("/proc/%d/net/%s", s.cmd.Process.Pid, table)); strings.Contains(text, "0000:0000 0") {
					t.Errorf("a socket listens: %s", text)
				}
			}

			plan.Orders = plan.Orders[1:]
			plan.Orders[1].Expires = time.Now().Add(time.Second)
			s.apply(plan)
			b.await(slices.Concat(sampleRoutes[1:2], sampleRoutes[3:])...)
			if readings := s.ask(request{}).Readings; len(readings) != 4 {
				t.Errorf("one order is lifted and one has expired, but the readings are %v", readings)
			}
			s.apply(defend.Plan{})
			b.await()
		})
	}
}

func TestRestartsOfWeirLeaveNoGap(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"on", "aware"} {
		t.Run(mode, func(t *testing.T) { restartTwice(t, mode) })
	}
}

func restartTwice(t *testing.T, gracefulRestart string) {
	l := newLab(t)
	b := l.bird(internal + "graceful restart " + gracefulRestart + "; " + allChannels)
	cfg := config(Peer{Address: addr("10.0.0.2"), AS: 64512, Announce: everything})
	s := l.speaker(cfg)
	s.apply(planOf(sampleRules...))
	b.await(sampleRoutes...)

	kill(s.cmd)
	s = l.speaker(cfg)
	time.Sleep(2500 * time.Millisecond) // longer than a first connection takes
	if p := s.ask(request{}).Peers[0]; p.State != notStarted {
		t.Errorf("before the first plan, the session is %q", p.State)
	}
	b.await(sampleRoutes...)
	s.apply(planOf(sampleRules[1:]...))
	b.await(sampleRoutes[1:]...)

	s.close()
	s = l.speaker(cfg)
	s.apply(planOf(sampleRules[1:5]...))
	b.await(sampleRoutes[1:5]...)
	if log := l.read(b.log); strings.Count(log, "> removed") != 2 {
		t.Errorf("BIRD should have removed the two orphans and nothing else:\n%s", log)
	}
}

func TestRouterRestarts(t *testing.T) {
	l := newLab(t)
	b := l.bird(internal + allChannels)
	s := l.speaker(config(Peer{Address: addr("10.0.0.2"), AS: 64512, Announce: everything}))
	plan := planOf(sampleRules...)
	s.apply(plan)
	b.await(sampleRoutes...)
	kill(b.cmd)
	eventually(t, func() string {
		if notInForce(plan, s.ask(request{}).Readings) == "" {
			return "the orders are in force with no router"
		}
		return ""
	})
	b.start()
	b.await(sampleRoutes...)
	s.awaitInForce(plan)
}

func TestPeersDiffer(t *testing.T) {
	l := newLab(t)
	small := l.bird(internal + "graceful restart off; flow4 { import all; };")
	large := l.bird("local 10.0.0.3 as 64513; neighbor 10.0.0.1 as 64512; multihop; "+allChannels, "route 203.0.113.0/24 blackhole;")
	s := l.speaker(config(
		Peer{Address: addr("10.0.0.2"), AS: 64512, MaxRules: 3},
		Peer{Address: addr("10.0.0.3"), AS: 64513, Announce: []string{route.FlowSpec, route.Blackhole}, Blackhole: route.Attributes{
			Communities: []string{"64513:9", "4200000000:0:666"}, NextHopIPv4: addr("192.0.2.66"),
		}},
	))
	other := rule.Rule{Action: rule.Drop, Match: rule.Match{Dst: prefix("198.51.100.20/32")}}
	plan := planOf(sampleRules[0], sampleRules[1], other, sampleRules[2])
	plan.Spared = []rule.Match{{Dst: prefix("0.0.0.0/0"), Protocols: rule.Values(6), DstPorts: rule.Values(22)}}
	s.apply(plan)
	small.await(sampleRoutes[0])
	large.await(sampleRoutes[0], sampleRoutes[1], "198.51.100.11/32 192.0.2.66 (64513,9) (4200000000, 0, 666)",
		"flow4 { dst 198.51.100.20/32; } (generic, 0x80060000, 0x0)", "flow4 { dst 198.51.100.20/32; proto 6; dport 22; }")
	s.awaitInForce(plan)

	kill(large.cmd)
	eventually(t, func() string {
		r := s.ask(request{}).Readings
		if r[plan.Orders[0].ID].Problem != "" || !strings.Contains(r[plan.Orders[1].ID].Problem, "ipv6-flowspec") || !strings.Contains(r[other.ID()].Problem, "max_rules") {
			return fmt.Sprintf("with the small router only, the readings are %v", r)
		}
		return ""
	})
}

func TestMD5(t *testing.T) {
	l := newLab(t)
	right := l.bird(internal + `password "open sesame"; ` + allChannels)
	wrong := l.bird(`local 10.0.0.3 as 64512; neighbor 10.0.0.1 as 64512; password "another"; ` + allChannels)
	s := l.speaker(config(Peer{Address: addr("10.0.0.2"), AS: 64512, Password: "open sesame"}, Peer{Address: addr("10.0.0.3"), AS: 64512, Password: "open sesame"}))
	s.apply(planOf(sampleRules[0]))
	right.await(sampleRoutes[0])
	time.Sleep(time.Second)
	answer := s.ask(request{})
	if !answer.Peers[0].Up || answer.Peers[1].Up || !strings.Contains(wrong.ask("show protocols"), "Passive") {
		t.Errorf("the peers are %+v", answer.Peers)
	}
	s.close()
	if log := l.read(s.log); !strings.Contains(log, "Peer Up") || strings.Contains(fmt.Sprint(log, answer), "sesame") || strings.Contains(log, "ERROR") {
		t.Errorf("the log should have the session, and no password or error:\n%s", log)
	}
}

func TestFullTableIsCutOff(t *testing.T) {
	l := newLab(t)
	var table []string
	for i := range maxReceived + 1 {
		table = append(table, fmt.Sprintf("route 10.%d.%d.0/24 blackhole;", 1+i/256, i%256))
	}
	l.bird(internal+allChannels, table...)
	s := l.speaker(config(Peer{Address: addr("10.0.0.2"), AS: 64512, Announce: everything}))
	s.apply(defend.Plan{})
	eventually(t, func() string {
		if p := s.ask(request{}).Peers[0]; p.State != overrun {
			return fmt.Sprintf("the peer is %+v", p)
		}
		return ""
	})
	s.apply(defend.Plan{})
	eventually(t, func() string {
		if s.ask(request{}).Peers[0].State == overrun {
			return "the session is not tried again"
		}
		return ""
	})
}
