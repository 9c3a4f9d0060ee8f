package traffic

import (
	"math/bits"
	"strconv"
)

// Link is a link type, numbered as in capture files.
type Link uint16

// The link types that the decoder reads.
const (
	LinkNull       Link = 0 // BSD loopback
	LinkEthernet   Link = 1
	LinkRaw        Link = 101
	LinkLoop       Link = 108 // OpenBSD loopback
	LinkCooked     Link = 113
	LinkIPv4       Link = 228
	LinkIPv6       Link = 229
	LinkCookedV2   Link = 276
	linkOldRaw     Link = 12 // old files hold the writer's own number for raw IP
	linkOpenBSDRaw Link = 14
)

// linkNames also has the unsupported types that a user is likely to bring.
var linkNames = map[Link]string{
	LinkNull: "BSD loopback", LinkEthernet: "Ethernet", LinkLoop: "OpenBSD loopback",
	LinkRaw: "raw IP", linkOldRaw: "raw IP", linkOpenBSDRaw: "raw IP",
	LinkIPv4: "raw IPv4", LinkIPv6: "raw IPv6",
	LinkCooked: "Linux cooked v1", LinkCookedV2: "Linux cooked v2",

	6: "Token Ring", 8: "SLIP", 9: "PPP", 10: "FDDI", 50: "PPP in HDLC", 51: "PPPoE",
	100: "ATM", 104: "Cisco HDLC", 105: "IEEE 802.11", 107: "Frame Relay", 109: "OpenBSD enc",
	117: "pflog", 119: "IEEE 802.11 Prism", 127: "IEEE 802.11 radiotap", 147: "user-defined",
	163: "IEEE 802.11 AVS", 178: "Juniper Ethernet", 187: "Bluetooth HCI", 189: "Linux USB",
	192: "PPI", 195: "IEEE 802.15.4", 197: "ERF", 201: "Bluetooth HCI", 220: "Linux USB",
	227: "SocketCAN", 239: "NFLOG", 249: "USBPcap", 251: "Bluetooth LE", 252: "Wireshark upper PDU",
	253: "Netlink", 258: "Apple PKTAP",
}

// String gives the number, and the name if it is known: "127 (IEEE 802.11 radiotap)".
func (l Link) String() string {
	s := strconv.Itoa(int(l))
	if name, ok := linkNames[l]; ok {
		s += " (" + name + ")"
	}
	return s
}

// Supported reports whether the decoder reads frames of this type.
func (l Link) Supported() bool {
	_, _, fault := l.open(nil, 0)
	return fault != UnsupportedLink
}

// etherType says what a header is followed by.
type etherType uint16

const (
	etherMaxLength   etherType = 1500 // up to here the field is an 802.3 length, and LLC follows
	etherIPv4        etherType = 0x0800
	etherERSPAN3     etherType = 0x22eb
	etherBridged     etherType = 0x6558 // a whole Ethernet frame
	etherVLAN        etherType = 0x8100
	etherIPv6        etherType = 0x86dd
	etherMPLS        etherType = 0x8847
	etherMPLSMulti   etherType = 0x8848
	etherPPPoE       etherType = 0x8864
	etherServiceVLAN etherType = 0x88a8
	etherERSPAN      etherType = 0x88be
	etherOldQinQ     etherType = 0x9100
	etherOther       etherType = 0xffff // reserved by the IEEE; here, anything that holds no IP
)

const (
	ethernetLen = 14
	// maxLinkHeaders bounds the tags, labels and other headers between the link header and IP.
	maxLinkHeaders = 16
)

