package scenario

import (
	"bytes"
	"encoding/binary"
	"math/bits"

	"github.com/weir/weir/internal/traffic"
)

const (
	ethernetLen       = 14
	shortestFrame     = 60
	etherTypeIPv4     = 0x0800
	etherTypeIPv6     = 0x86dd
	mtu               = 1500
	udpHeaderLen      = 8
	fragmentHeader    = 44 // IPv6 next-header value
	fragmentHeaderLen = 8
	vxlanPort         = 4789

	longestPayload = 1 << 14
	noiseLen       = 1 << 18
)

var (
	be = binary.BigEndian

	// The documentation range of RFC 7042.
	insideMAC  = []byte{0, 0, 0x5e, 0, 0x53, 1}
	outsideMAC = []byte{0, 0, 0x5e, 0, 0x53, 2}

	zeros = make([]byte, longestPayload)
	text  = bytes.Repeat([]byte("example filler. "), longestPayload/16)
)

// wire turns packets into bytes.
type wire struct {
	noise []byte // random payloads are slices of it
	inner []byte // scratch space for what a tunnel carries
}

func newWire(seed uint64) *wire {
	return &wire{noise: newDice(seed, "noise").appendBytes(nil, noiseLen+longestPayload)}
}

func (w *wire) appendFrame(b []byte, p *packet) []byte {
	start := len(b)
	b = w.appendIP(appendEthernet(b, p.inbound, p.src.Is4()), p)
	return append(b, zeros[:max(0, start+shortestFrame-len(b))]...)
}

func appendEthernet(b []byte, inbound, ipv4 bool) []byte {
	dst, src := insideMAC, outsideMAC
	if !inbound {
		dst, src = src, dst
	}
	return be.AppendUint16(append(append(b, dst...), src...), etherType(ipv4))
}

func etherType(ipv4 bool) uint16 {
	if ipv4 {
		return etherTypeIPv4
	}
	return etherTypeIPv6
}

func (w *wire) appendIP(b []byte, p *packet) []byte {
	if p.via != nil {
		outer := w.encapsulate(*p)
		p = &outer
	}
	start, headerLen := len(b), ipHeaderLen(p.src)
	if p.fragmentLen > 0 && !p.src.Is4() {
		headerLen += fragmentHeaderLen
	}
	b = w.appendTransport(append(b, zeros[:headerLen]...), p)
	more := uint16(0)
	if p.fragmentLen > 0 {
		datagram, end := b[start+headerLen:], int(p.fragmentAt+p.fragmentLen)
		if end < len(datagram) {
			more = 1
		}
		b = b[:start+headerLen+copy(datagram, datagram[p.fragmentAt:end])]
	}
	if p.src.Is4() {
		putIPv4(b[start:], p, more)
	} else {
		putIPv6(b[start:], p, more)
	}
	return b
}

func putIPv4(b []byte, p *packet, moreFragments uint16) {
	fragment := moreFragments<<13 | p.fragmentAt/8
	if p.dontFragment && p.fragmentLen == 0 {
		fragment = 1 << 14
	}
	b[0], b[8], b[9] = 0x45, p.ttl, p.proto
	be.PutUint16(b[2:], uint16(len(b)))
	be.PutUint16(b[4:], p.id)
	be.PutUint16(b[6:], fragment)
	be.PutUint32(b[12:], uint32(p.src.Lo))
	be.PutUint32(b[16:], uint32(p.dst.Lo))
	be.PutUint16(b[10:], ^onesSum(0, b[:20]))
}

func putIPv6(b []byte, p *packet, moreFragments uint16) {
	be.PutUint32(b, 6<<28|p.label&0xfffff)
	be.PutUint16(b[4:], uint16(len(b)-40))
	b[6], b[7] = p.proto, p.ttl
	appendAddr(appendAddr(b[:8], p.src), p.dst)
	if p.fragmentLen > 0 {
		b[6], b[40] = fragmentHeader, p.proto
		be.PutUint16(b[42:], p.fragmentAt|moreFragments)
		be.PutUint32(b[44:], p.salt)
	}
}

func appendAddr(b []byte, a traffic.Addr) []byte {
	if a.Is4() {
		return be.AppendUint32(b, uint32(a.Lo))
	}
	return be.AppendUint64(be.AppendUint64(b, a.Hi), a.Lo)
}

