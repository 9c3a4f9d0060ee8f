package route

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/traffic"
)

// maxFlowBytes keeps the length of a route in one byte. Speakers have got the form with two wrong.
const maxFlowBytes = 239

// The component types and the bits of the operators, from RFC 8955.
const (
	typeDst, typeSrc, typeProtocol, typeDstPort, typeSrcPort         = 1, 2, 3, 5, 6
	typeICMPType, typeICMPCode, typeFlags, typeLength, typeFragments = 7, 8, 9, 10, 12

	opLast, opAnd, opTwoBytes = 0x80, 0x40, 0x10
	opLess, opMore, opEqual   = 0x04, 0x02, 0x01
	opNot                     = 0x02

	isFragment, firstFragment = 0x02, 0x04
)

// fragmentTests are those of Rule.FlowSpec, as operators and values.
var fragmentTests = map[rule.Fragments][]byte{
	rule.Unfragmented:                         {opNot, isFragment, opLast | opAnd | opNot, firstFragment},
	rule.FirstFragments:                       {opLast, firstFragment},
	rule.LaterFragments:                       {0, isFragment, opLast | opAnd | opNot, firstFragment},
	rule.FirstFragments | rule.LaterFragments: {0, isFragment, opLast, firstFragment},
	rule.Unfragmented | rule.FirstFragments:   {opNot, isFragment, opLast, firstFragment},
}

// flow is the match of one FlowSpec route. It has at most one source.
type flow struct {
	rule.Match
	terms [][]byte // the components after the prefixes, each with its type first
}

// flows splits a match by source.
func flows(m rule.Match) []flow {
	whole := flow{m, encodeTerms(m)}
	sources := rule.Disjoint(m.Sources)
	if len(sources) == 0 {
		sources = append(sources, anywhere(m.Dst))
	}
	var all []flow
	for _, source := range sources {
		all = append(all, whole.between(source, m.Dst.Masked()))
	}
	return all
}

func anywhere(like netip.Prefix) netip.Prefix { return netip.PrefixFrom(like.Addr(), 0).Masked() }

func (f flow) between(src, dst netip.Prefix) flow {
	f.Dst, f.Sources = dst, nil
	if src.Bits() > 0 {
		f.Sources = []netip.Prefix{src}
	}
	return f
}

func (f flow) src() netip.Prefix {
	if len(f.Sources) == 0 {
		return anywhere(f.Dst)
	}
	return f.Sources[0]
}

// encode returns the NLRI without its length.
func (f flow) encode() []byte {
	var out []byte
	for i, p := range append([]netip.Prefix{f.Dst}, f.Sources...) {
		out = append(out, [...]byte{typeDst, typeSrc}[i], byte(p.Bits()))
		if p.Addr().Is6() {
			out = append(out, 0) // the offset of RFC 8956
		}
		out = append(out, prefixBytes(p)...)
	}
	return append(out, slices.Concat(f.terms...)...)
}

func prefixBytes(p netip.Prefix) []byte { return p.Addr().AsSlice()[:(p.Bits()+7)/8] }

// encodeTerms gives the bytes that ExaBGP makes of Rule.FlowSpec, since precedence depends on them.
func encodeTerms(m rule.Match) (terms [][]byte) {
	add := func(kind byte, tests []byte) {
		if len(tests) > 0 {
			terms = append(terms, append([]byte{kind}, tests...))
		}
	}
	add(typeProtocol, numberTests(m.Protocols))
	add(typeDstPort, numberTests(m.DstPorts))
	add(typeSrcPort, numberTests(m.SrcPorts))
	add(typeICMPType, numberTests(m.ICMPTypes))
	add(typeICMPCode, numberTests(m.ICMPCodes))
	add(typeFlags, flagTests(m.TCPFlags))
	add(typeLength, numberTests(m.Length))
	if kinds := fragmentKinds(m); kinds != fragmentKinds(withoutFragments(m)) {
		add(typeFragments, fragmentTests[kinds])
	}
	return terms
}

func withoutFragments(m rule.Match) rule.Match {
	m.Fragments = 0
	return m
}

// fragmentKinds are those that can match: a later fragment has no transport header.
func fragmentKinds(m rule.Match) rule.Fragments {
	kinds := cmp.Or(m.Fragments, rule.Unfragmented|rule.FirstFragments|rule.LaterFragments)
	if m.Reads()&(traffic.FieldSrcPort|traffic.FieldDstPort|traffic.FieldTCPFlags|traffic.FieldICMP) != 0 {
		kinds &^= rule.LaterFragments
	}
	return kinds
}

// tests builds a list of operators and values.
type tests struct {
	bytes []byte
	last  int
}

func (t *tests) add(op byte, value uint16) {
	t.last = len(t.bytes)
	if value > 0xff {
		t.bytes = binary.BigEndian.AppendUint16(append(t.bytes, op|opTwoBytes), value)
	} else {
		t.bytes = append(t.bytes, op, byte(value))
	}
}

func (t *tests) end() []byte {
	if len(t.bytes) > 0 {
		t.bytes[t.last] |= opLast
	}
	return t.bytes
}

func numberTests(s rule.Set) []byte {
	var t tests
	for _, r := range s.Without(nil) { // sorted and joined
		if r.Lo == r.Hi {
			t.add(opEqual, r.Lo)
		} else {
			t.add(opMore|opEqual, r.Lo)
			t.add(opAnd|opLess|opEqual, r.Hi)
		}
	}
	return t.end()
}

func flagTests(alternatives []rule.Flags) []byte {
	var t tests
	for _, f := range alternatives {
		var and byte
		for bit := uint8(1); bit != 0; bit <<= 1 {
			switch {
			case f.Value&bit != 0:
				t.add(and, uint16(bit))
			case f.Mask&bit != 0:
				t.add(and|opNot, uint16(bit))
			default:
				continue
			}
			and = opAnd
		}
	}
	return t.end()
}

// compare is negative if a router tries f before g (RFC 8955, 5.1). Their prefixes must overlap.
func (f flow) compare(g flow) int {
	if c := cmp.Or(g.Dst.Bits()-f.Dst.Bits(), g.src().Bits()-f.src().Bits()); c != 0 {
		return c
	}
	for i := range min(len(f.terms), len(g.terms)) {
		// The lower type wins, and then the lower bytes. With its end marked, no list begins another.
		if c := bytes.Compare(f.terms[i], g.terms[i]); c != 0 {
			return c
		}
	}
	return len(g.terms) - len(f.terms)
}
