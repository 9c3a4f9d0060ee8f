package xdp

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/traffic"
)

func TestUpdatesLeaveNoGap(t *testing.T) {
	r := newRig(t)
	r.apply(planOf(dropIt))
	ctx, stop := context.WithCancel(t.Context())
	sent := make(chan uint64)
	go func() {
		var n uint64
		for ; ctx.Err() == nil; n++ {
			r.drops(flood, 1)
		}
		sent <- n
	}()
	for i := range 20 {
		other := dropIt
		other.Length = rule.Values(200 + i)
		r.apply(planOf(other, dropIt))
	}
	stop()
	if n, got := <-sent, r.read(); got[dropIt.ID()].Packets != n || len(got) != 2 {
		t.Errorf("read %v after %d packets", got, n)
	}
}

func TestAnOrderExpiresInTheKernel(t *testing.T) {
	r := newRig(t)
	plan := planOf(dropIt)
	r.apply(plan)
	table := r.installed.table
	plan.Orders[0].Expires = time.Now().Add(50 * time.Millisecond)
	r.apply(plan)
	time.Sleep(100 * time.Millisecond)
	if r.drops(flood, 1) || len(r.read()) != 0 {
		t.Error("an expired order is in force")
	}
	if r.apply(planOf(dropIt)); !r.drops(flood, 1) || r.installed.table != table {
		t.Error("want the order renewed, with no new table")
	}
}

func TestRulesSurviveAKill(t *testing.T) {
	const asChild = "WEIR_XDP_CHILD"
	if os.Getenv(asChild) != "" {
		e, err := Open(Config{Interfaces: []string{testenv.Link, "veth1"}, Mode: Auto, MaxRules: 10})
		must(t, err)
		must(t, e.Apply(t.Context(), planOf(dropIt, limited(5, 0))))
		must(t, unix.Kill(os.Getpid(), unix.SIGKILL))
	}
	r := &rig{Pair: testenv.Namespaces(t), t: t}
	must(t, r.Join("veth1"))
	child := r.Far.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), asChild+"=1")
	if out, err := child.CombinedOutput(); err == nil || !strings.Contains(err.Error(), "killed") {
		t.Fatalf("%v: %s", err, out)
	}
	left := r.link(testenv.Link).program
	must(t, r.open(Auto, testenv.Link))
	if len(r.read()) != 2 || r.link(testenv.Link).program != left || r.link("veth1").program != 0 {
		t.Fatalf("want both orders adopted, and only on the interface that is still named: %v", r.read())
	}
	r.send(testenv.Link, 10, dropIt.ID(), 10)

	must(t, r.enforcer.Close())
	must(t, r.open(Generic, testenv.Link))
	r.Dropped(func(time.Time, []byte, uint32, uint32) { t.Error("an earlier process's drop is reported") })
	r.apply(planOf(dropIt))
	r.send(testenv.Link, 10, dropIt.ID(), 20)
	if len(r.read()) != 1 || r.link(testenv.Link).mode != unix.XDP_FLAGS_SKB_MODE {
		t.Errorf("want one order in generic mode: %v", r.read())
	}
	r.apply(planOf())
	if must(t, r.enforcer.Close()); r.link(testenv.Link).program != 0 {
		t.Error("the program stays attached with no order")
	}
}

func TestOtherPrograms(t *testing.T) {
	for name, ours := range map[string]bool{"balancer": false, "weir_00000000": true} {
		r := &rig{Pair: testenv.Namespaces(t), t: t}
		other, err := ebpf.NewProgram(&ebpf.ProgramSpec{Name: name, Type: ebpf.XDP, Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 2), asm.Return()}})
		must(t, err)
		defer other.Close()
		bare := r.link(testenv.Link)
		must(t, r.Far.Do(func() error {
			ls, err := dialLinks()
			if err != nil {
				return err
			}
			defer ls.Close()
			return ls.attach(bare, &program{Program: other}, Native)
		}))
		before := r.link(testenv.Link)
		if err := r.open(Auto, testenv.Link); ours {
			must(t, err)
			r.apply(planOf(dropIt))
			r.send(testenv.Link, 1, dropIt.ID(), 1)
			before = bare
		} else if err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("error %v, want one that names %s", err, name)
		}
		must(t, r.Far.Do(func() error { return Clear([]string{testenv.Link, "lo", "absent"}) }))
		if after := r.link(testenv.Link); after != before {
			t.Errorf("%s: Clear left %+v, want %+v", name, after, before)
		}
	}
}

