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

// decode fills r from the headers that begin at at with one of the given kind. The frame ended at
// wireEnd before any snap length cut it.
//
// Each layer ends in the call of the next, so that no register has to be saved across it.
func (r *Record) decode(data []byte, at, wireEnd int, kind etherType) Fault {
	var header, length int
	switch kind {
	case etherIPv4:
		if at+ipv4Len > len(data) {
			return Truncated
		}
		h := data[at : at+ipv4Len]
		header, length = int(h[0]&0xf)*4, int(be16(h, 2))
		if length == 0 { // segmentation offload leaves the length to the card
			length = min(wireEnd-at, maxIPLen)
		}
		switch {
		case h[0]>>4 != 4:
			return BadIPVersion
		case header < ipv4Len:
			return BadIPHeaderLength
		case length < header:
			return BadIPLength
		}
		r.TTL, r.Proto = h[8], h[9]
		r.Src, r.Dst = AddrFrom4(be32(h, 12)), AddrFrom4(be32(h, 16))
		if field := be16(h, 6); field&0x3fff != 0 {
			r.Fragment = fragmentOf(field&0x1fff, true)
		}
	case etherIPv6:
		if at+ipv6Len > len(data) {
			return Truncated
		}
		h := data[at : at+ipv6Len]
		header, length = ipv6Len, min(ipv6Len+int(be16(h, 4)), maxIPLen)
		if length == ipv6Len && wireEnd-at >= ipv6Len+tcpLen { // too long for padding: offload or a jumbogram
			length = min(wireEnd-at, maxIPLen)
		}
		r.Marks |= MarkIPv6
		r.Proto, r.TTL = h[6], h[7]
		r.Src, r.Dst = Addr{be64(h, 8), be64(h, 16)}, Addr{be64(h, 24), be64(h, 32)}
		switch {
		case h[0]>>4 != 6:
			return BadIPVersion
		case r.Dst.Is4(): // it would be counted against an IPv4 host that it cannot reach
			return MappedDestination
		}
	default:
		return r.decodeWrapped(data, at, wireEnd, kind)
	}
	r.IPLen = uint16(length)
	data = data[:min(len(data), at+length)] // without Ethernet's padding
	if kind == etherIPv6 && isExtension(r.Proto) {
		return r.decodeExtensions(data, at, length)
	}
	return r.decodeTransport(data, at+header, length-header)
}

func (r *Record) decodeExtensions(data []byte, at, length int) Fault {
	header, fault := r.skipExtensions(data[at:], length)
	if fault != 0 {
		return r.noTransport(data, at+header, length-header, fault)
	}
	return r.decodeTransport(data, at+header, length-header)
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
