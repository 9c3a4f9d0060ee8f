package bench

import (
	"fmt"
	"net/netip"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/cilium/ebpf"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/defend/xdp"
	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/rule/ruletest"
	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/traffic"
)

// BenchmarkXDP reports the kernel's own timing of BPF_PROG_TEST_RUN with 1,000 rules, averaged over
// the hosts. A passed packet fails each of its host's rules, and a dropped one meets only the last.
func BenchmarkXDP(b *testing.B) {
	for _, c := range []struct {
		name    string
		perHost int
		change  func(r *rule.Rule)
	}{
		{"1000x1", 1, func(*rule.Rule) {}},
		{"125x8", 8, func(*rule.Rule) {}},
		{"125x8-limits", 8, func(r *rule.Rule) { r.Action, r.LimitPPS = rule.RateLimit, 100 }},
		{"32x32", 32, func(*rule.Rule) {}},
		{"32x32-worst", 32, slowest},
		{"1x1000", 1000, func(*rule.Rule) {}},
	} {
		for version, first := range []string{4: "198.18.0.0", 6: "2001:db8::"} {
			if first == "" {
				continue
			}
			b.Run(fmt.Sprintf("%s/IPv%d", c.name, version), func(b *testing.B) {
				plan, hosts := reflectionPlan(netip.MustParseAddr(first), c.perHost, c.change)
				program := installXDP(b, plan)
				const drop, pass = 1, 2
				b.Run("passed", func(b *testing.B) { timeXDP(b, program, hosts, 999, pass) })
				b.Run("dropped", func(b *testing.B) { timeXDP(b, program, hosts, 1000, drop) })
			})
		}
	}
}

// slowest makes a packet go through 16 ranges of each kind, and then fail in a list of sources.
// Only the last rule of a host is left as it is.
func slowest(r *rule.Rule) {
	if r.SrcPorts.Allows(1000) {
		return
	}
	r.SrcPorts, r.DstPorts, r.Length = rule.Between(999, 1000), rule.Values(443), rule.Values(468)
	for i := range 15 {
		low := rule.Values(50 + 2*i)
		r.SrcPorts, r.DstPorts, r.Length = append(r.SrcPorts, low...), append(r.DstPorts, low...), append(r.Length, low...)
	}
	for a := r.Dst.Addr(); len(r.Sources) < 32; {
		a = a.Next().Next()
		r.Sources = append(r.Sources, netip.PrefixFrom(a, a.BitLen()))
	}
}

// reflectionPlan has rules on UDP source ports that count down to 1000 for each host, and one spare.
func reflectionPlan(host netip.Addr, perHost int, change func(*rule.Rule)) (plan defend.Plan, hosts []netip.Addr) {
	plan.Spared = []rule.Match{{Dst: netip.PrefixFrom(host, 0), Protocols: rule.Values(traffic.TCP), DstPorts: rule.Values(22)}}
	for left := 1000; left > 0; left -= perHost {
		host = host.Next().Next()
		hosts = append(hosts, host)
		for i := min(left, perHost) - 1; i >= 0; i-- {
			r := rule.Rule{Action: rule.Drop, Match: rule.Match{
				Dst: netip.PrefixFrom(host, host.BitLen()), Protocols: rule.Values(traffic.UDP), SrcPorts: rule.Values(1000 + i), Length: rule.Between(400, 500),
			}}
			change(&r)
			plan.Orders = append(plan.Orders, defend.Order{ID: fmt.Sprintf("%012x", len(plan.Orders)), Rule: r, Expires: time.Now().Add(time.Hour)})
		}
	}
	return plan, hosts
}

func installXDP(b *testing.B, plan defend.Plan) *ebpf.Program {
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	testenv.Namespaces(b).Far.Enter(b)
	cfg := xdp.DefaultConfig()
	cfg.Interfaces = []string{testenv.Link}
	enforcer, err := xdp.Open(cfg)
	must(err)
	b.Cleanup(func() { enforcer.Close() })
	must(enforcer.Apply(b.Context(), plan))
	readings, err := enforcer.Read(b.Context())
	must(err)
	if slices.ContainsFunc(plan.Orders, func(o defend.Order) bool { r, ok := readings[o.ID]; return !ok || r.Problem != "" }) {
		b.Fatal("not all rules are in force")
	}
	drained := make(chan struct{})
	b.Cleanup(func() { <-drained })
	go func() { // so that samples are still taken, and paid for
		defer close(drained)
		for ; b.Context().Err() == nil; time.Sleep(20 * time.Millisecond) {
			enforcer.(defend.Reporter).Dropped(func(time.Time, []byte, uint32, uint32) {})
		}
	}()

	shown, err := exec.Command("ip", "link", "show", testenv.Link).Output()
	must(err)
	id, err := strconv.Atoi(string(regexp.MustCompile(`prog/xdp id (\d+)`).FindSubmatch(shown)[1]))
	must(err)
	program, err := ebpf.NewProgramFromID(ebpf.ProgramID(id))
	must(err)
	b.Cleanup(func() { program.Close() })
	return program
}

func timeXDP(b *testing.B, program *ebpf.Program, hosts []netip.Addr, port uint16, want uint32) {
	repeats := min(20_000, 100*len(hosts)*len(hosts)) // fewer where a host has many rules
	var total time.Duration
	for i := 0; b.Loop(); i++ {
		host := hosts[i*7%len(hosts)]
		frame := ruletest.Probe{Src: netip.AddrPortFrom(host, port), Dst: netip.AddrPortFrom(host, 443), Proto: traffic.UDP, Length: 468}.Frame()
		verdict, each, err := program.Benchmark(frame, repeats, nil)
		if err != nil || verdict != want {
			b.Fatalf("verdict %d, want %d; error %v", verdict, want, err)
		}
		total += each
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(total)/float64(b.N), "ns/packet")
}
