// Package siege builds a small network under attack, for tests and measurements of the defence:
//
//	client ──┐
//	         router ── narrow link ── server
//	flood ───┘
//
// Each is a network namespace with no route out. It needs root, iproute2, nftables, nginx and dnsmasq.
package siege

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/google/nftables"

	"github.com/weir/weir/internal/testenv"
)

// Interfaces are those by which traffic comes into the router.
const Interfaces = "client,flood"

// Client is the address of the honest client, which is also the server's resolver.
var Client = netip.MustParseAddr("192.0.2.2")

const (
	routerMAC = "02:00:00:00:00:01"
	// counter is another program's table, which counts the flood that the router forwards.
	counter = `table ip siege {
	counter passed {}
	chain forwarded { type filter hook forward priority 100; iifname "flood" counter name passed; }
}`
	webServer = `daemon off; master_process off; pid %[1]s/nginx.pid; events { worker_connections 4096; }
http { access_log off; server { listen 80; return 200 "%[2]s"; } }`
	pageBytes = 3000
)

// Network is the four hosts, with the servers running.
type Network struct {
	Router *testenv.Namespace
	Victim netip.Addr

	client, flood, server *testenv.Namespace
	programs              []*exec.Cmd
	nft                   *nftables.Conn
}

// New returns a network whose server has all of own, and serves on victim. Its link carries that
// many Mbit/s. Files go in dir.
func New(dir string, own netip.Prefix, victim netip.Addr, megabits int) (_ *Network, err error) {
	n := &Network{Victim: victim}
	defer func() {
		if err != nil {
			n.Close()
		}
	}()
	for _, ns := range []**testenv.Namespace{&n.Router, &n.client, &n.flood, &n.server} {
		if *ns, err = testenv.NewNamespace(); err != nil {
			return nil, err
		}
	}
	for i, end := range []struct {
		name string
		ns   *testenv.Namespace
	}{{"client", n.client}, {"flood", n.flood}, {"server", n.server}} {
		near, far := fmt.Sprint("192.0.2.", 4*i+1), fmt.Sprint("192.0.2.", 4*i+2)
		err = cmp.Or(err,
			n.Router.IP("link add "+end.name+" address "+routerMAC+" type veth peer name eth0 netns "+end.ns.Path(),
				"addr add "+near+"/30 dev "+end.name, "link set "+end.name+" up"),
			end.ns.IP("addr add "+far+"/30 dev eth0", "link set eth0 up", "route add default via "+near))
	}
	conf := filepath.Join(dir, "nginx.conf")
	err = cmp.Or(err,
		// Answers to forged sources go back to the flood's host, which forwards nothing.
		n.Router.IP("route add "+own.String()+" via 192.0.2.10", "route add default via 192.0.2.6"),
		n.server.IP("addr add "+victim.String()+"/32 dev eth0", "route add local "+own.String()+" dev lo", "route change default via 192.0.2.9 src "+victim.String()),
		n.Router.Run("sh", "-c", "cd /proc/sys/net/ipv4 && echo 1 >ip_forward && for f in conf/*/rp_filter; do echo 0 >$f; done"),
		n.Router.Run("tc", "qdisc", "add", "dev", "server", "root", "handle", "1:", "tbf", "rate", fmt.Sprint(megabits, "mbit"), "burst", "32k", "latency", "20ms"),
		// In a queue that is limited in bytes, small requests would always find room between large packets.
		n.Router.Run("tc", "qdisc", "add", "dev", "server", "parent", "1:1", "pfifo", "limit", "64"),
		n.Router.Run("nft", counter),
		n.Router.Do(func() (err error) { n.nft, err = nftables.New(nftables.AsLasting()); return err }),
		os.WriteFile(conf, fmt.Appendf(nil, webServer, dir, strings.Repeat("x", pageBytes)), 0o600),
		n.start(n.server, "nginx", "-e", "stderr", "-c", conf),
		n.startDNS(n.server, victim), n.startDNS(n.client, Client))
	return n, err
}

func (n *Network) startDNS(ns *testenv.Namespace, addr netip.Addr) error {
	return n.start(ns, "dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--bind-interfaces",
		"--listen-address="+addr.String(), "--address=/example.com/192.0.2.80")
}

func (n *Network) start(ns *testenv.Namespace, program string, args ...string) error {
	cmd := ns.Command(program, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return err
	}
	n.programs = append(n.programs, cmd)
	return nil
}

// Passed returns how many of the flood's packets the router has sent on towards the server.
func (n *Network) Passed() (uint64, error) {
	object, err := n.nft.GetObject(&nftables.CounterObj{Table: &nftables.Table{Name: "siege", Family: nftables.TableFamilyIPv4}, Name: "passed"})
	if err != nil {
		return 0, fmt.Errorf("read the router's counter: %w", err)
	}
	c, ok := object.(*nftables.CounterObj)
	if !ok {
		return 0, errors.New("the router's counter is gone")
	}
	return c.Packets, nil
}

// Close stops the servers, and lets go of the namespaces.
func (n *Network) Close() {
	for _, cmd := range n.programs {
		_ = cmd.Process.Kill() // it may have failed
		_ = cmd.Wait()
	}
	if n.nft != nil {
		_ = n.nft.CloseLasting()
	}
	for _, ns := range []*testenv.Namespace{n.Router, n.client, n.flood, n.server} {
		if ns != nil {
			ns.Close()
		}
	}
}

// Move has the client visit from another address from now on.
func (n *Network) Move() error {
	const other = "192.0.2.66"
	return cmp.Or(n.Router.IP("route add "+other+" via "+Client.String()),
		n.client.IP("addr add "+other+"/32 dev eth0", "route change default via 192.0.2.1 src "+other))
}