func (w *wire) appendTransport(b []byte, p *packet) []byte {
	start := len(b)
	switch p.proto {
	case traffic.TCP:
		b = appendTCP(b, p)
	case traffic.UDP:
		b = be.AppendUint16(be.AppendUint16(b, p.srcPort), p.dstPort)
		b = append(be.AppendUint16(b, uint16(udpHeaderLen+p.body.size)), 0, 0)
	case traffic.ICMP, traffic.ICMPv6:
		b = be.AppendUint32(append(b, p.icmpType, p.icmpCode, 0, 0), p.seq)
	}
	b = w.appendPayload(b, p)
	if at, ok := checksumOffset(p.proto); ok {
		pseudo := uint64(0)
		if p.proto != traffic.ICMP {
			pseudo = addrSum(p.src) + addrSum(p.dst) + uint64(p.proto) + uint64(len(b)-start)
		}
		putChecksum(b[start+at:], p.proto, onesSum(pseudo, b[start:]))
	}
	return b
}

func appendTCP(b []byte, p *packet) []byte {
	b = be.AppendUint16(be.AppendUint16(b, p.srcPort), p.dstPort)
	b = be.AppendUint32(be.AppendUint32(b, p.seq), p.ack)
	start := len(b)
	b = append(be.AppendUint16(append(b, 0, p.flags), p.window), 0, 0, 0, 0)
	for _, kind := range p.options {
		switch b = append(b, kind); kind {
		case optionMSS:
			b = be.AppendUint16(append(b, 4), p.mss)
		case optionScale:
			b = append(b, 3, p.windowScale)
		case optionSACK:
			b = append(b, 2)
		case optionTime:
			b = be.AppendUint32(be.AppendUint32(append(b, 10), p.tsValue), p.tsEcho)
		}
	}
	b[start] = byte((12+len(b)-start)/4) << 4
	return b
}

func (w *wire) appendPayload(b []byte, p *packet) []byte {
	start, head := len(b), p.body.head
	if p.proto == traffic.TCP && p.index > 0 && p.body.size > len(head) {
		head = nil // only the first segment of a long message begins with its header
	}
	b = append(b, head[:min(len(head), p.body.size)]...)
	fill := [...][]byte{randomFill: w.noise[p.salt%noiseLen:], zeroFill: zeros, textFill: text}[p.body.fill]
	b = append(b, fill[:start+p.body.size-len(b)]...)
	if p.body.stamp != nil {
		p.body.stamp(b[start:], p.index)
	}
	return b
}

// encapsulate returns the outer packet, which is valid until the next call.
func (w *wire) encapsulate(inner packet) packet {
	t := inner.via
	inner.via = nil
	from, to := t.near, t.far
	if inner.inbound {
		from, to = to, from
	}
	outer := packet{src: from.addr, dst: to.addr, ttl: from.ttl(), id: uint16(inner.salt), dontFragment: true}
	if t.vxlan {
		outer.proto, outer.srcPort, outer.dstPort = traffic.UDP, 49152|uint16(inner.flow()), vxlanPort
		w.inner = w.appendFrame(append(w.inner[:0], 8, 0, 0, 0, 0, 0, 42, 0), &inner)
	} else {
		outer.proto = traffic.GRE
		w.inner = w.appendIP(be.AppendUint16(append(w.inner[:0], 0, 0), etherType(inner.src.Is4())), &inner)
	}
	outer.body = literal(w.inner)
	return outer
}

func checksumOffset(proto uint8) (int, bool) {
	switch proto {
	case traffic.TCP:
		return 16, true
	case traffic.UDP:
		return 6, true
	case traffic.ICMP, traffic.ICMPv6:
		return 2, true
	}
	return 0, false
}

func putChecksum(field []byte, proto uint8, sum uint16) {
	if sum == 0xffff && proto == traffic.UDP {
		sum = 0 // in UDP, a checksum of zero means that there is none
	}
	be.PutUint16(field, ^sum)
}

// addrSum is an address's part in a pseudo-header. The 0xffff of a mapped address adds nothing.
func addrSum(a traffic.Addr) uint64 {
	return a.Hi>>32 + a.Hi&0xffffffff + a.Lo>>32 + a.Lo&0xffffffff
}

// onesSum adds b to sum as RFC 1071 does.
func onesSum(sum uint64, b []byte) uint16 {
	var carry uint64
	for ; len(b) >= 32; b = b[32:] {
		sum, carry = bits.Add64(sum, be.Uint64(b), carry)
		sum, carry = bits.Add64(sum, be.Uint64(b[8:]), carry)
		sum, carry = bits.Add64(sum, be.Uint64(b[16:]), carry)
		sum, carry = bits.Add64(sum, be.Uint64(b[24:]), carry)
	}
	sum = sum>>32 + sum&0xffffffff + carry
	for ; len(b) >= 2; b = b[2:] {
		sum += uint64(be.Uint16(b))
	}
	if len(b) == 1 {
		sum += uint64(b[0]) << 8
	}
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	return uint16(sum)
}
