package xdp

import (
	"net/netip"
	"testing"
	"time"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/rule/ruletest"
	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/traffic"
)

var (
	victim = netip.MustParsePrefix("192.0.2.10/32")
	dropIt = rule.Rule{Action: rule.Drop, Match: rule.Match{Dst: victim}}
	flood  = probe(traffic.UDP, "198.51.100.1", victim.Addr().String()).Frame()
)

func probe(proto uint8, src, dst string) ruletest.Probe {
	return ruletest.Probe{Src: netip.AddrPortFrom(netip.MustParseAddr(src), 123), Dst: netip.AddrPortFrom(netip.MustParseAddr(dst), 80), Proto: proto, Length: 100}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rig is an enforcer on the far end of a pair. It is used from outside that namespace.
type rig struct {
	*testenv.Pair
	*enforcer
	t testing.TB
}

func newRig(t testing.TB) *rig {
	r := &rig{Pair: testenv.Namespaces(t), t: t}
	must(t, r.open(Auto, testenv.Link))
	return r
}

func (r *rig) open(mode string, interfaces ...string) error {
	return r.Far.Do(func() error {
		e, err := Open(Config{Interfaces: interfaces, Mode: mode, MaxRules: 1000})
		if err == nil {
			r.enforcer = e.(*enforcer)
			r.t.Cleanup(func() { e.Close() })
		}
		return err
	})
}

func planOf(rules ...rule.Rule) (plan defend.Plan) {
	for _, r := range rules {
		plan.Orders = append(plan.Orders, defend.Order{ID: r.ID(), Rule: r, Expires: time.Now().Add(time.Minute)})
	}
	return plan
}

func (r *rig) apply(plan defend.Plan) {
	r.t.Helper()
	must(r.t, r.Apply(r.t.Context(), plan))
}

func (r *rig) read() map[string]defend.Reading {
	r.t.Helper()
	readings, err := r.Read(r.t.Context())
	must(r.t, err)
	return readings
}

// drops runs the program on a frame so many times, and gives the last verdict.
func (r *rig) drops(frame []byte, times int) bool {
	r.t.Helper()
	verdict, _, err := r.program.Benchmark(frame, times, nil)
	must(r.t, err)
	return verdict == 1
}

// send puts n frames of the flood on a veth, and waits until an order has counted total.
func (r *rig) send(name string, n int, id string, total uint64) {
	r.t.Helper()
	sender, err := r.Near.Sender(name)
	must(r.t, err)
	defer sender.Close()
	_, err = sender.Send(r.t.Context(), [][]byte{flood}, n, 5000)
	must(r.t, err)
	for deadline := time.Now().Add(5 * time.Second); r.read()[id].Packets != total; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("read %+v, want %d packets", r.read()[id], total)
		}
	}
}

func (r *rig) link(name string) (l link) {
	must(r.t, r.Far.Do(func() error {
		ls, err := dialLinks()
		if err == nil {
			defer ls.Close()
			l, err = ls.named(name)
		}
		return err
	}))
	return l
}
