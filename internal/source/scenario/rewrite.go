package scenario

import "github.com/weir/weir/internal/traffic"

// readdress replaces one address by another in the IP packet that r describes, and in the packet
// that it quotes if it is an ICMP error. Checksums are adjusted rather than computed (RFC 1624),
// which also works on fragments and on packets that a snap length has cut.
func readdress(ip []byte, r *traffic.Record, from, to traffic.Addr) {
	addrLen, headerLen := 4, int(ip[0]&0xf)*4
	if r.Has(traffic.MarkIPv6) {
		addrLen, headerLen = 16, 40+8*int(r.Framing.Extensions)
	}
	addresses := ip[addressesAt(r):][:2*addrLen]
	before := onesSum(0, addresses)
	for i, a := range [2]traffic.Addr{r.Src, r.Dst} {
		if a == from {
			appendAddr(addresses[:i*addrLen], to)
		}
	}
	after := onesSum(0, addresses)
	if !r.Has(traffic.MarkIPv6) {
		adjustChecksum(ip[10:], traffic.IPIP, before, after)
	}

	segment := ip[min(headerLen, len(ip)):]
	at, ok := checksumOffset(r.Proto)
	if !ok || r.Fragment == traffic.LaterFragment || len(segment) < at+2 {
		return
	}
	if r.Proto != traffic.ICMP { // which alone has no pseudo-header
		adjustChecksum(segment[at:], r.Proto, before, after)
	}
	quote := segment[min(8, len(segment)):]
	if quoted, ok := traffic.Quoted(r, quote); ok {
		before = onesSum(0, quote)
		readdress(quote, &quoted, from, to)
		adjustChecksum(segment[at:], r.Proto, before, onesSum(0, quote))
	}
}

func adjustChecksum(field []byte, proto uint8, before, after uint16) {
	old := be.Uint16(field)
	if old != 0 || proto != traffic.UDP {
		putChecksum(field, proto, onesSum(uint64(^old)+uint64(^before)+uint64(after), nil))
	}
}