// open steps over the link header.
func (l Link) open(data []byte, at int) (int, etherType, Fault) {
	h := data[at:]
	switch l {
	case LinkEthernet:
		if len(h) >= ethernetLen {
			return at + ethernetLen, etherType(be16(h, 12)), 0
		}
	case LinkCooked:
		if len(h) >= 16 {
			return at + 16, etherType(be16(h, 14)), 0
		}
	case LinkCookedV2:
		if len(h) >= 20 {
			return at + 20, etherType(be16(h, 0)), 0
		}
	case LinkNull, LinkLoop:
		if len(h) >= 4 {
			return at + 4, byAddressFamily(be32(h, 0)), 0
		}
	case LinkRaw, LinkIPv4, LinkIPv6, linkOldRaw, linkOpenBSDRaw:
		if len(h) >= 1 {
			return at, byIPVersion(h[0]), 0
		}
	default:
		return 0, 0, UnsupportedLink
	}
	return 0, 0, Truncated
}

// byAddressFamily reads a loopback header, which is in the byte order of the machine that captured it.
func byAddressFamily(family uint32) etherType {
	if family > 0xffff {
		family = bits.ReverseBytes32(family)
	}
	switch family {
	case 2, uint32(etherIPv4): // some writers put an EtherType here
		return etherIPv4
	case 10, 23, 24, 26, 28, 30, uint32(etherIPv6): // Linux, Windows, NetBSD and OpenBSD, Solaris, FreeBSD, macOS
		return etherIPv6
	}
	return etherOther
}

func byIPVersion(first byte) etherType {
	switch first >> 4 {
	case 4:
		return etherIPv4
	case 6:
		return etherIPv6
	}
	return etherOther
}

// decodeWrapped steps over all that stands before the IP header, and decodes the rest.
func (r *Record) decodeWrapped(data []byte, at, wireEnd int, kind etherType) Fault {
	for range maxLinkHeaders {
		size, next, fault := r.Framing.step(data[min(at, len(data)):], kind)
		if fault != 0 {
			return fault
		}
		at, kind = at+size, next
		if kind == etherIPv4 || kind == etherIPv6 {
			return r.decode(data, at, wireEnd, kind)
		}
	}
	return LinkTooDeep
}

// step reads the header that h begins with, and returns its size and what follows it.
func (f *Framing) step(h []byte, kind etherType) (int, etherType, Fault) {
	switch kind {
	case etherVLAN, etherServiceVLAN, etherOldQinQ:
		if len(h) >= 4 {
			f.VLANs++
			return 4, etherType(be16(h, 2)), 0
		}
	case etherBridged:
		return LinkEthernet.open(h, 0)
	case etherMPLS, etherMPLSMulti:
		if len(h) >= 5 {
			f.MPLSLabels++
			size, next := afterLabel(h)
			return size, next, 0
		}
	case etherPPPoE:
		if len(h) >= 8 {
			f.PPPoE = true
			size, next := afterPPP(h[6:])
			return 6 + size, next, 0
		}
	default:
		const snapHeader = 0xaaaa03_000000 // LLC, and the organisation code under which an EtherType follows
		if kind <= etherMaxLength && len(h) >= 8 && be64(h, 0)>>16 == snapHeader {
			return 8, etherType(be16(h, 6)), 0
		}
		return 0, 0, NotIP
	}
	return 0, 0, Truncated
}

// afterLabel tells what an MPLS label carries by its first four bits, as routers do (RFC 4385).
func afterLabel(h []byte) (int, etherType) {
	switch bottom := h[2]&1 != 0; {
	case !bottom:
		return 4, etherMPLS
	case h[4]>>4 == 0: // the control word of a pseudowire
		return 8, etherBridged
	}
	return 4, byIPVersion(h[4])
}

func afterPPP(h []byte) (int, etherType) {
	size, protocol := 2, be16(h, 0)
	if h[0]&1 != 0 { // compressed to one byte (RFC 1661, section 6.5)
		size, protocol = 1, uint16(h[0])
	}
	switch protocol {
	case 0x21:
		return size, etherIPv4
	case 0x57:
		return size, etherIPv6
	case 0x281:
		return size, etherMPLS
	}
	return size, etherOther
}
