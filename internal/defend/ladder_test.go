package defend

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/traffic"
)

func TestTheLowestRungThatWorksIsEnough(t *testing.T) {
	local := kernel()
	s := newScene(t, local, router())
	s.edit(func(s *Settings) { s.Stance.Harm.PPS = 1000 })
	s.follow(flood(fromPort(123)))
	s.run(600, 50_000, 49_900)
	s.want("active nftables drop")
	if left := local.plan.Orders[0].Expires.Sub(s.now); left < 3*time.Minute || s.latest.Hidden || s.latest.Defence.Measures[0].DroppedPackets < 29e6 {
		t.Errorf("the rule has %v left, and the report is %+v", left, s.latest)
	}

	s.follow(flood(fromPort(1900))) // the old rule stays for as long as it drops anything
	s.run(60, 50_000, 25_000)
	s.want("active nftables drop", "active nftables drop")
	s.run(31, 0, 0)
	s.want("active nftables drop")
	over := flood()
	over.State = incident.Ended
	if s.follow(over); len(local.plan.Orders) > 0 || !s.Idle() {
		t.Errorf("%v outlives the attack", local.plan.Orders)
	}
}

func TestAFailedRungLeadsUpTheLadder(t *testing.T) {
	s := newScene(t, kernel(), router())
	s.follow(flood(fromPort(123)))
	s.run(7, 50_000, 100)
	s.want("active nftables drop", "active bgp drop")
	s.run(30, 50_000, 100)
	if s.want("active nftables drop", "active bgp drop"); !strings.Contains(s.latest.Defence.Note, "no further rung") {
		t.Errorf("with no harm set, the note is %q", s.latest.Defence.Note)
	}
	s.edit(func(s *Settings) { s.Stance.Harm.BPS = 1e8 })
	s.run(1, 50_000, 100)
	s.want("active nftables drop", "active bgp drop", "active bgp divert")
	s.run(7, 50_000, 100)
	s.want("active nftables drop", "active bgp drop", "active bgp divert", "active bgp blackhole")
	if diverted := s.latest.Defence.Measures[2].Rule.Dst; diverted != netip.MustParsePrefix("192.0.2.0/24") {
		t.Errorf("%s is diverted", diverted)
	}
}

func TestAFullUplinkIsSaidAndDefendedUpstream(t *testing.T) {
	s := newScene(t, kernel(), router())
	s.edit(func(s *Settings) { s.UplinkBPS = 4e8 })
	s.follow(flood(fromPort(123)))
	if s.run(3, 50_000, 50_000); !strings.Contains(s.latest.Defence.Note, "fill the uplink") {
		t.Errorf("the note is %q", s.latest.Defence.Note)
	}
	s.run(5, 50_000, 50_000)
	s.want("active nftables drop", "active bgp drop")
}

func TestAnInvisibleRuleIsLiftedOnABackOff(t *testing.T) {
	s := newScene(t, router())
	s.edit(func(s *Settings) { s.Limits.FirstLift = time.Minute })
	s.follow(flood(fromPort(123)))
	for _, held := range []int{60, 120, 240} {
		s.run(held-2, 0, 0)
		if s.want("active bgp drop"); !s.latest.Hidden {
			t.Fatal("the incident may end")
		}
		s.run(3, 0, 0)
		if s.want("paused bgp drop"); s.latest.Hidden {
			t.Fatal("the incident may not end")
		}
		s.run(1, 50_000, 0)
	}
}

