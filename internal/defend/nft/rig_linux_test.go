package nft

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/testenv"
)

// ends are the addresses of one IP version. Nobody has those in spoofed.
type ends struct{ client, server, spoofed netip.Addr }

var (
	addr   = netip.MustParseAddr
	prefix = netip.MustParsePrefix
	v4     = ends{addr("198.51.100.2"), addr("192.0.2.10"), addr("203.0.113.0")}
	v6     = ends{addr("2001:db8:1::2"), addr("2001:db8:2::10"), addr("2001:db8:3::")}
	mac    = net.HardwareAddr{2, 0, 0, 0, 0, 1}
)

// rig is a client, a machine with the enforcer, and a server that is that machine or behind it.
type rig struct {
	*testing.T
	defend.Enforcer
	client, machine, server *testenv.Namespace
	sender                  *testenv.Sender
}

func newRig(t *testing.T, router bool) *rig {
	testenv.Program(t, "nft")
	pair := testenv.Namespaces(t)
	r := &rig{T: t, client: pair.Far, machine: pair.Near, server: pair.Near}
	r.must(r.machine.IP("link set veth0 address " + mac.String()))
	r.address(r.machine, "veth0", "198.51.100.1/24", "2001:db8:1::1/64", v4.client, v6.client)
	r.address(r.client, "veth0", "198.51.100.2/24", "2001:db8:1::2/64", addr("198.51.100.1"), addr("2001:db8:1::1"))
	if router {
		var err error
		r.server, err = testenv.NewNamespace()
		r.must(err)
		t.Cleanup(func() { r.server.Close() })
		r.must((&testenv.Pair{Near: r.machine, Far: r.server}).Join("veth1"))
		r.address(r.machine, "veth1", "192.0.2.1/24", "2001:db8:2::1/64")
		r.address(r.server, "veth1", "192.0.2.10/24", "2001:db8:2::10/64", addr("192.0.2.1"), addr("2001:db8:2::1"))
		r.sh(r.machine, "echo 1 | tee /proc/sys/net/ipv4/ip_forward /proc/sys/net/ipv6/conf/all/forwarding")
	} else {
		r.address(r.machine, "veth0", "192.0.2.10/32", "2001:db8:2::10/128")
	}
	var err error
	r.sender, err = r.client.Sender(testenv.Link)
	r.must(err)
	t.Cleanup(func() { r.sender.Close() })
	r.open()
	return r
}

func (r *rig) address(n *testenv.Namespace, link, four, six string, gateways ...netip.Addr) {
	r.must(n.IP("addr add "+four+" dev "+link, "addr add "+six+" dev "+link+" nodad"))
	if strings.HasSuffix(six, "/64") { // a router needs a link-local address to ask for neighbours
		r.must(n.IP("addr add fe80::" + six[strings.LastIndex(six, ":")+1:] + " dev " + link + " nodad"))
	}
	for _, via := range gateways {
		r.must(n.IP("route add default via " + via.String()))
	}
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) open() {
	r.must(r.machine.Do(func() (err error) {
		r.Enforcer, err = Open(DefaultConfig())
		return err
	}))
	e := r.Enforcer
	r.Cleanup(func() { e.Close() })
}

func (r *rig) sh(n *testenv.Namespace, script string) string {
	r.Helper()
	out, err := n.Command("sh", "-ec", script).CombinedOutput()
	if err != nil {
		r.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (r *rig) nft(command string) string {
	r.Helper()
	return r.sh(r.machine, "nft '"+command+"'")
}

// apply also checks that the orders, and no others, are in force.
func (r *rig) apply(orders ...defend.Order) {
	r.Helper()
	r.must(r.Apply(r.Context(), defend.Plan{Orders: orders}))
	readings := r.read()
	for _, o := range orders {
		if reading, ok := readings[o.ID]; !ok || reading.Problem != "" {
			r.Fatalf("%v is not in force: %q", o.Rule, reading.Problem)
		}
	}
	if len(readings) != len(orders) {
		r.Fatalf("%d readings for %d orders", len(readings), len(orders))
	}
}

func (r *rig) read() map[string]defend.Reading {
	r.Helper()
	readings, err := r.Read(r.Context())
	r.must(err)
	return readings
}

func (r *rig) send(count int, frames ...[]byte) {
	r.Helper()
	_, err := r.sender.Send(r.Context(), frames, count, 0)
	r.must(err)
}

func (r *rig) eventually(what string, done func() bool) {
	r.Helper()
	for end := time.Now().Add(10 * time.Second); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			r.Fatalf("not so: %s", what)
		}
	}
}

func (r *rig) dropped(o defend.Order, want uint64) {
	r.Helper()
	r.eventually(fmt.Sprintf("%v has counted %d", o.Rule, want), func() bool { return r.read()[o.ID].Packets == want })
}

func host(a netip.Addr) netip.Prefix { return netip.PrefixFrom(a, a.BitLen()) }

func order(r rule.Rule) defend.Order {
	return defend.Order{ID: r.ID(), Rule: r, Expires: time.Now().Add(time.Minute)}
}

func udpTo(dst netip.Prefix, port uint16) rule.Match {
	return rule.Match{Dst: dst, Protocols: rule.Values(17), DstPorts: rule.Values(port)}
}

func drop(m rule.Match) defend.Order { return order(rule.Rule{Match: m, Action: rule.Drop}) }

func datagram(src, dst netip.Addr, port uint16) []byte {
	return frame(src, dst, layers.IPProtocolUDP, &layers.UDP{SrcPort: 123, DstPort: layers.UDPPort(port)}, make([]byte, 72))
}

type segment interface {
	gopacket.SerializableLayer
	SetNetworkLayerForChecksum(gopacket.NetworkLayer) error
}

func frame(src, dst netip.Addr, protocol layers.IPProtocol, s segment, payload []byte) []byte {
	link := &layers.Ethernet{SrcMAC: net.HardwareAddr{2, 0, 0, 0, 0, 2}, DstMAC: mac, EthernetType: layers.EthernetTypeIPv4}
	var ip interface {
		gopacket.SerializableLayer
		gopacket.NetworkLayer
	} = &layers.IPv4{Version: 4, TTL: 64, Protocol: protocol, SrcIP: src.AsSlice(), DstIP: dst.AsSlice()}
	if dst.Is6() {
		link.EthernetType = layers.EthernetTypeIPv6
		ip = &layers.IPv6{Version: 6, HopLimit: 64, NextHeader: protocol, SrcIP: src.AsSlice(), DstIP: dst.AsSlice()}
	}
	out := gopacket.NewSerializeBuffer()
	if err := s.SetNetworkLayerForChecksum(ip); err != nil {
		panic(err)
	}
	if err := gopacket.SerializeLayers(out, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}, link, ip, s, gopacket.Payload(payload)); err != nil {
		panic(err)
	}
	return out.Bytes()
}

func everywhere(t *testing.T, test func(*rig, ends)) {
	for _, router := range []bool{false, true} {
		for _, e := range []ends{v4, v6} {
			t.Run(fmt.Sprintf("router=%v,ipv6=%v", router, e == v6), func(t *testing.T) {
				t.Parallel()
				test(newRig(t, router), e)
			})
		}
	}
}
