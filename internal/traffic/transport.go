package traffic

const (
	tcpLen  = 20
	udpLen  = 8
	icmpLen = 8
)

// The functions that read a transport header get the captured part of the IP payload, and the
// length that was sent. They return the header's length, or 0 if it is broken or unknown.

func (r *Record) readTCP(segment []byte, sent int) (int, Fault) {
	// Each field is taken if it is there: floods of broken headers still have ports and flags.
	if len(segment) >= 4 {
		r.SrcPort, r.DstPort = be16(segment, 0), be16(segment, 2)
	}
	if len(segment) >= 8 {
		r.Seq = be32(segment, 4)
	}
	if len(segment) >= 14 {
		r.Ack, r.TCPFlags = be32(segment, 8), segment[13]
	}
	if len(segment) >= 16 {
		r.Window = be16(segment, 14)
	}
	if sent < tcpLen {
		return 0, ShortTransport
	}
	if len(segment) < 16 {
		return 0, 0
	}
	size := int(segment[12]>>4) * 4
	if size < tcpLen || size > sent {
		return 0, BadTCPOffset
	}
	r.Marks |= MarkTransport
	if size > tcpLen {
		r.Marks |= MarkTCPOptions
	}
	if r.TCPFlags&SYN != 0 && len(segment) > tcpLen {
		r.WindowScale = windowScale(segment[tcpLen:min(size, len(segment))])
	}
	if payload := segment[min(size, len(segment)):]; mayBeHTTP(payload) && isHTTPRequest(payload) {
		r.App = AppHTTPRequest
	}
	return size, 0
}

func windowScale(options []byte) uint8 {
	const end, noOp, scale = 0, 1, 3
	for at := 0; at+3 <= len(options); {
		switch kind, size := options[at], int(options[at+1]); {
		case kind == noOp:
			at++
		case kind == end || size < 2:
			return 0
		case kind == scale && size == 3:
			return options[at+2]
		default:
			at += size
		}
	}
	return 0
}

func (r *Record) readUDP(segment []byte, sent int) (int, Fault) {
	if len(segment) >= 4 {
		r.SrcPort, r.DstPort = be16(segment, 0), be16(segment, 2)
	}
	if sent < udpLen {
		return 0, ShortTransport
	}
	if len(segment) < 6 {
		return 0, 0
	}
	// The length in a first fragment is the whole datagram's. In a jumbogram it is 0 (RFC 2675).
	length := int(be16(segment, 4))
	if (length < udpLen || length > sent && r.Fragment == Whole) && r.IPLen != maxIPLen {
		return 0, BadUDPLength
	}
	r.Marks |= MarkTransport
	switch payload := segment[min(udpLen, len(segment)):]; {
	case r.DstPort == portDNS && isDNSQuery(payload, sent-udpLen):
		r.App = AppDNSQuery
	case isQUICInitial(payload):
		r.App = AppQUICInitial
	}
	return udpLen, 0
}

func (r *Record) readICMP(segment []byte, sent int) (int, Fault) {
	if len(segment) >= 2 {
		r.ICMPType, r.ICMPCode = segment[0], segment[1]
	}
	// RFC 4443 fixes only the first four bytes of an ICMPv6 message.
	if sent < 4 || sent < icmpLen && r.Proto == ICMP {
		return 0, ShortTransport
	}
	if len(segment) < 2 {
		return 0, 0
	}
	r.Marks |= MarkTransport
	return min(icmpLen, sent), 0
}
