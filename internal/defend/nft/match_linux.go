package nft

import (
	"bytes"
	"encoding/binary"
	"net"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/traffic"
)

const (
	register      = unix.NFT_REG_1
	ipv6HeaderLen = 40
	udpHeaderLen  = 8
	flagsOffset   = 13
)

// family says where an IP version keeps its fields.
type family struct {
	name                        string
	number                      byte
	address, icmpType, icmpCode nftables.SetDatatype
	src, dst, length, ttl       uint32
	mss                         uint16 // on Ethernet
}

var (
	ipv4 = &family{"ip", unix.NFPROTO_IPV4, nftables.TypeIPAddr, nftables.TypeICMPType, nftables.TypeICMPCode, 12, 16, 2, 8, 1460}
	ipv6 = &family{"ip6", unix.NFPROTO_IPV6, nftables.TypeIP6Addr, nftables.TypeICMP6Type, nftables.TypeICMPV6Code, 8, 24, 4, 7, 1440}
)

func familyOf(p netip.Prefix) *family {
	if p.Addr().Is6() {
		return ipv6
	}
	return ipv4
}

// statement is one rule of the kernel's, being written into a transaction.
type statement struct {
	tx    *transaction
	exprs []expr.Any
}

func (s *statement) add(exprs ...expr.Any) { s.exprs = append(s.exprs, exprs...) }

func network(offset, size uint32) expr.Any {
	return &expr.Payload{DestRegister: register, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: size}
}

func transport(offset, size uint32) expr.Any {
	return &expr.Payload{DestRegister: register, Base: expr.PayloadBaseTransportHeader, Offset: offset, Len: size}
}

func meta(key expr.MetaKey) expr.Any { return &expr.Meta{Key: key, Register: register} }

func masked(mask ...byte) expr.Any {
	return &expr.Bitwise{SourceRegister: register, DestRegister: register, Len: uint32(len(mask)), Mask: mask, Xor: make([]byte, len(mask))}
}

func compare(op expr.CmpOp, value ...byte) expr.Any {
	return &expr.Cmp{Op: op, Register: register, Data: value}
}

func equals(value ...byte) expr.Any { return compare(expr.CmpOpEq, value...) }

func differs(value ...byte) expr.Any { return compare(expr.CmpOpNeq, value...) }

func integer(size uint32) nftables.SetDatatype {
	t := nftables.TypeInteger
	t.Bytes = size
	return t
}

// match writes the terms of rule.Rule.Nftables, in its order.
func (s *statement) match(m *rule.Match) {
	f, length := familyOf(m.Dst), m.Length
	if f == ipv6 {
		length = nil
		for _, r := range m.Length {
			length = append(length, rule.Range{Lo: max(r.Lo, ipv6HeaderLen) - ipv6HeaderLen, Hi: r.Hi - ipv6HeaderLen})
		}
	}
	if m.Ingress != "" {
		name := make([]byte, unix.IFNAMSIZ)
		copy(name, m.Ingress)
		s.add(meta(expr.MetaKeyIIFNAME), equals(name...))
	}
	s.add(meta(expr.MetaKeyNFPROTO), equals(f.number))
	s.addresses(f, f.dst, []netip.Prefix{m.Dst}, expr.CmpOpEq)
	s.addresses(f, f.src, m.Sources, expr.CmpOpEq)
	s.addresses(f, f.src, m.Except, expr.CmpOpNeq)
	s.add(fragmentTerm(f, m)...)
	s.numbers(meta(expr.MetaKeyL4PROTO), nftables.TypeInetProto, m.Protocols)
	s.numbers(transport(0, 2), nftables.TypeInetService, m.SrcPorts)
	s.numbers(transport(2, 2), nftables.TypeInetService, m.DstPorts)
	s.flags(m.TCPFlags...)
	s.numbers(transport(0, 1), f.icmpType, m.ICMPTypes)
	s.numbers(transport(1, 1), f.icmpCode, m.ICMPCodes)
	s.numbers(network(f.length, 2), integer(2), length)
	s.numbers(network(f.ttl, 1), integer(1), m.TTL)
	s.numbers(transport(14, 2), integer(2), m.Window)
	if len(m.Payload) > 0 {
		s.add(transport(udpHeaderLen, uint32(len(m.Payload))), equals(m.Payload...))
	}
}

