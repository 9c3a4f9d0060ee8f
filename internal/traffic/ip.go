package traffic

const (
	ipv4Len  = 20
	ipv6Len  = 40
	maxIPLen = 0xffff
	// maxExtensions is above the nine headers that RFC 8200 lets one packet have.
	maxExtensions = 12
)

// IPv6 extension headers.
const (
	extHopByHop    uint8 = 0
	extRouting     uint8 = 43
	extFragment    uint8 = 44
	extAuth        uint8 = 51
	extDestination uint8 = 60
)

// decode fills r, whose WireLen is set, from the frame that begins at from. The link header ends
// at at and is followed by kind. The IP and transport headers share this one function because a
// call per layer costs as much as reading the layer.
func (r *Record) decode(data []byte, from, at int, kind etherType) (fault Fault) {
	if kind != etherIPv4 && kind != etherIPv6 {
		if at, kind, fault = r.Framing.unwrap(data, at, kind); fault != 0 {
			return fault
		}
	}
	packet := data[min(at, len(data)):]
	onWire := int(min(int64(r.WireLen)-int64(at-from), maxIPLen))

	var header, length int
	if kind == etherIPv4 {
		if len(packet) < ipv4Len {
			return Truncated
		}
		header, length = int(packet[0]&0xf)*4, int(be16(packet, 2))
		if length == 0 { // segmentation offload leaves the length to the card
			length = onWire
		}
		switch {
		case packet[0]>>4 != 4:
			return BadIPVersion
		case header < ipv4Len:
			return BadIPHeaderLength
		case length < header:
			return BadIPLength
		}
		r.TTL, r.Proto = packet[8], packet[9]
		r.Src, r.Dst = AddrFrom4(be32(packet, 12)), AddrFrom4(be32(packet, 16))
		if field := be16(packet, 6); field&0x3fff != 0 {
			r.Fragment = fragmentOf(field&0x1fff, true)
		}
	} else {
		if len(packet) < ipv6Len {
			return Truncated
		}
		header, length = ipv6Len, min(ipv6Len+int(be16(packet, 4)), maxIPLen)
		if length == ipv6Len && onWire >= ipv6Len+tcpLen { // too long for padding: offload or a jumbogram
			length = onWire
		}
		r.Marks |= MarkIPv6
		r.Proto, r.TTL = packet[6], packet[7]
		r.Src, r.Dst = Addr{be64(packet, 8), be64(packet, 16)}, Addr{be64(packet, 24), be64(packet, 32)}
		switch {
		case packet[0]>>4 != 6:
			return BadIPVersion
		case r.Dst.Is4(): // it would be counted against an IPv4 host that it cannot reach
			return MappedDestination
		case isExtension(r.Proto):
			header, fault = r.skipExtensions(packet, length)
		}
	}
	r.IPLen = uint16(length)

	packet = packet[:min(len(packet), length)] // without Ethernet's padding
	if r.Fragment != LaterFragment && fault == 0 {
		var size int
		segment, sent := packet[min(header, len(packet)):], length-header
		switch {
		case r.Proto == TCP:
			size, fault = r.readTCP(segment, sent)
		case r.Proto == UDP:
			size, fault = r.readUDP(segment, sent)
		case r.IsICMP():
			size, fault = r.readICMP(segment, sent)
		}
		header += size
	}
	if fault != 0 {
		r.Marks |= MarkBadTransport
	}
	payload := min(header, len(packet))
	r.PayloadAt, r.PayloadLen, r.Captured = uint32(at+payload), uint16(length-header), uint16(len(packet)-payload)
	return fault
}

func fragmentOf(offset uint16, more bool) Fragment {
	switch {
	case offset != 0:
		return LaterFragment
	case more:
		return FirstFragment
	}
	return Whole
}

func isExtension(proto uint8) bool {
	const set uint64 = 1<<extHopByHop | 1<<extRouting | 1<<extFragment | 1<<extAuth | 1<<extDestination
	return set>>proto&1 != 0
}

// skipExtensions returns the length of the IPv6 header with its extensions. If the capture ends
// among them, or they are broken, r.Proto is left naming the one that could not be read.
func (r *Record) skipExtensions(packet []byte, length int) (int, Fault) {
	at := ipv6Len
	for n := 0; isExtension(r.Proto) && r.Fragment != LaterFragment; n++ {
		if n == maxExtensions || at+8 > length {
			return at, BadExtensions
		}
		if at+4 > len(packet) {
			break
		}
		size := 8
		switch r.Proto {
		case extFragment:
			field := be16(packet, at+2)
			r.Fragment = max(r.Fragment, fragmentOf(field>>3, field&1 != 0))
		case extAuth:
			size += int(packet[at+1]) * 4
		default:
			size += int(packet[at+1]) * 8
		}
		if at+size > length {
			return at, BadExtensions
		}
		r.Proto = packet[at]
		at += size
		r.Framing.Extensions = uint8(min((at-ipv6Len)/8, 0xff))
	}
	return at, 0
}
