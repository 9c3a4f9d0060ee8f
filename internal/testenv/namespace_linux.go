package testenv

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

const ownNamespace = "/proc/thread-self/ns/net"

// Namespace is a network namespace. It has no name, so it cannot outlive the process that made it
// and the commands started in it.
type Namespace struct{ file *os.File }

// NewNamespace returns a namespace that has only loopback, which is up. It needs root and iproute2.
func NewNamespace() (*Namespace, error) {
	n := &Namespace{}
	err := onThread(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("make a network namespace: %w", err)
		}
		n.file, err = os.Open(ownNamespace)
		return err
	})
	if err == nil {
		err = n.IP("link set lo up")
	}
	if err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

// onThread runs f on a thread that gets its namespace back afterwards, or else is not used again.
func onThread(f func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		home, err := os.Open(ownNamespace)
		if err == nil {
			defer home.Close()
			if err = f(); unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) == nil {
				runtime.UnlockOSThread()
			}
		}
		done <- err
	}()
	return <-done
}

// Do runs f in the namespace. Sockets that f opens stay in it; goroutines that f starts do not.
func (n *Namespace) Do(f func() error) error {
	return onThread(func() error {
		if err := n.join(); err != nil {
			return err
		}
		return f()
	})
}

// Dial connects to an IP address from inside the namespace.
func (n *Namespace) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = n.Do(func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Enter moves the test's goroutine, but not its subtests, into the namespace for good.
func (n *Namespace) Enter(tb testing.TB) {
	tb.Helper()
	runtime.LockOSThread()
	if err := n.join(); err != nil {
		tb.Fatal(err)
	}
}

func (n *Namespace) join() error {
	return os.NewSyscallError("setns", unix.Setns(int(n.file.Fd()), unix.CLONE_NEWNET))
}

// Path names the namespace to other programs.
func (n *Namespace) Path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), n.file.Fd()) }

// Command returns a command that runs in the namespace. Its process is the program's own.
func (n *Namespace) Command(name string, args ...string) *exec.Cmd {
	return exec.Command("nsenter", append([]string{"--net=" + n.Path(), "--", name}, args...)...)
}

// Run runs a command to its end. An error includes what it printed.
func (n *Namespace) Run(name string, args ...string) error {
	if out, err := n.Command(name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w: %s", name, strings.Join(args, " "), err, out)
	}
	return nil
}

// IP runs ip once for each line of arguments.
func (n *Namespace) IP(lines ...string) error {
	for _, line := range lines {
		if err := n.Run("ip", strings.Fields(line)...); err != nil {
			return err
		}
	}
	return nil
}

// Close lets go of the namespace.
func (n *Namespace) Close() error { return n.file.Close() }

// Link is the name of both ends of a pair's first veth.
const Link = "veth0"

// Pair is two namespaces joined by veth, with no route out. The ends have no address, not even
// a link-local one, so nothing crosses that the caller did not send.
type Pair struct{ Near, Far *Namespace }

// NewPair returns a pair that is joined by Link.
func NewPair() (*Pair, error) {
	near, err := NewNamespace()
	if err != nil {
		return nil, err
	}
	far, err := NewNamespace()
	if err != nil {
		return nil, errors.Join(err, near.Close())
	}
	p := &Pair{near, far}
	if err := p.Join(Link); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// Namespaces returns a pair that lasts as long as the test.
func Namespaces(tb testing.TB) *Pair {
	tb.Helper()
	Root(tb)
	Program(tb, "ip")
	Program(tb, "nsenter")
	p, err := NewPair()
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { p.Close() })
	return p
}

// Join adds a veth whose ends both have this name, and brings it up.
func (p *Pair) Join(name string) error {
	if err := p.Near.IP("link add " + name + " type veth peer name " + name + " netns " + p.Far.Path()); err != nil {
		return err
	}
	up := []string{"link set " + name + " addrgenmode none", "link set " + name + " up"}
	return errors.Join(p.Near.IP(up...), p.Far.IP(up...))
}

// Close lets go of both namespaces.
func (p *Pair) Close() error { return errors.Join(p.Near.Close(), p.Far.Close()) }
