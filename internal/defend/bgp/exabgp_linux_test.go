package bgp

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/defend/bgp/route"
	"github.com/weir/weir/internal/defend/exabgp"
	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/testenv"
)

// exabgp starts ExaBGP with its own pipes, in dir/run, and a session with the router at 10.0.0.3.
func (l lab) exabgp(dir string) *exec.Cmd {
	conf := filepath.Join(dir, "exabgp.conf")
	check(l.T, os.WriteFile(conf, []byte(`neighbor 10.0.0.3 { router-id 10.0.0.1; local-address 10.0.0.1; local-as 64512; peer-as 64512;
		family { ipv4 unicast; ipv6 unicast; ipv4 flow; ipv6 flow; } }`), 0o600))
	cmd := l.Near.Command(testenv.Program(l.T, "exabgp"), "--root", dir, conf)
	cmd.Env = append(os.Environ(), "exabgp_daemon_user=root", "exabgp_daemon_drop=false", "exabgp_api_pipename=weirtest")
	l.start(cmd)
	return cmd
}

func (l lab) exabgpConfig() (cfg exabgp.Config, dir string) {
	dir = l.TempDir()
	cfg = exabgp.DefaultConfig()
	cfg.Pipe, cfg.AnswerPipe = filepath.Join(dir, "run/weirtest.in"), filepath.Join(dir, "run/weirtest.out")
	cfg.Announce, cfg.Divert, cfg.MaxRules = everything, config().Divert, 1000
	check(l.T, os.Mkdir(filepath.Join(dir, "run"), 0o700))
	check(l.T, syscall.Mkfifo(cfg.Pipe, 0o600))
	check(l.T, syscall.Mkfifo(cfg.AnswerPipe, 0o600))
	return cfg, dir
}

func (l lab) applyThroughExaBGP(cfg exabgp.Config, dir string, plan defend.Plan) defend.Enforcer {
	e, err := exabgp.Open(cfg, dir, slog.New(slog.NewTextHandler(l.Output(), nil)))
	check(l.T, err)
	l.Cleanup(func() { e.Close() })
	check(l.T, e.Apply(l.Context(), plan))
	eventually(l.T, func() string {
		readings, err := e.Read(l.Context())
		check(l.T, err)
		return notInForce(plan, readings)
	})
	return e
}

const behindExaBGP = "local 10.0.0.3 as 64512; neighbor 10.0.0.1 as 64512; graceful restart off; " + allChannels

func TestExaBGPFeedsRouterThroughRestarts(t *testing.T) {
	l := newLab(t)
	b := l.bird(behindExaBGP)
	cfg, dir := l.exabgpConfig()
	cfg.Divert.Communities = []string{"4200000000:1:2"}
	want := slices.Concat(sampleRoutes[:4], []string{sampleRoutes[4] + " (4200000000, 1, 2)", sampleRoutes[5] + " (4200000000, 1, 2)"})
	daemon := l.exabgp(dir)
	e := l.applyThroughExaBGP(cfg, dir, planOf(sampleRules...))
	b.await(want...)

	kill(daemon)
	b.await()
	l.exabgp(dir)
	b.await(want...)

	check(t, e.Close())
	e = l.applyThroughExaBGP(cfg, dir, planOf(sampleRules[3]))
	b.await(want[3])
	check(t, e.Apply(t.Context(), planOf(sampleRules[:3]...)))
	b.await(want[:3]...)
}

// ExaBGP encodes the text of Rule.FlowSpec by itself, so it checks the bytes that GoBGP is given.
func TestRandomRulesArriveAlikeByBothWays(t *testing.T) {
	l := newLab(t)
	direct, indirect := l.bird(internal+allChannels), l.bird(behindExaBGP)
	dice := rand.New(rand.NewPCG(1, 2))
	var rules []rule.Rule
	for len(rules) < 120 {
		if r := randomRule(dice, byte(len(rules))); r.Validate() == nil {
			rules = append(rules, r)
		}
	}
	plan := planOf(rules...)
	plan.Spared = []rule.Match{{Dst: prefix("198.18.0.0/20"), Protocols: rule.Values(6), DstPorts: rule.Values(22)}}
	count := len(route.Settings{MaxRules: 1000}.Build(plan, route.Table{}, plan.Orders[0].Expires.Add(-1)).Routes)

	s := l.speaker(config(Peer{Address: addr("10.0.0.2"), AS: 64512, MaxRules: 1000}))
	s.apply(plan)
	cfg, dir := l.exabgpConfig()
	l.exabgp(dir)
	l.applyThroughExaBGP(cfg, dir, plan)
	s.awaitInForce(plan)
	eventually(t, func() string {
		if n := len(direct.routes()); n != count {
			return fmt.Sprintf("BIRD has %d of %d routes", n, count)
		}
		return ""
	})
	indirect.await(direct.routes()...)
	s.apply(defend.Plan{})
	direct.await()
}

func randomRule(dice *rand.Rand, n byte) rule.Rule {
	set := func(limit int) (s rule.Set) {
		for dice.IntN(2) == 0 {
			a, b := uint16(dice.IntN(limit)>>dice.IntN(9)), uint16(dice.IntN(limit))
			s = append(s, rule.Range{Lo: min(a, b), Hi: []uint16{min(a, b), max(a, b)}[dice.IntN(2)]})
		}
		return s
	}
	dst, src := fmt.Sprintf("198.18.%d.7/%d", n, 24+dice.IntN(9)), "203.0.%d.9/%d"
	if n%2 == 1 {
		dst, src = fmt.Sprintf("2001:db8:%x::7/%d", n, 48+dice.IntN(81)), "2001:%d::9/%d"
	}
	r := rule.Rule{Action: rule.Drop, Match: rule.Match{Dst: netip.MustParsePrefix(dst), Length: set(65536), Fragments: rule.Fragments(dice.IntN(8))}}
	if dice.IntN(3) == 0 {
		r.Action, r.LimitPPS = rule.RateLimit, 1+dice.Uint64N(1e6)
	}
	for dice.IntN(3) == 0 {
		r.Sources = append(r.Sources, prefix(fmt.Sprintf(src, dice.IntN(256), 17+dice.IntN(16))))
	}
	switch dice.IntN(4) {
	case 0:
		r.Protocols = set(256)
	case 1:
		r.Protocols, r.ICMPTypes, r.ICMPCodes = rule.Values(rule.ICMPProtocol(r.Dst)), set(256), set(256)
	case 2:
		r.Protocols, r.SrcPorts, r.DstPorts = rule.Values(17), set(65536), set(65536)
	default:
		r.Protocols, r.DstPorts = rule.Values(6), set(65536)
		for range dice.IntN(3) {
			mask := uint8(dice.Uint32())
			r.TCPFlags = append(r.TCPFlags, rule.Flags{Mask: mask, Value: mask & uint8(dice.Uint32())})
		}
	}
	return r
}
