package live

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/traffic"
)

const flows = 32

// flowPackets returns packets that belong together. Their TTL is the flow's number.
func flowPackets(flow int) [][]byte {
	a, b, router := netip.AddrFrom4([4]byte{198, 51, 100, byte(flow)}), server, netip.MustParseAddr("203.0.113.1")
	icmp, unreachable, echo, ttlAt := traffic.ICMP, "0303 0000 00000000", "0800 0000 00000000", 8
	if flow%2 == 1 {
		a, b = netip.MustParseAddr(fmt.Sprintf("2001:db8:%x::1", flow)), netip.MustParseAddr("2001:db8::a")
		router = netip.MustParseAddr("2001:db8:ffff::1")
		icmp, unreachable, echo, ttlAt = traffic.ICMPv6, "0104 0000 00000000", "8000 0000 00000000", 7
	}
	fragment := ip(b, a, 44, wrap("1100 0100 00000001 03030303 03030303"))
	if a.Is4() {
		fragment = ip(b, a, icmp, wrap(unreachable, segment(router, a, 0, ""))) // it only looks like an error
		fragment[7] = 100
	}
	packets := [][]byte{
		segment(a, b, 0, ""), segment(b, a, 0, ""), fragment, ip(a, b, icmp, wrap(echo)),
		ip(router, a, icmp, wrap(unreachable, segment(a, b, 0, ""))),
	}
	for _, p := range packets {
		p[ttlAt] = byte(flow)
	}
	return packets
}

// sendFlows sends every flow in every framing, in and out, and returns the number of frames.
func (r *rig) sendFlows(name string) int {
	var frames [][]byte
	for flow := range flows {
		for _, p := range flowPackets(flow) {
			ppp := []string{"0021", "0057"}[flow%2]
			frames = append(frames, ethernet("", p), ethernet("8100 0001", p), ethernet("88a8 0001 8100 0002", p),
				wrap(macs+"8847 00001040 00002140", p), wrap(macs+"8100 0001 8864 1100 0001 0000"+ppp, p))
		}
	}
	r.send(r.sender(r.Far, name), frames...)
	r.send(r.sender(r.Near, name), frames...)
	return 2 * len(frames)
}

func TestAFlowStaysInOneLane(t *testing.T) {
	r := newRig(t)
	check(t, r.Join("veth1"))
	tun := r.tun("tun0", unix.ARPHRD_NONE)
	r.open(Config{Workers: 3, RingMiB: 12}, veth, "veth1", "tun0")
	laneOf, used := map[uint8]int{}, map[int]bool{}
	expect := func(when string, sent int) {
		t.Helper()
		got := r.drain()
		if len(got) != sent {
			t.Fatalf("%s: read %d of %d frames: %+v", when, len(got), sent, r.capture.Totals())
		}
		for _, s := range got {
			if lane, ok := laneOf[s.TTL]; ok && lane != s.lane {
				t.Fatalf("%s: a packet of lane %d is in lane %d: %+v", when, lane, s.lane, s.Record)
			}
			laneOf[s.TTL], used[s.lane] = s.lane, true
		}
	}
	expect("at first", r.sendFlows(veth))
	expect("on a second interface", r.sendFlows("veth1"))
	if len(used) != 3 {
		t.Errorf("only lanes %v are used", used)
	}

	out := r.sender(r.Near, "tun0")
	for flow := range flows {
		for _, p := range flowPackets(flow) {
			_, err := tun.Write(p)
			check(t, err)
			r.send(out, p)
		}
	}
	expect("as raw IP", 2*flows*len(flowPackets(0)))

	check(t, r.Near.IP("link set veth0 down"))
	r.waitUntilUp(false)
	check(t, r.Near.IP("link set veth0 up"))
	r.waitUntilUp(true)
	expect("after a flap", r.sendFlows(veth))

	sent := r.sendFlows(veth)
	check(t, r.Near.IP("link delete veth0"))
	if got := append(r.waitUntilUp(false), r.drain()...); len(got) != sent {
		t.Errorf("read %d of the last %d frames of a deleted interface", len(got), sent)
	}
	if got := r.capture.Totals().Warnings; !slices.Equal(got, []string{"nothing is captured on veth0: it is gone"}) {
		t.Errorf("warnings %q", got)
	}
	check(t, r.Join(veth))
	r.waitUntilUp(true)
	expect("on a new device", r.sendFlows(veth))
	if got := r.capture.Totals(); got.Interfaces[0].Packets != uint64(4*sent) || got.Warnings != nil {
		t.Errorf("totals %+v, want %d packets", got, 4*sent)
	}
}

func TestNoFrameIsSeenTwiceWhileSocketsJoin(t *testing.T) {
	r := newRig(t)
	ctx, stop := context.WithCancel(t.Context())
	frames, s, done := numbered(200_000), r.sender(r.Far, veth), make(chan struct{})
	go func() {
		defer close(done)
		_, _ = s.Send(ctx, frames, len(frames), 20_000) // it is stopped
	}()
	defer func() { stop(); <-done }()
	r.open(Config{Workers: 4, RingMiB: 16}, veth)
	got := r.readUntil("frames", func(all []seen) bool { return len(all) > 2000 })
	for i, s := range got[1:] {
		if s.Seq != got[i].Seq+1 {
			t.Fatalf("frame %d follows frame %d", s.Seq, got[i].Seq)
		}
	}
}

func TestInterfacesAreMergedByTime(t *testing.T) {
	r := newRig(t)
	check(t, r.Join("veth1"))
	r.open(Config{Workers: 2, RingMiB: 8}, veth, "veth1")
	halves := []*testenv.Sender{r.sender(r.Far, veth), r.sender(r.Far, "veth1")}
	frames := numbered(3000)
	for i, frame := range frames {
		r.send(halves[i%3%2], frame)
	}
	got := r.drain()
	if len(got) != len(frames) {
		t.Fatalf("read %d of %d frames", len(got), len(frames))
	}
	for i, s := range got {
		if int(s.Seq) != i {
			t.Fatalf("frame %d is at place %d", s.Seq, i)
		}
	}
}