func TestSYNsGoToTheProxyBeforeALimit(t *testing.T) {
	syns := proposal(rule.RateLimit, rule.Match{Protocols: rule.Values(traffic.TCP), TCPFlags: []rule.Flags{{Mask: 0x3f, Value: traffic.SYN}}, Length: rule.Values(60)})
	s := newScene(t, kernel())
	s.follow(flood(syns))
	s.want("active nftables syn-proxy")
	s.run(20, 50_000, 25_000)
	s.want("active nftables syn-proxy")

	mixed := syns
	mixed.Value.TCPFlags = []rule.Flags{{Mask: 0x3f, Value: traffic.SYN}, {Mask: 0x3f, Value: traffic.RST}}
	s = newScene(t, kernel())
	s.follow(flood(mixed))
	if s.want("active nftables syn-proxy", "active nftables rate-limit"); strings.Contains(s.latest.Defence.Measures[1].Description, "SYN") {
		t.Errorf("got %+v", s.latest)
	}

	s = newScene(t, kernel())
	s.edit(func(s *Settings) { s.Stance.Vectors = map[string][]Rung{"udp-flood": {RateLimitRung}} })
	s.follow(flood(syns))
	s.want("active nftables rate-limit")
}

func TestModes(t *testing.T) {
	local := kernel()
	s := newScene(t, local)
	s.edit(func(s *Settings) {
		s.Groups = map[string]Stance{"g": {Networks: prefixes("192.0.2.0/28"), Mode: Observe, Ladder: DefaultLadder}}
	})
	s.follow(flood(fromPort(123)))
	s.run(20, 50_000, 0)
	s.want("observed nftables drop")
	s.edit(func(s *Settings) {
		s.Groups["g"] = Stance{Networks: prefixes("192.0.2.0/28"), Mode: Approve, Ladder: DefaultLadder}
	})
	s.run(20, 50_000, 0)
	if s.want("awaiting nftables drop"); len(local.plan.Orders) > 0 {
		t.Fatal("it is applied without approval")
	}
	s.do(Request{Command: Grant, ID: "flood"})
	s.run(2, 50_000, 50_000)
	s.want("active nftables drop")
	if mode := s.with.stanceOn(netip.MustParsePrefix("192.0.2.0/24")).Mode; mode != Approve {
		t.Errorf("a prefix around the group is in mode %s", mode)
	}

	unarmed := newScene(t)
	unarmed.follow(flood(fromPort(123)))
	if unarmed.want("observed simulated drop"); unarmed.do(Request{Command: Grant, ID: "flood"}).Refusal == "" {
		t.Error("a rule is approved with no enforcer")
	}
}

func TestUnblockAndHaltHold(t *testing.T) {
	local := kernel()
	s := newScene(t, local)
	s.follow(flood(fromPort(123), fromPort(1900)))
	s.do(Request{Command: Unblock, ID: local.plan.Orders[0].ID})
	s.run(60, 50_000, 50_000)
	s.want("active nftables drop")

	own := fromPort(19).Value
	s.do(Request{Command: Block, Rule: &own})
	if a := s.do(Request{Command: Halt}); len(a.Measures) != 2 || len(local.plan.Orders) > 0 {
		t.Fatalf("halting lifts %v and leaves %v", a.Measures, local.plan.Orders)
	}
	s.restart()
	if s.follow(flood(fromPort(1900))); len(local.plan.Orders) > 0 {
		t.Fatal("a restart ends the halt")
	}
	s.do(Request{Command: Resume})
	s.want("active nftables drop")
}

func TestARuleIsActiveOnlyOnceReadBack(t *testing.T) {
	local := kernel()
	local.deaf = true
	s := newScene(t, local)
	s.follow(flood(fromPort(123)))
	s.want("pending nftables drop")
	local.deaf = false
	s.run(1, 0, 0)
	s.want("active nftables drop")
	local.plan = Plan{} // someone flushes it
	s.run(1, 0, 0)
	s.want("pending nftables drop")
	s.run(1, 0, 0)
	s.want("active nftables drop")
	local.problem = Reading{Problem: "no such expression", Final: true}
	s.run(1, 0, 0)
	if s.want("refused nftables drop"); !strings.Contains(s.latest.Defence.Measures[0].Reason, "no such expression") {
		t.Errorf("got %+v", s.latest)
	}
}

