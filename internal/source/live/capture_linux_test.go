package live

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/traffic"
)

func TestAStrippedTagIsPutBack(t *testing.T) {
	r := newRig(t)
	r.open(DefaultConfig(), veth)
	frame := ethernet("88a8 2007 8100 0009", segment(client, server, 0, "GET / HTTP/1.1"))
	before := time.Now().UnixNano()
	r.send(r.sender(r.Far, veth), frame, wrap(macs+"8100 0001 0806", make([]byte, 42)))
	after := time.Now().UnixNano()
	got := r.drain()
	if len(got) != 1 || got[0].Framing.VLANs != 2 || int(got[0].WireLen) != len(frame) || got[0].App != traffic.AppHTTPRequest {
		t.Fatalf("got %+v", got)
	}
	if totals := r.capture.Totals(); totals.Records != 2 || int(totals.Bytes) != len(frame)+60 {
		t.Errorf("totals %+v", totals)
	}
	pcapng, _, last := r.capture.Evidence(netip.PrefixFrom(client, 32), 0, 10)
	kept := readBack(t, pcapng)[0]
	if !bytes.Equal(kept.Data, frame[:len(frame)-14]) || int(kept.WireLen) != len(frame) {
		t.Errorf("evidence is %x of %d bytes", kept.Data, kept.WireLen)
	}
	if last != got[0].Time || kept.Time < before || kept.Time > after {
		t.Errorf("evidence at %d and %d of a frame sent between %d and %d", kept.Time, last, before, after)
	}
}

func TestLoopbackShowsEachPacketOnce(t *testing.T) {
	r := newRig(t)
	r.open(DefaultConfig(), "lo")
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	check(t, err)
	defer conn.Close()
	_, err = conn.WriteTo(make([]byte, 1000), conn.LocalAddr())
	check(t, err)
	if got := r.drain(); len(got) != 1 || got[0].PayloadLen != 1000 || got[0].Captured != headerRoom-42 {
		t.Errorf("got %+v", got)
	}
}

func TestEveryFrameIsReadOrCountedAsDropped(t *testing.T) {
	r := newRig(t)
	r.open(Config{Workers: 1, RingMiB: 1}, veth)
	s, frames, read := r.sender(r.Far, veth), numbered(20_000), 0
	for pass := 1; pass <= 2; pass++ { // the ring must start again after it has been full
		r.send(s, frames...)
		got := r.drain()
		read += len(got)
		totals := r.capture.Totals().Interfaces[0]
		if len(got) == 0 || totals.Dropped == 0 || read+int(totals.Dropped) != pass*len(frames) || !r.heavy {
			t.Fatalf("read %d, totals %+v, heavy %v", read, totals, r.heavy)
		}
	}
}

func TestAnInterfaceMayStartDown(t *testing.T) {
	r := newRig(t)
	check(t, r.Near.IP("link set veth0 down"))
	r.open(Config{Workers: 2, RingMiB: 2}, veth)
	if got := r.capture.Totals().Warnings; !slices.Equal(got, []string{"nothing is captured on veth0: it is down"}) {
		t.Errorf("warnings %q", got)
	}
	check(t, r.Near.IP("link set veth0 up"))
	r.waitUntilUp(true)
	r.send(r.sender(r.Far, veth), numbered(5)...)
	if got := r.drain(); len(got) != 5 {
		t.Errorf("read %d of 5 frames", len(got))
	}
}

func TestSetInterfaces(t *testing.T) {
	r := newRig(t)
	check(t, r.Join("veth1"))
	r.tun("can0", unix.ARPHRD_CAN)
	r.open(Config{Workers: 2, RingMiB: 8}, veth)
	first, second := r.sender(r.Far, veth), r.sender(r.Far, "veth1")
	expect := func(frames, promiscuous int) {
		t.Helper()
		r.send(first, numbered(1)...)
		r.send(second, numbered(2)...)
		links, err := r.Near.Command("ip", "-d", "link").Output()
		check(t, err)
		if n, p := len(r.drain()), bytes.Count(links, []byte("promiscuity 1")); n != frames || p != promiscuous {
			t.Errorf("%d frames and %d promiscuous interfaces, want %d and %d", n, p, frames, promiscuous)
		}
	}
	for want, names := range map[string][]string{
		`no interface "eth9": this host has lo, veth0, veth1, can0`: {"veth1", "eth9"},
		"capture on can0: its link type (ARPHRD 280) is not":        {"veth1", "can0"},
		"veth0 is named twice": {veth, veth},
		"no interface given":   nil,
	} {
		if err := r.capture.SetInterfaces(names, true); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	expect(1, 0)
	check(t, r.capture.SetInterfaces([]string{veth, "veth1"}, true))
	expect(3, 2)
	check(t, r.capture.SetInterfaces([]string{"veth1"}, false))
	expect(2, 0)
	if totals := r.capture.Totals(); totals.Packets != 6 || totals.Interfaces[0].Packets != 4 {
		t.Errorf("totals %+v", totals)
	}
}

func TestCapNetRawIsNeededAndEnough(t *testing.T) {
	r := newRig(t) // the thread ends with the test, and so does its loss of capabilities
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	sets := [2]unix.CapUserData{{Permitted: 1 << unix.CAP_NET_RAW}}
	check(t, unix.Capset(&header, &sets[0]))
	if _, err := Open([]string{veth}, false, DefaultConfig()); err == nil || !strings.Contains(err.Error(), "needs CAP_NET_RAW") {
		t.Errorf("got %v", err)
	}
	sets[0].Effective = sets[0].Permitted
	check(t, unix.Capset(&header, &sets[0]))
	r.open(Config{Workers: 2, RingMiB: 16}, veth)
	check(t, r.capture.SetInterfaces([]string{veth}, true))
}

func TestAddresses(t *testing.T) {
	r := newRig(t)
	check(t, r.Near.IP("addr add fe80::1/64 dev veth0", "addr add 169.254.0.1/16 dev veth0"))
	if got, err := Addresses([]string{veth}); err != nil || got != nil {
		t.Errorf("got %v, %v for link-local addresses", got, err)
	}
	r.addAddresses()
	if got, err := Addresses([]string{veth}); err != nil || fmt.Sprint(got) != "[192.0.2.10/32 2001:db8::a/128]" {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestThePauseFollowsTheFullestRing(t *testing.T) {
	const ms = time.Millisecond
	c := Capture{pause: usualPause}
	for i, round := range []struct {
		gained, held float64
		pause        time.Duration
		heavy        bool
	}{
		{0.2, 0.2, 100 * ms, false}, {0.4, 0.4, 125 * ms / 2, true}, {0.9, 1, 0, true}, {0, 0.1, ms, true},
		{0.125, 0.2, 2 * ms, true}, {0, 0, 5 * ms, true}, {0, 0, 11 * ms, true}, {0, 0, 23 * ms, true}, {0, 0, 47 * ms, true},
		{0, 0, 95 * ms, true}, {0, 0, 100 * ms, false},
	} {
		if heavy := c.pace(c.pause, round.gained, round.held); heavy != round.heavy || c.pause != round.pause {
			t.Fatalf("round %d: pause %v, heavy %v", i, c.pause, heavy)
		}
	}
}
