package traffic

const (
	tcpLen  = 20
	udpLen  = 8
	icmpLen = 8
	// fieldsLen bytes of a transport header hold every field that a record keeps.
	fieldsLen = 16
)

// decodeTransport reads the IP payload, which begins at at and had sent bytes. The protocols share
// one function because a call costs about as much as reading a header.
func (r *Record) decodeTransport(data []byte, at, sent int) Fault {
	// What is missing of the fields reads as zero: floods of broken headers still have ports and flags.
	fields := new([fieldsLen]byte)
	if at+fieldsLen <= len(data) {
		fields = (*[fieldsLen]byte)(data[at : at+fieldsLen])
	} else {
		for i := 0; at+i+1 < len(data); i += 2 { // never half a port
			fields[i], fields[i+1] = data[at+i], data[at+i+1]
		}
	}
	h := fields[:]

	switch {
	case r.Fragment == LaterFragment:
		// It has no transport header.

	case r.Proto == TCP:
		r.SrcPort, r.DstPort, r.Seq, r.Ack = be16(h, 0), be16(h, 2), be32(h, 4), be32(h, 8)
		r.TCPFlags, r.Window = h[13], be16(h, 14)
		size := int(h[12]>>4) * 4
		switch {
		case sent < tcpLen:
			return r.noTransport(data, at, sent, ShortTransport)
		case at+fieldsLen > len(data):
			return r.noTransport(data, at, sent, 0)
		case size < tcpLen || size > sent:
			return r.noTransport(data, at, sent, BadTCPOffset)
		}
		r.Marks |= MarkTransport
		r.setPayload(data, at+size, sent-size)
		if size > tcpLen {
			r.Marks |= MarkTCPOptions
			if r.TCPFlags&SYN != 0 && at+tcpLen < len(data) {
				r.WindowScale = windowScale(data[at+tcpLen : r.PayloadAt])
			}
		}
		if r.Captured >= 4 && mayBeHTTP(be32(data, at+size)) && isHTTPRequest(data[at+size:]) {
			r.App = AppHTTPRequest
		}
		return 0

	case r.Proto == UDP:
		r.SrcPort, r.DstPort = be16(h, 0), be16(h, 2)
		// The length in a first fragment is the whole datagram's. In a jumbogram it is 0 (RFC 2675).
		switch length := int(be16(h, 4)); {
		case sent < udpLen:
			return r.noTransport(data, at, sent, ShortTransport)
		case at+6 > len(data):
			return r.noTransport(data, at, sent, 0)
		case (length < udpLen || length > sent && r.Fragment == Whole) && r.IPLen != maxIPLen:
			return r.noTransport(data, at, sent, BadUDPLength)
		}
		r.Marks |= MarkTransport
		r.setPayload(data, at+udpLen, sent-udpLen)
		switch payload := data[r.PayloadAt:]; {
		case r.DstPort == portDNS && isDNSQuery(payload, sent-udpLen):
			r.App = AppDNSQuery
		case isQUICInitial(payload):
			r.App = AppQUICInitial
		}
		return 0

	case r.IsICMP():
		r.ICMPType, r.ICMPCode = h[0], h[1]
		switch {
		case sent < 4 || sent < icmpLen && r.Proto == ICMP: // RFC 4443 fixes only four bytes of ICMPv6
			return r.noTransport(data, at, sent, ShortTransport)
		case at+2 > len(data):
			return r.noTransport(data, at, sent, 0)
		}
		size := min(icmpLen, sent)
		r.Marks |= MarkTransport
		r.setPayload(data, at+size, sent-size)
		return 0
	}
	return r.noTransport(data, at, sent, 0)
}

// noTransport finishes a record whose transport header is absent, cut off or, given a fault, broken.
func (r *Record) noTransport(data []byte, at, sent int, fault Fault) Fault {
	if fault != 0 {
		r.Marks |= MarkBadTransport
	}
	r.setPayload(data, at, sent)
	return fault
}

func (r *Record) setPayload(data []byte, at, sent int) {
	at = min(at, len(data))
	r.PayloadAt, r.PayloadLen, r.Captured = uint32(at), uint16(sent), uint16(len(data)-at)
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
