package nft

import (
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/rule"
)

func TestDropsNestedPrefixesAndSpares(t *testing.T) {
	everywhere(t, func(r *rig, e ends) {
		var server net.PacketConn
		r.must(r.server.Do(func() (err error) {
			server, err = net.ListenPacket("udp", netip.AddrPortFrom(e.server, 53).String())
			return err
		}))
		defer server.Close()
		r.nft("add table inet other { chain c { type filter hook input priority 0; udp dport 7 drop; }; }")
		before := r.nft("list ruleset")

		narrow, wide := drop(udpTo(host(e.server), 9)), drop(udpTo(netip.PrefixFrom(e.server, e.server.BitLen()-8), 53))
		spared := []rule.Match{{Dst: netip.PrefixFrom(e.server, 0), Sources: []netip.Prefix{host(e.client)}}}
		r.must(r.Apply(r.Context(), defend.Plan{Orders: []defend.Order{narrow, wide}, Spared: spared}))
		r.send(30, datagram(e.spoofed, e.server, 9), datagram(e.spoofed, e.server, 53), datagram(e.client, e.server, 53))
		r.dropped(narrow, 10)
		r.dropped(wide, 10)
		r.must(server.SetDeadline(time.Now().Add(5 * time.Second)))
		for range 10 {
			if _, from, err := server.ReadFrom(make([]byte, 100)); err != nil || from.(*net.UDPAddr).AddrPort().Addr() != e.client {
				r.Fatalf("the server heard %v: %v", from, err)
			}
		}
		if listed := r.nft("list ruleset"); !strings.Contains(listed, `comment "`+narrow.ID+" "+narrow.String()) || !strings.Contains(listed, "expires ") {
			r.Errorf("no comment or no expiry in\n%s", listed)
		}
		if n := r.tracked(); n != 0 {
			r.Errorf("%d connections are tracked", n)
		}
		r.apply()
		if after := r.nft("list ruleset"); after != before {
			r.Errorf("the ruleset has become\n%s", after)
		}
	})
}

func TestExpiresWithNoProcess(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	brief, lasting := drop(udpTo(host(v4.server), 9)), drop(udpTo(prefix("192.0.2.0/24"), 9))
	lasting.Action, lasting.LimitPPS = rule.RateLimit, 1 // a later stage, which sees what brief lets by
	brief.Expires = time.Now().Add(time.Second)
	r.apply(brief, lasting)
	r.must(r.Close())
	r.open()
	r.eventually("the order has expired", func() bool { return len(r.read()) == 1 })
	r.send(100, datagram(v4.spoofed, v4.server, 9))
	r.eventually("packets pass it", func() bool { return r.read()[lasting.ID].Packets > 90 })

	r.must(r.machine.Do(Clear))
	r.must(r.machine.Do(Clear))
	if left := r.nft("list ruleset"); left != "" {
		t.Errorf("Clear left\n%s", left)
	}
}

func TestRenewsAndAdoptsWithoutAGap(t *testing.T) {
	r := newRig(t, false)
	kept, orphan := drop(udpTo(host(v4.server), 9)), drop(udpTo(host(v6.server), 9))
	r.apply(kept, orphan)
	r.must(r.Close())
	r.open()
	const count = 20_000
	sent := make(chan error, 1)
	go func() {
		_, err := r.sender.Send(t.Context(), [][]byte{datagram(v4.spoofed, v4.server, 9)}, count, 50_000)
		sent <- err
	}()
	for i := uint16(10); len(sent) == 0; i++ {
		kept.Expires = kept.Expires.Add(time.Minute)
		r.apply(drop(udpTo(host(v4.server), i)), kept)
	}
	r.must(<-sent)
	r.dropped(kept, count)
	if listed := r.nft("list ruleset"); strings.Count(listed, kept.ID+" drop") != 1 || strings.Contains(listed, "ip6") {
		t.Errorf("a double or an orphan in\n%s", listed)
	}
	have := r.Enforcer.(*enforcer).have
	if off := have.expires[kept.ID].Sub(kept.Expires).Abs(); off > time.Second {
		t.Errorf("the kernel's expiry is off by %v", off)
	}
	r.apply(kept)
	have = r.Enforcer.(*enforcer).have
	if r.apply(kept); r.Enforcer.(*enforcer).have.generation != have.generation {
		t.Error("the same plan made a transaction")
	}
}

func TestRepairs(t *testing.T) {
	r := newRig(t, false)
	o := drop(udpTo(host(v4.server), 9))
	const chain = "inet weir drop_192.0.2.10_32"
	for _, damage := range []string{
		"flush ruleset",
		"flush table inet weir",
		"delete rule " + chain + " handle HANDLE",
		"replace rule " + chain + ` handle HANDLE counter accept comment "` + o.ID + `"`,
		"flush set inet weir live",
		"flush map inet weir drop_ip_32",
		"delete element inet weir drop_ip_32 { 192.0.2.10 }; add element inet weir drop_ip_32 { 192.0.2.10 : accept }",
		"insert rule inet weir filter accept",
		"add rule inet weir spared accept",
		"flush chain inet weir filter; delete chain inet weir filter",
		"add table inet weir { flags dormant; }",
		"add chain inet weir filter { policy drop; }",
	} {
		r.apply(o)
		handle := r.sh(r.machine, "nft -a list chain "+chain+" | grep comment | grep -o '[0-9]*$'")
		r.nft(strings.ReplaceAll(damage, "HANDLE", handle))
		if len(r.read()) != 0 {
			t.Errorf("the order reads as in force after %s", damage)
		}
		r.apply(o)
		before := r.read()[o.ID].Packets
		r.send(5, datagram(v4.spoofed, v4.server, 9))
		r.dropped(o, before+5)
	}
}

