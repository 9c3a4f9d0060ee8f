package live

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/traffic"
)

// headerRoom holds the headers of a packet inside a tunnel, and the start of its payload.
const headerRoom = 256

// device is what the kernel has under a name at the moment.
type device struct {
	index int
	flags uint16
	link  traffic.Link
}

// lookUp asks through any socket. It is far cheaper than package net's list of all interfaces.
func lookUp(socket int, name string) (dev device, err error) {
	request, err := unix.NewIfreq(name)
	if err != nil {
		return dev, err
	}
	if err := unix.IoctlIfreq(socket, unix.SIOCGIFINDEX, request); err != nil {
		return dev, err
	}
	dev.index = int(request.Uint32())
	if err := unix.IoctlIfreq(socket, unix.SIOCGIFFLAGS, request); err != nil {
		return dev, err
	}
	dev.flags = request.Uint16()
	if err := unix.IoctlIfreq(socket, unix.SIOCGIFHWADDR, request); err != nil {
		return dev, err
	}
	switch kind := request.Uint16(); kind {
	case unix.ARPHRD_ETHER, unix.ARPHRD_LOOPBACK:
		dev.link = traffic.LinkEthernet
	case unix.ARPHRD_NONE, unix.ARPHRD_RAWIP, unix.ARPHRD_PPP, unix.ARPHRD_TUNNEL, unix.ARPHRD_SIT:
		dev.link = traffic.LinkRaw
	default:
		return dev, fmt.Errorf("its link type (ARPHRD %d) is not supported: weir reads Ethernet, loopback and raw IP", kind)
	}
	return dev, nil
}

// port is an interface's name, with the rings of the device that has it.
type port struct {
	InterfaceTotals
	rings   []*ring // one for each lane; none until the device is up
	index   int
	leaving bool  // the rings' device has lost the name
	trouble error // why it is not Up
}

var errDown, errGone = errors.New("it is down"), errors.New("it is gone")

// open makes the rings. They take no frame until all have joined the fanout group: before that,
// each would get its own copy.
func (p *port) open(dev device, lanes int, cfg Config, promiscuous bool) (err error) {
	defer func() {
		if err != nil {
			p.close()
		}
	}()
	p.index = dev.index
	for range lanes {
		r, err := openRing(dev, cfg.RingMiB<<20/lanes)
		if err != nil {
			return err
		}
		p.rings = append(p.rings, r)
	}
	if lanes > 1 {
		if err := p.fanOut(dev.link); err != nil {
			return fmt.Errorf("share frames among %d workers: %w", lanes, err)
		}
	}
	if promiscuous {
		if err := p.setPromiscuous(true); err != nil {
			return err
		}
	}
	for _, r := range p.rings {
		if err := r.setFilter(snapProgram(headerRoom+cfg.PayloadBytes, dev.flags&unix.IFF_LOOPBACK != 0)); err != nil {
			return err
		}
	}
	return nil
}

// fanOut joins the sockets in the order they were made, which is also the order in which the
// kernel puts them back after the device has been down.
func (p *port) fanOut(link traffic.Link) error {
	first := p.rings[0].fd
	const mode = unix.PACKET_FANOUT_CBPF << 16
	if err := unix.SetsockoptInt(first, unix.SOL_PACKET, unix.PACKET_FANOUT, mode|unix.PACKET_FANOUT_FLAG_UNIQUEID<<16); err != nil {
		return err
	}
	group, err := unix.GetsockoptInt(first, unix.SOL_PACKET, unix.PACKET_FANOUT)
	if err != nil {
		return err
	}
	for _, r := range p.rings[1:] {
		if err := unix.SetsockoptInt(r.fd, unix.SOL_PACKET, unix.PACKET_FANOUT, mode|group&0xffff); err != nil {
			return err
		}
	}
	return unix.SetsockoptSockFprog(first, unix.SOL_PACKET, unix.PACKET_FANOUT_DATA, fanoutProgram(link))
}

// setPromiscuous lasts only as long as the socket, so a crash leaves the device as it was.
func (p *port) setPromiscuous(on bool) error {
	if p.rings == nil {
		return nil
	}
	option := unix.PACKET_DROP_MEMBERSHIP
	if on {
		option = unix.PACKET_ADD_MEMBERSHIP
	}
	request := unix.PacketMreq{Ifindex: int32(p.index), Type: unix.PACKET_MR_PROMISC}
	if err := unix.SetsockoptPacketMreq(p.rings[0].fd, unix.SOL_PACKET, option, &request); err != nil && !errors.Is(err, unix.ENODEV) {
		return fmt.Errorf("set promiscuous mode: %w", err)
	}
	return nil
}

// boundTo asks the socket, because a new device may have been given the index of a deleted one.
func (p *port) boundTo(dev device) bool {
	address, _ := unix.Getsockname(p.rings[0].fd)
	bound, ok := address.(*unix.SockaddrLinklayer)
	return ok && bound.Ifindex == dev.index
}

// collect moves the rings' counts to the port and to all.
func (p *port) collect(all *Totals) {
	for _, r := range p.rings {
		packets := r.frames + r.extraPackets
		p.Packets, p.Bytes = p.Packets+packets, p.Bytes+r.bytes
		all.Records, all.Packets, all.Bytes = all.Records+r.frames, all.Packets+packets, all.Bytes+r.bytes
		r.frames, r.extraPackets, r.bytes = 0, 0, 0
		if stats, err := unix.GetsockoptTpacketStatsV3(r.fd, unix.SOL_PACKET, unix.PACKET_STATISTICS); err == nil {
			p.Dropped += uint64(stats.Drops) // reading has set them to zero
		}
	}
}

func (p *port) close() {
	for _, r := range p.rings {
		r.close()
	}
	p.rings, p.leaving = nil, false
}
