package ruletest

import (
	"net/netip"

	"github.com/weir/weir/internal/traffic"
)

// Probe is a chosen packet: a TCP SYN, or a UDP datagram.
type Probe struct {
	Src, Dst netip.AddrPort
	Proto    uint8
	Seq      uint32
	Length   int // of the IP packet, at least 64
}

// Frame returns the packet in an Ethernet frame.
func (p Probe) Frame() []byte {
	d := NewDice(0, p.Dst.Addr().Is6())
	s := &traffic.Sample{Record: traffic.Record{Src: traffic.AddrFrom(p.Src.Addr()), Dst: traffic.AddrFrom(p.Dst.Addr()), Proto: p.Proto, TTL: 64}}
	wrap := func(body []byte) []byte {
		if d.ipv6 {
			return d.ipv6Packet(s, body, 0)
		}
		return NewDice(0, false).ipv4Packet(s, body) // the same options each time
	}
	body := make([]byte, max(p.Length, 64)-len(wrap(nil)))
	be.PutUint16(body, p.Src.Port())
	be.PutUint16(body[2:], p.Dst.Port())
	if p.Proto == traffic.TCP {
		be.PutUint32(body[4:], p.Seq)
		body[12], body[13] = 5<<4, traffic.SYN
	} else {
		be.PutUint16(body[4:], uint16(len(body)))
	}
	return Frame(wrap(body), traffic.Framing{})
}