// fragmentTerm also keeps terms on the transport header from reading a later fragment's data.
func fragmentTerm(f *family, m *rule.Match) []expr.Any {
	const whole, first, later = rule.Unfragmented, rule.FirstFragments, rule.LaterFragments
	kinds := m.Fragments
	if kinds == 0 {
		kinds = whole | first | later
	}
	if m.Reads()&^(traffic.FieldSrc|traffic.FieldLength|traffic.FieldTTL) != 0 {
		kinds &^= later
	}
	if f == ipv4 {
		field, offset, offsetAndMore := network(6, 2), masked(0x1f, 0xff), masked(0x3f, 0xff)
		return map[rule.Fragments][]expr.Any{
			whole:         {field, offsetAndMore, equals(0, 0)},
			first:         {field, offsetAndMore, equals(0x20, 0)},
			later:         {field, offset, differs(0, 0)},
			first | later: {field, offsetAndMore, differs(0, 0)},
			whole | first: {field, offset, equals(0, 0)},
		}[kinds]
	}
	present := &expr.Exthdr{DestRegister: register, Type: unix.IPPROTO_FRAGMENT, Len: 1, Flags: unix.NFT_EXTHDR_F_PRESENT}
	field, offset := &expr.Exthdr{DestRegister: register, Type: unix.IPPROTO_FRAGMENT, Offset: 2, Len: 2}, masked(0xff, 0xf8)
	return map[rule.Fragments][]expr.Any{
		whole:         {present, equals(0)},
		first:         {field, offset, equals(0, 0)},
		later:         {field, offset, differs(0, 0)},
		first | later: {present, equals(1)},
		// A load of three bytes misses the kernel's fast path, and so fails on a later fragment.
		whole | first: {transport(0, 3), compare(expr.CmpOpGte, 0, 0, 0)},
	}[kinds]
}

func (s *statement) flags(alternatives ...rule.Flags) {
	if len(alternatives) == 0 {
		return
	}
	var mask uint8
	for _, f := range alternatives {
		mask |= f.Mask
	}
	var values []span
	for v := range 256 {
		if v := uint8(v); v&^mask == 0 && slices.ContainsFunc(alternatives, func(f rule.Flags) bool { return f.Allows(v) }) {
			values = append(values, span{[]byte{v}, []byte{v}})
		}
	}
	s.add(transport(flagsOffset, 1), masked(mask))
	s.within(nftables.TypeTCPFlag, values, expr.CmpOpEq)
}

func (s *statement) numbers(field expr.Any, kind nftables.SetDatatype, set rule.Set) {
	if len(set) == 0 {
		return
	}
	encode := func(v uint16) []byte { return binary.BigEndian.AppendUint16(nil, v)[2-kind.Bytes:] }
	var spans []span
	for _, r := range set.Without(nil) { // sorted and merged
		spans = append(spans, span{encode(r.Lo), encode(r.Hi)})
	}
	s.add(field)
	s.within(kind, spans, expr.CmpOpEq)
}

func (s *statement) addresses(f *family, offset uint32, prefixes []netip.Prefix, op expr.CmpOp) {
	if prefixes = rule.Disjoint(prefixes); len(prefixes) == 0 {
		return
	}
	if len(prefixes) == 1 {
		s.prefixOf(f, offset, prefixes[0].Bits())
		s.add(compare(op, prefixes[0].Addr().AsSlice()...))
		return
	}
	var spans []span
	for _, p := range prefixes {
		lo, hi := p.Addr().AsSlice(), p.Addr().AsSlice()
		for i, m := range netmask(f, p.Bits()) {
			hi[i] |= ^m
		}
		if last := len(spans) - 1; last >= 0 && bytes.Equal(successor(spans[last].hi), lo) {
			spans[last].hi = hi
		} else {
			spans = append(spans, span{lo, hi})
		}
	}
	s.add(network(offset, f.address.Bytes))
	s.within(f.address, spans, op)
}

// prefixOf loads the first bits of an address.
func (s *statement) prefixOf(f *family, offset uint32, bits int) {
	s.add(network(offset, f.address.Bytes))
	if bits < 8*int(f.address.Bytes) {
		s.add(masked(netmask(f, bits)...))
	}
}

func netmask(f *family, bits int) []byte { return net.CIDRMask(bits, 8*int(f.address.Bytes)) }