func TestRefusedOrderKeepsNoOtherOut(t *testing.T) {
	r := newRig(t, false)
	first, second, bad := drop(udpTo(host(v4.server), 9)), drop(udpTo(host(v4.server), 10)), drop(udpTo(host(v4.server), 11))
	r.apply(first)
	r.send(5, datagram(v4.spoofed, v4.server, 9))
	bad.Payload = make([]byte, 100) // more than a register holds
	r.must(r.Apply(t.Context(), defend.Plan{Orders: []defend.Order{first, bad, second}}))
	readings := r.read()
	if len(readings) != 3 || readings[bad.ID].Problem == "" || readings[second.ID].Problem != "" {
		t.Errorf("readings: %+v", readings)
	}
	r.dropped(first, 5)
}

func TestThousandRules(t *testing.T) {
	r := newRig(t, false)
	var orders []defend.Order
	for a := addr("10.0.0.0"); len(orders) < 1000; a = a.Next() {
		m := udpTo(host(a), 9)
		m.SrcPorts = rule.Values(53, 123)
		orders = append(orders, drop(m))
	}
	last := drop(udpTo(host(v4.server), 9))
	timed := func(what string, orders ...defend.Order) {
		began := time.Now()
		r.must(r.Apply(t.Context(), defend.Plan{Orders: orders}))
		applied := time.Now()
		if n := len(r.read()); n != len(orders) {
			t.Fatalf("%s: %d of %d are in force", what, n, len(orders))
		}
		t.Logf("%s: %v, and %v to read", what, applied.Sub(began), time.Since(applied))
	}
	timed("install", orders...)
	timed("change nothing", orders...)
	timed("add one", append(orders, last)...)
	r.send(10, datagram(v4.spoofed, v4.server, 9), datagram(v4.spoofed, addr("10.0.3.231"), 9))
	r.dropped(last, 5)
	r.dropped(orders[999], 5)
	timed("remove all but one", last)
	r.dropped(last, 5)
}

func TestMostSources(t *testing.T) {
	for _, e := range []ends{v4, v6} {
		r := newRig(t, false)
		listed, excepted := udpTo(host(e.server), 9), udpTo(host(e.server), 10)
		var frames [][]byte
		for a := e.spoofed; len(listed.Sources) < rule.MaxSources; a = a.Next().Next().Next() {
			listed.Sources = append(listed.Sources, host(a))
			listed.Sources[0] = netip.PrefixFrom(e.spoofed, a.BitLen()-1) // so that the set holds intervals
			between := a.Next().Next()
			frames = append(frames, datagram(a, e.server, 9), datagram(between, e.server, 9), datagram(a, e.server, 10), datagram(between, e.server, 10))
		}
		excepted.Except = listed.Sources
		r.apply(drop(listed), drop(excepted))
		r.send(len(frames), frames...)
		r.dropped(drop(listed), rule.MaxSources)
		r.dropped(drop(excepted), rule.MaxSources)
	}
}

func TestLimits(t *testing.T) {
	r := newRig(t, false)
	const count = 3000 // of 100 bytes
	for _, c := range []struct {
		limit       rule.Rule
		rate, burst float64 // in packets
	}{{rule.Rule{LimitPPS: 1000}, 1000, 100}, {rule.Rule{LimitBPS: 400_000}, 500, 500}} {
		c.limit.Action, c.limit.Match = rule.RateLimit, udpTo(host(v4.server), 9)
		o, began := order(c.limit), time.Now()
		for range 2 { // a renewal does not fill the bucket
			o.Expires = o.Expires.Add(time.Minute)
			r.apply(o)
			r.send(count/2, datagram(v4.spoofed, v4.server, 9))
		}
		reading := r.read()[o.ID]
		passed, most := float64(count-reading.Packets), c.burst+c.rate*time.Since(began).Seconds()+1
		if passed < c.burst || passed > most || reading.Bytes != 100*reading.Packets {
			t.Errorf("%v passed %v packets, want %v to %v; it reads %+v", o.Rule, passed, c.burst, most, reading)
		}
	}
}

func TestOpenNamesTheMissingPrivilege(t *testing.T) {
	r := newRig(t, false)
	r.machine.Enter(t) // the thread ends with the test
	r.must(unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &new([2]unix.CapUserData)[0]))
	if _, err := Open(DefaultConfig()); err == nil || !strings.Contains(err.Error(), "CAP_NET_ADMIN") {
		t.Errorf("Open: %v", err)
	}
}

func FuzzParseRule(f *testing.F) {
	f.Add([]byte("\x0b\x00\x07\x00\x00\x05ab c\x00\x00\x08\x00\x04\x00\x04\x00\x01\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if name := parseRule(data).name; strings.Contains(name, " ") || !strings.Contains(string(data), name) {
			t.Errorf("the name is %q", name)
		}
	})
}