func TestIngressAndAnInterfaceThatComesBack(t *testing.T) {
	r := &rig{Pair: testenv.Namespaces(t), t: t}
	must(t, r.Join("veth1"))
	must(t, r.open(Auto, testenv.Link, "veth1"))
	first, second := dropIt, dropIt
	first.Ingress, second.Ingress = testenv.Link, "veth1"
	plan := planOf(first, second)
	r.apply(plan)
	r.send("veth1", 3, second.ID(), 3)

	must(t, r.Far.IP("link del veth1"))
	r.apply(plan)
	r.send(testenv.Link, 5, first.ID(), 5)
	must(t, r.Join("veth1"))
	if got := r.read(); !strings.Contains(got[second.ID()].Problem, "veth1") || got[first.ID()].Problem != "" {
		t.Errorf("read %v, want a problem with veth1 alone", got)
	}
	r.apply(plan)
	r.send("veth1", 3, second.ID(), 6)
	if got := r.read()[second.ID()]; got.Problem != "" {
		t.Errorf("read %v after the interface came back", got)
	}
}

func TestAMissingPrivilegeIsNamed(t *testing.T) {
	testenv.Namespaces(t).Far.Enter(t)
	runtime.LockOSThread() // the thread ends with the test
	must(t, unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &new([2]unix.CapUserData)[0]))
	if _, err := Open(Config{Interfaces: []string{testenv.Link}, Mode: Auto, MaxRules: 1}); err == nil || !strings.Contains(err.Error(), "CAP_SYS_ADMIN") {
		t.Errorf("error %v, want one that names the capabilities", err)
	}
}

func TestARouterForwardsTCP(t *testing.T) {
	for _, c := range []struct{ mode, mtu string }{{Native, "1500"}, {Generic, "1500"}, {Native, "9000"}, {Generic, "9000"}} {
		t.Run(c.mode+" "+c.mtu, func(t *testing.T) {
			r := &rig{Pair: testenv.Namespaces(t), t: t}
			server := testenv.Namespaces(t).Near
			must(t, (&testenv.Pair{Near: r.Far, Far: server}).Join("veth1"))
			must(t, r.Near.IP("link set veth0 mtu "+c.mtu, "addr add 198.51.100.1/24 dev veth0", "route add 192.0.2.0/24 via 198.51.100.254"))
			must(t, server.IP("link set veth1 mtu "+c.mtu, "addr add 192.0.2.10/24 dev veth1", "route add 198.51.100.0/24 via 192.0.2.254"))
			must(t, r.Far.IP("link set veth0 mtu "+c.mtu, "link set veth1 mtu "+c.mtu, "addr add 198.51.100.254/24 dev veth0", "addr add 192.0.2.254/24 dev veth1"))
			must(t, r.Far.Do(func() error { return os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0) }))
			must(t, r.open(c.mode, testenv.Link, "veth1"))
			udp := dropIt
			udp.Protocols = rule.Values(traffic.UDP)
			r.apply(planOf(udp))

			var listener net.Listener
			must(t, server.Do(func() (err error) { listener, err = net.Listen("tcp", "192.0.2.10:80"); return err }))
			defer listener.Close()
			go func() {
				if conn, err := listener.Accept(); err == nil {
					defer conn.Close()
					_, _ = io.Copy(conn, conn)
				}
			}()
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			defer cancel()
			conn, err := r.Near.Dial(ctx, "tcp", "192.0.2.10:80")
			must(t, err)
			defer conn.Close()
			must(t, conn.SetDeadline(time.Now().Add(10*time.Second)))
			sent, written := bytes.Repeat([]byte("weir"), 1<<19), make(chan error)
			go func() { _, err := conn.Write(sent); written <- err }()
			echo := make([]byte, len(sent))
			_, err = io.ReadFull(conn, echo)
			if must(t, errors.Join(err, <-written)); !bytes.Equal(echo, sent) {
				t.Error("the echo differs")
			}
			r.send(testenv.Link, 100, udp.ID(), 100)
		})
	}
}
