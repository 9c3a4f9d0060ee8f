package xdp

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// links attaches by netlink. Unlike a BPF link, that outlives the process with no bpffs.
// The socket stays in the network namespace where it was opened.
type links struct{ *netlink.Conn }

// link is an interface, and the XDP program that it has.
type link struct {
	name     string
	index    uint32
	ethernet bool
	program  ebpf.ProgramID // 0 for none
	mode     uint32         // the flag that the program was attached with
}

var modeFlags = map[string][]uint32{
	Auto:    {unix.XDP_FLAGS_DRV_MODE, unix.XDP_FLAGS_SKB_MODE},
	Native:  {unix.XDP_FLAGS_DRV_MODE},
	Generic: {unix.XDP_FLAGS_SKB_MODE},
}

func dialLinks() (links, error) {
	conn, err := netlink.Dial(unix.NETLINK_ROUTE, &netlink.Config{Strict: true}) // errors come with the driver's words
	return links{conn}, err
}

func (ls links) request(kind netlink.HeaderType, flags netlink.HeaderFlags, index uint32, attributes *netlink.AttributeEncoder) ([]netlink.Message, error) {
	body, err := attributes.Encode()
	if err != nil {
		return nil, err
	}
	head := make([]byte, unix.SizeofIfInfomsg)
	binary.NativeEndian.PutUint32(head[4:], index)
	return ls.Execute(netlink.Message{Header: netlink.Header{Type: kind, Flags: netlink.Request | flags}, Data: append(head, body...)})
}

func (ls links) named(name string) (link, error) {
	attributes := netlink.NewAttributeEncoder()
	attributes.String(unix.IFLA_IFNAME, name)
	replies, err := ls.request(unix.RTM_GETLINK, 0, 0, attributes)
	if err != nil {
		return link{}, fmt.Errorf("interface %s: %w", name, err)
	}
	return parseLink(replies[0].Data)
}

func (ls links) all() ([]link, error) {
	replies, err := ls.request(unix.RTM_GETLINK, netlink.Dump, 0, netlink.NewAttributeEncoder())
	all := make([]link, len(replies))
	for i := 0; err == nil && i < len(all); i++ {
		all[i], err = parseLink(replies[i].Data)
	}
	return all, err
}

func parseLink(message []byte) (link, error) {
	kind := binary.NativeEndian.Uint16(message[2:])
	l := link{index: binary.NativeEndian.Uint32(message[4:]), ethernet: kind == unix.ARPHRD_ETHER || kind == unix.ARPHRD_LOOPBACK}
	d, err := netlink.NewAttributeDecoder(message[unix.SizeofIfInfomsg:])
	if err != nil {
		return l, err
	}
	modes := map[uint16]uint32{
		unix.IFLA_XDP_DRV_PROG_ID: unix.XDP_FLAGS_DRV_MODE,
		unix.IFLA_XDP_SKB_PROG_ID: unix.XDP_FLAGS_SKB_MODE,
		unix.IFLA_XDP_HW_PROG_ID:  unix.XDP_FLAGS_HW_MODE,
	}
	for d.Next() {
		switch d.Type() {
		case unix.IFLA_IFNAME:
			l.name = d.String()
		case unix.IFLA_XDP:
			d.Nested(func(d *netlink.AttributeDecoder) error {
				for d.Next() {
					// A program in the card can stand beside ours, and then does not count.
					if mode := modes[d.Type()]; mode != 0 && (l.program == 0 || l.mode == unix.XDP_FLAGS_HW_MODE) {
						l.program, l.mode = ebpf.ProgramID(d.Uint32()), mode
					}
				}
				return nil
			})
		}
	}
	return l, d.Err()
}

// replace puts the program fd, or none for -1, in the place of l's. The kernel refuses if l has
// got another one meanwhile.
func (ls links) replace(l link, fd int) error {
	expected := -1
	if l.program != 0 {
		old, err := ebpf.NewProgramFromID(l.program)
		if err != nil {
			return err
		}
		defer old.Close()
		expected = old.FD()
	}
	attributes := netlink.NewAttributeEncoder()
	attributes.Nested(unix.IFLA_XDP, func(e *netlink.AttributeEncoder) error {
		e.Int32(unix.IFLA_XDP_FD, int32(fd))
		e.Int32(unix.IFLA_XDP_EXPECTED_FD, int32(expected))
		e.Uint32(unix.IFLA_XDP_FLAGS, l.mode|unix.XDP_FLAGS_REPLACE)
		return nil
	})
	_, err := ls.request(unix.RTM_SETLINK, netlink.Acknowledge, l.index, attributes)
	return err
}

// attach gives l the program, in the place of any other of weir's.
func (ls links) attach(l link, p *program, mode string) (err error) {
	if _, err := l.ours(); err != nil {
		return err
	}
	if l.program != 0 {
		err = ls.replace(l, p.FD())
	} else {
		for _, l.mode = range modeFlags[mode] {
			if err = ls.replace(l, p.FD()); err == nil {
				break
			}
		}
	}
	if err != nil {
		return fmt.Errorf("attach XDP to %s in %s mode: %w", l.name, mode, err)
	}
	return nil
}

func (ls links) detach(l link) error {
	if err := ls.replace(l, -1); err != nil {
		return fmt.Errorf("detach XDP from %s: %w", l.name, err)
	}
	return nil
}

// ours returns the name of l's program, if it has one, or else why l is not for weir to use.
func (l link) ours() (string, error) {
	if !l.ethernet {
		return "", fmt.Errorf("%s is not an Ethernet interface", l.name)
	}
	if l.program == 0 {
		return "", nil
	}
	name, err := nameOf(l.program)
	if err == nil && !ourName.MatchString(name) {
		err = fmt.Errorf("%s has another XDP program, %q with ID %d, which weir leaves alone", l.name, name, l.program)
	}
	return name, err
}

// Clear removes all that weir installed on the interfaces. It is for when no daemon runs.
func Clear(interfaces []string) error {
	ls, err := dialLinks()
	if err != nil {
		return err
	}
	defer ls.Close()
	var problems []error
	for _, name := range interfaces {
		problems = append(problems, ls.clear(name))
	}
	return explain(errors.Join(problems...))
}

func (ls links) clear(name string) error {
	l, err := ls.named(name)
	if errors.Is(err, unix.ENODEV) {
		return nil
	}
	if err != nil || l.program == 0 {
		return err
	}
	if owner, err := nameOf(l.program); err != nil || !ourName.MatchString(owner) {
		return err
	}
	return ls.detach(l)
}

// explain names the capabilities. The kernel hands out a program or map by its ID only with CAP_SYS_ADMIN.
func explain(err error) error {
	if errors.Is(err, unix.EPERM) {
		return fmt.Errorf("XDP needs root, or CAP_NET_ADMIN and CAP_SYS_ADMIN: %w", err)
	}
	return err
}