func TestARestartKeepsRulesAndLiftsThoseOfEndedAttacks(t *testing.T) {
	local := kernel()
	s := newScene(t, local)
	own, other := fromPort(19).Value, flood(fromPort(1900))
	other.ID = "other"
	s.do(Request{Command: Block, Rule: &own, For: time.Minute})
	s.follow(flood(fromPort(9999)))
	s.follow(other)

	s.restart()
	if s.run(1, 0, 0); len(local.plan.Orders) != 3 {
		t.Fatalf("got %v", local.plan.Orders)
	}
	blind := fromPort(9999)
	blind.Collateral = nil
	s.Recount([]incident.Incident{flood(blind)}, s.now, s.now)
	s.run(60, 50_000, 50_000)
	s.want("active nftables drop")
}

func harmful(s *Settings) {
	s.Stance.Harm.PPS, s.Stance.Ladder = 1000, []Rung{DropRung, FlowSpecRung, BlackholeRung}
}

func TestAPeerThatIsDownLeadsToNoBlackholeAndHidesNothing(t *testing.T) {
	upstream := router()
	upstream.problem.Problem = "no peer is up"
	s := newScene(t, upstream)
	s.edit(harmful)
	s.follow(flood(fromPort(123)))
	s.run(40, 50_000, 0)
	if s.want("pending bgp drop"); s.latest.Hidden {
		t.Error("the incident may not end")
	}
}

func TestLiftingAFilterLeadsToNoBlackhole(t *testing.T) {
	local := kernel()
	s := newScene(t, local, router())
	s.edit(func(s *Settings) { harmful(s); s.Stance.Ladder = []Rung{DropRung, BlackholeRung} })
	s.follow(flood(fromPort(123)))
	s.do(Request{Command: Unblock, ID: local.plan.Orders[0].ID})
	s.run(20, 50_000, 0)
	s.want()
	s.restart()
	s.follow(flood(fromPort(123)))
	s.run(20, 50_000, 0)
	s.want()
}

func TestABlackholeFollowsTheHarmAndTheSettings(t *testing.T) {
	s := newScene(t, router())
	s.edit(func(s *Settings) { harmful(s); s.Stance.Mode = Observe })
	s.follow(flood())
	s.run(3, 50_000, 0)
	s.want("observed bgp blackhole")
	s.run(1, 0, 0)
	s.edit(func(s *Settings) { s.Stance.Mode = Automatic })
	s.run(1, 0, 0)
	s.want()
	s.run(1, 50_000, 0)
	s.want("active bgp blackhole")

	s.do(Request{Command: Halt})
	s.do(Request{Command: Resume})
	s.run(1, 50_000, 0)
	s.want("active bgp blackhole")
	s.edit(func(s *Settings) { s.Stance.Harm = Harm{} })
	s.run(1, 50_000, 0)
	s.want()
}

func TestKnockingBotsKeepTheirIncidentOpenForAWhile(t *testing.T) {
	bots := proposal(rule.Drop, rule.Match{Protocols: rule.Values(traffic.TCP), Sources: prefixes("203.0.113.1/32")})
	bots.SourcesProven = true
	for knocks, want := range map[uint64]bool{0: false, 5: true} {
		s := newScene(t, kernel())
		s.follow(flood(bots))
		s.run(1, 0, 10)
		s.run(25, 0, knocks)
		hidden := s.latest.Hidden
		if s.run(300, 0, knocks); hidden != want || s.latest.Hidden {
			t.Errorf("at %d knocks a second, hidden is %t and later %t", knocks, hidden, s.latest.Hidden)
		}
	}
}

func TestThisMachinesOwnFloodIsNotClaimedToBeFiltered(t *testing.T) {
	s, inc := newScene(t, kernel()), flood(fromPort(1900))
	inc.Direction, inc.Source, inc.Target = incident.Outbound, s.with.Local[0], netip.MustParsePrefix("203.0.113.1/32")
	inc.Rules[0].Value.Dst = inc.Target
	s.follow(inc)
	s.want("refused nftables drop")
}
