package traffic

import (
	"cmp"
	"encoding/binary"
	"net/netip"
)

// Addr is an IP address as two big-endian words, with IPv4 in its IPv4-mapped form. Unlike
// netip.Addr it holds no pointer.
type Addr struct{ Hi, Lo uint64 }

const mappedPrefix = 0xffff << 32

// AddrFrom4 returns the IPv4 address whose big-endian value is v.
func AddrFrom4(v uint32) Addr { return Addr{Lo: mappedPrefix | uint64(v)} }

// AddrFrom converts from the standard library's type.
func AddrFrom(a netip.Addr) Addr {
	b := a.As16()
	return Addr{binary.BigEndian.Uint64(b[:8]), binary.BigEndian.Uint64(b[8:])}
}

// Is4 reports whether a is an IPv4 address.
func (a Addr) Is4() bool { return a.Hi == 0 && a.Lo>>32 == 0xffff }

// Netip converts to the standard library's type.
func (a Addr) Netip() netip.Addr {
	var b [16]byte
	binary.BigEndian.PutUint64(b[:8], a.Hi)
	binary.BigEndian.PutUint64(b[8:], a.Lo)
	return netip.AddrFrom16(b).Unmap()
}

func (a Addr) String() string { return a.Netip().String() }

// Mask keeps the first bits of the 128-bit form, in which an IPv4 /24 has 120.
func (a Addr) Mask(bits uint8) Addr {
	if bits <= 64 {
		return Addr{Hi: a.Hi &^ (^uint64(0) >> bits)}
	}
	return Addr{a.Hi, a.Lo &^ (^uint64(0) >> (bits - 64))}
}

// Compare orders addresses as numbers.
func (a Addr) Compare(b Addr) int { return cmp.Or(cmp.Compare(a.Hi, b.Hi), cmp.Compare(a.Lo, b.Lo)) }

// Prefix is a range of addresses, in the form that is quickest to test.
type Prefix struct{ first, mask Addr }

// PrefixFrom converts from the standard library's type.
func PrefixFrom(p netip.Prefix) Prefix {
	length := uint8(p.Bits() + 128 - p.Addr().BitLen())
	return Prefix{AddrFrom(p.Addr()).Mask(length), Addr{^uint64(0), ^uint64(0)}.Mask(length)}
}

// Contains reports whether a is in the prefix. To it, an IPv6 prefix that holds ::ffff:0:0/96 holds all of IPv4.
func (p *Prefix) Contains(a Addr) bool {
	return (a.Hi&p.mask.Hi^p.first.Hi)|(a.Lo&p.mask.Lo^p.first.Lo) == 0
}
