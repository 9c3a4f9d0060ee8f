package live

import (
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/source/capture"
	"github.com/weir/weir/internal/traffic"
)

func (r *rig) addAddresses() {
	check(r, r.Near.IP("addr add 192.0.2.10/24 dev veth0", "addr add 2001:db8::a/64 dev veth0 nodad"))
	check(r, r.Far.IP("addr add 192.0.2.1/24 dev veth0", "addr add 2001:db8::1/64 dev veth0 nodad"))
}

func (r *rig) dial(network string, to net.Addr) (conn net.Conn) {
	check(r, r.Far.Do(func() (err error) {
		conn, err = net.DialTimeout(network, to.String(), 5*time.Second)
		return err
	}))
	check(r, conn.SetDeadline(time.Now().Add(10*time.Second)))
	return conn
}

// allowBigTCP speaks netlink itself, because iproute2 before 6.3 has no word for the IPv4 limit.
func allowBigTCP() error {
	ifc, err := findInterface(veth)
	if err != nil {
		return err
	}
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var request []byte
	for _, part := range []any{
		unix.NlMsghdr{Len: 48, Type: unix.RTM_SETLINK, Flags: unix.NLM_F_REQUEST}, unix.IfInfomsg{Index: int32(ifc.Index)},
		unix.RtAttr{Len: 8, Type: unix.IFLA_GSO_MAX_SIZE}, uint32(185_000),
		unix.RtAttr{Len: 8, Type: unix.IFLA_GSO_IPV4_MAX_SIZE}, uint32(185_000),
	} {
		if request, err = binary.Append(request, native, part); err != nil {
			return err
		}
	}
	_, err = unix.Write(fd, request)
	return err
}

func TestOffloadedTCPIsReadAsOnTheWire(t *testing.T) {
	const size = 8 << 20
	const vxlan = "link add vx type vxlan id 1 dstport 4789 remote "
	for name, c := range map[string]struct {
		host      string
		near, far []string
		big       bool
	}{
		"IPv4":     {host: "192.0.2.10"},
		"IPv6":     {host: "[2001:db8::a]"},
		"BIG IPv4": {host: "192.0.2.10", big: true},
		"BIG IPv6": {host: "[2001:db8::a]", big: true},
		"VXLAN": {
			host: "198.51.100.10",
			near: []string{vxlan + "192.0.2.1 dev veth0", "addr add 198.51.100.10/24 dev vx", "link set vx up"},
			far:  []string{vxlan + "192.0.2.10 dev veth0", "addr add 198.51.100.1/24 dev vx", "link set vx up"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.addAddresses()
			check(t, r.Near.IP(c.near...))
			check(t, r.Far.IP(c.far...))
			if c.big {
				check(t, r.Far.Do(allowBigTCP))
			}
			r.open(Config{Workers: 2, RingMiB: 16}, veth)
			listener, err := net.Listen("tcp", c.host+":80")
			check(t, err)
			defer listener.Close()
			out := r.dial("tcp", listener.Addr())
			go func() {
				defer out.Close()
				_, _ = out.Write(make([]byte, size)) // the reader counts
			}()
			in, err := listener.Accept()
			check(t, err)
			defer in.Close()
			_, err = io.CopyN(io.Discard, in, size)
			check(t, err)

			var first, wire uint32
			covered, got := make([]bool, size), r.drain()
			for _, s := range got {
				if !s.Has(traffic.MarkTunnelled) {
					wire += s.WireLen
				}
				if s.WireLen > 1514 || s.WireLen != uint32(s.IPLen)+14 || s.Captured > s.PayloadLen {
					t.Fatalf("not a packet on the wire: %+v", s)
				}
				if s.DstPort == 80 && s.TCPFlags&traffic.SYN != 0 {
					first = s.Seq + 1
				}
				for i := uint32(0); s.DstPort == 80 && i < uint32(s.PayloadLen); i++ {
					covered[s.Seq-first+i] = true
				}
			}
			for i, ok := range covered {
				if !ok {
					t.Fatalf("byte %d is in no segment", i)
				}
			}
			pcapng, _, _ := r.capture.Evidence(netip.MustParsePrefix(strings.Trim(c.host, "[]")+"/32").Masked(), 0, 1000)
			if c.big && !slices.ContainsFunc(readBack(t, pcapng), func(f capture.Frame) bool { return f.WireLen > 70_000 }) {
				t.Error("the kernel made no BIG TCP frame")
			}
			// Frames that are not IP make up the difference in bytes.
			if totals := r.capture.Totals(); totals.Packets < 2*totals.Records || totals.Bytes-uint64(wire) > 1000 {
				t.Errorf("totals %+v for %d bytes in records", totals, wire)
			}
		})
	}
}

func TestOffloadedUDPIsReadAsOnTheWire(t *testing.T) {
	r := newRig(t)
	r.addAddresses()
	r.open(DefaultConfig(), veth)
	conn := r.dial("udp", &net.UDPAddr{IP: server.AsSlice(), Port: 9})
	defer conn.Close()
	raw, err := conn.(*net.UDPConn).SyscallConn()
	check(t, err)
	check(t, raw.Control(func(fd uintptr) { check(t, unix.SetsockoptInt(int(fd), unix.SOL_UDP, unix.UDP_SEGMENT, 1000)) }))
	_, err = conn.Write(make([]byte, 2500))
	check(t, err)
	var got []uint32
	for _, s := range r.drain() {
		if s.Proto == traffic.UDP {
			got = append(got, s.WireLen)
		}
	}
	if len(got) != 3 || [3]uint32(got) != [3]uint32{1042, 1042, 542} {
		t.Errorf("frames of %v bytes", got)
	}
}
