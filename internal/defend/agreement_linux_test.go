package defend_test

import (
	"bytes"
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/defend/nft"
	"github.com/weir/weir/internal/defend/xdp"
	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/rule/ruletest"
	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/traffic"
)

func TestMatcherTcpdumpNftablesAndXDPAgree(t *testing.T) {
	tcpdump := testenv.Program(t, "tcpdump")
	for _, ipv6 := range []bool{false, true} {
		t.Run(fmt.Sprintf("ipv6=%v", ipv6), func(t *testing.T) {
			benches := []*dropBench{
				newDropBench(t, func() (defend.Enforcer, error) { return nft.Open(nft.DefaultConfig()) }),
				newDropBench(t, func() (defend.Enforcer, error) {
					return xdp.Open(xdp.Config{Interfaces: []string{testenv.Link}, Mode: xdp.Generic, MaxRules: 10})
				}),
			}
			d := ruletest.NewDice(11, ipv6)
			matched := 0
			for range 50 {
				packets := d.Packets(300, 2)
				var plan defend.Plan
				var want, captured []int
				for range 1 + d.IntN(3) {
					r := rule.Rule{Match: d.Rule().Match, Action: rule.Drop}
					plan.Orders = append(plan.Orders, defend.Order{ID: r.ID(), Rule: r, Expires: time.Now().Add(time.Minute)})
					want = append(want, ruletest.Matching(r, packets)...)
					captured = append(captured, ruletest.Tcpdump(t, tcpdump, ruletest.Pcap(packets, traffic.Framing{}), r.Tcpdump(traffic.Framing{Extensions: 2}))...)
				}
				if !slices.Equal(captured, want) {
					t.Errorf("%v\ntcpdump matched %v, the matcher %v", plan.Orders, captured, want)
				}
				matched += len(want)
				for _, b := range benches {
					b.check(plan, packets, want)
				}
			}
			if matched < 1000 {
				t.Errorf("only %d matches, too few to show agreement", matched)
			}
		})
	}
}

// dropBench is an enforcer at the far end of a veth. Behind it, a chain notes the packets that get through.
type dropBench struct {
	*testenv.Pair
	t        *testing.T
	enforcer defend.Enforcer
	sender   *testenv.Sender
}

const witness = `table inet witness {
	set passed { type ether_addr; flags dynamic; size 65535; }
	chain c { type filter hook prerouting priority -401; add @passed { ether saddr } drop; }
}`

func newDropBench(t *testing.T, open func() (defend.Enforcer, error)) *dropBench {
	b := &dropBench{Pair: testenv.Namespaces(t), t: t}
	b.must(b.Far.IP("link set " + testenv.Link + " address 02:00:00:00:00:01"))
	b.must(b.Far.Run(testenv.Program(t, "nft"), witness))
	b.must(b.Far.Do(func() (err error) { b.enforcer, err = open(); return err }))
	t.Cleanup(func() { b.enforcer.Close() })
	sender, err := b.Near.Sender(testenv.Link)
	b.must(err)
	b.sender = sender
	t.Cleanup(func() { sender.Close() })
	return b
}

func (b *dropBench) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

// check sends each packet from a MAC address that holds its place.
func (b *dropBench) check(plan defend.Plan, packets []ruletest.Packet, matching []int) {
	b.must(b.enforcer.Apply(b.t.Context(), plan))
	frames := make([][]byte, len(packets))
	for i, p := range packets {
		frames[i] = ruletest.Frame(p.Bytes, traffic.Framing{})
		copy(frames[i], []byte{2, 0, 0, 0, 0, 1, 6, 0, 0, 0, byte(i >> 8), byte(i)})
	}
	_, err := b.sender.Send(b.t.Context(), frames, len(frames), 0)
	b.must(err)
	passed, err := b.Far.Command("nft", "list set inet witness passed").Output()
	b.must(err)
	b.must(b.Far.Run("nft", "flush set inet witness passed"))
	for i, frame := range frames {
		dropped := !bytes.Contains(passed, []byte(net.HardwareAddr(frame[6:12]).String()))
		if dropped != slices.Contains(matching, i) {
			b.t.Errorf("%v\n%s differs from the matcher: dropped is %v for %x", plan.Orders, b.enforcer.Traits().Name, dropped, packets[i].Bytes)
			return
		}
	}
}
