package nft

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket/layers"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/rule"
)

func proxy(e ends) defend.Order {
	return order(rule.Rule{Action: rule.SYNProxy, Match: rule.Match{Dst: host(e.server), Protocols: rule.Values(6), DstPorts: rule.Values(80, 443)}})
}

func (r *rig) tracked() int {
	n, err := strconv.Atoi(r.sh(r.machine, "cat /proc/sys/net/netfilter/nf_conntrack_count"))
	r.must(err)
	return n
}

func (r *rig) serveEcho() {
	var listener net.Listener
	r.must(r.server.Do(func() (err error) {
		listener, err = net.Listen("tcp", ":80")
		return err
	}))
	r.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn) // the client checks
			}()
		}
	}()
}

func (r *rig) connect(e ends) net.Conn {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), 5*time.Second)
	defer cancel()
	conn, err := r.client.Dial(ctx, "tcp", netip.AddrPortFrom(e.server, 80).String())
	r.must(err)
	r.Cleanup(func() { conn.Close() })
	r.talk(conn)
	return conn
}

func (r *rig) talk(conns ...net.Conn) {
	r.Helper()
	said := bytes.Repeat([]byte("weir"), 50_000)
	for i, conn := range conns {
		r.must(conn.SetDeadline(time.Now().Add(5 * time.Second)))
		go conn.Write(said) //nolint:errcheck // reading fails then
		heard := make([]byte, len(said))
		if _, err := io.ReadFull(conn, heard); err != nil || !bytes.Equal(heard, said) {
			r.Fatalf("connection %d has no echo: %v", i, err)
		}
	}
}

func TestSYNProxy(t *testing.T) {
	everywhere(t, func(r *rig, e ends) {
		r.serveEcho()
		old, idle := r.connect(e), r.connect(e)
		o := proxy(e)
		r.apply(o)
		// Unless a repeated keep-alive is answered, the client gives up after 3 s.
		r.must(idle.(*net.TCPConn).SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: time.Second, Interval: time.Second, Count: 2}))

		const count = 5000
		flood := make([][]byte, count)
		for i := range flood {
			flood[i] = frame(e.spoofed.Next(), e.server, layers.IPProtocolTCP, &layers.TCP{SrcPort: layers.TCPPort(1024 + i), DstPort: 80, SYN: true}, nil)
		}
		r.send(count, flood...)
		r.dropped(o, count)
		proxied := r.connect(e)
		r.talk(old)
		if n := r.tracked(); n > 10 {
			r.Errorf("%d connections are tracked", n)
		}
		if sockets := r.sh(r.server, "ss -tnaH"); strings.Contains(sockets, e.spoofed.Next().String()) {
			r.Errorf("the flood reached the server:\n%s", sockets)
		}
		var answered uint64
		for _, line := range strings.Split(r.sh(r.machine, "cat /proc/net/stat/synproxy"), "\n")[1:] {
			n, _ := strconv.ParseUint(strings.Fields(line)[1], 16, 64)
			answered += n
		}
		if counted := r.read()[o.ID].Packets; answered != counted {
			r.Errorf("the kernel answered %d SYNs, and the reading is %d", answered, counted)
		}
		r.sh(r.machine, "nft list ruleset | unshare -n nft -f -")
		if e == v4 { // the chain is the same for both
			time.Sleep(3500 * time.Millisecond)
		}
		r.talk(idle)

		o.Expires = time.Now().Add(100 * time.Millisecond)
		r.must(r.Apply(r.Context(), defend.Plan{Orders: []defend.Order{o}}))
		r.eventually("the order has expired", func() bool { return len(r.read()) == 0 })
		r.talk(old, proxied, r.connect(e))
		r.apply()
		r.talk(old, proxied, r.connect(e))

		proxied.Close()
		r.eventually("the table has gone with the last proxied connection", func() bool {
			r.apply()
			return r.nft("list ruleset") == ""
		})
		r.talk(old)
	})
}

func TestSYNProxyHeedsSparesAndTheFirewall(t *testing.T) {
	everywhere(t, func(r *rig, e ends) {
		r.serveEcho()
		o := proxy(e)
		r.must(r.Apply(r.Context(), defend.Plan{Orders: []defend.Order{o}, Spared: []rule.Match{{Dst: o.Dst, Sources: []netip.Prefix{host(e.client)}}}}))
		r.connect(e)
		r.dropped(o, 0)

		r.apply(o)
		const firewall = "policy drop; iif lo accept; ct state established accept; meta l4proto ipv6-icmp accept; jump open;"
		r.nft("add table inet fw { chain open { ct state new tcp dport 80 accept; }; chain i { type filter hook input priority 0; " +
			firewall + " }; chain f { type filter hook forward priority 0; " + firewall + " }; }")
		r.connect(e)
		r.nft("flush chain inet fw open")
		conn, err := r.client.Dial(r.Context(), "tcp", netip.AddrPortFrom(e.server, 80).String())
		r.must(err)
		defer conn.Close()
		if sockets := r.sh(r.server, "ss -tnH"); strings.Contains(sockets, ":"+strconv.Itoa(conn.LocalAddr().(*net.TCPAddr).Port)) {
			r.Errorf("the proxy opened a closed port:\n%s", sockets)
		}
	})
}

func TestSYNProxyRefusesARedirectedPort(t *testing.T) {
	for _, e := range []ends{v4, v6} {
		r := newRig(t, true)
		r.serveEcho()
		r.nft("add table inet nat { chain c { type nat hook prerouting priority -100; dnat ip to 192.0.2.10; meta l4proto tcp dnat ip6 to 2001:db8:2::10; }; }")
		public := ends{server: e.server.Next()}
		r.connect(public)
		r.must(r.Apply(t.Context(), defend.Plan{Orders: []defend.Order{proxy(public), proxy(e)}}))
		readings := r.read()
		if refused := readings[proxy(public).ID]; !refused.Final || !strings.Contains(refused.Problem, "NAT") || readings[proxy(e).ID].Problem != "" {
			t.Errorf("readings: %+v", readings)
		}
		r.connect(public)
	}
}
