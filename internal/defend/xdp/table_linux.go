package xdp

import (
	"encoding/binary"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"unsafe"

	"github.com/gaissmai/bart"

	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/traffic"
)

const (
	maxRanges = len(bpfSet{}.Ranges)
	fanout    = len(bpfNode{}.Entries)
	maxCells  = 8192 // CELLS in bpf/table.h
)

// cell holds a header, a rule or a node: see bpf/table.h.
type cell [unsafe.Sizeof(bpfNode{}) / 8]uint64

func as[T bpfHeader | bpfRule | bpfNode](c *cell) *T { return (*T)(unsafe.Pointer(c)) }

// table is the cells of one plan.
type table []cell

// filter is an order or a spare on its way into a table.
type filter struct {
	*rule.Match
	compiled bpfRule
	spare    bool
}

// compile gives the terms in the program's form, but for the addresses and the ingress.
func compile(r rule.Rule) (bpfRule, error) {
	out := bpfRule{Fragments: uint8(r.Fragments), PayloadLen: uint8(len(r.Payload))}
	if r.Fragments == 0 {
		out.Fragments = math.MaxUint8
	}
	if r.Reads()&^(traffic.FieldSrc|traffic.FieldLength|traffic.FieldTTL) != 0 {
		out.NeedsTransport = 1
	}
	var payload [rule.MaxPayload]byte
	copy(payload[:], r.Payload)
	out.Payload, out.PayloadMask = binary.BigEndian.Uint64(payload[:]), ^(math.MaxUint64 >> (8 * len(r.Payload)))

	out.Protocols = bitmap(func(v uint8) bool { return r.Protocols.Allows(uint16(v)) })
	out.Ttls = bitmap(func(v uint8) bool { return r.TTL.Allows(uint16(v)) })
	out.Flags = bitmap(func(v uint8) bool {
		return len(r.TCPFlags) == 0 || slices.ContainsFunc(r.TCPFlags, func(f rule.Flags) bool { return f.Allows(v) })
	})
	for _, term := range []struct {
		name string
		from rule.Set
		to   *bpfSet
	}{
		{"source ports or ICMP types", slices.Concat(r.SrcPorts, r.ICMPTypes), &out.SrcPorts},
		{"destination ports or ICMP codes", slices.Concat(r.DstPorts, r.ICMPCodes), &out.DstPorts},
		{"lengths", r.Length, &out.Lengths},
		{"TCP windows", r.Window, &out.Windows},
	} {
		ranges := term.from.Without(nil) // sorted and joined
		if len(ranges) == 0 {
			ranges = rule.Between(0, math.MaxUint16)
		}
		if len(ranges) > maxRanges {
			return out, fmt.Errorf("XDP holds at most %d ranges of %s, not %d", maxRanges, term.name, len(ranges))
		}
		term.to.Count = uint32(len(ranges))
		for i, span := range ranges {
			term.to.Ranges[i].Lo, term.to.Ranges[i].Hi = span.Lo, span.Hi
		}
	}

	const second = 1e9 << 24 // in the unit of a price
	if r.LimitPPS > 0 {
		out.Price = second / r.LimitPPS
	} else if r.LimitBPS > 0 {
		out.Price, out.PerByte = 8*second/r.LimitBPS, 1
	}
	return out, nil
}

func bitmap(allows func(uint8) bool) (bits [32]uint8) {
	for v := range 256 {
		if allows(uint8(v)) {
			bits[v/8] |= 1 << (v % 8)
		}
	}
	return bits
}

// treeCells is at least the size of a tree of so many prefixes.
func treeCells(prefixes int) int {
	if entries := 2*prefixes + 3; entries > fanout {
		return entries/(fanout-1) + 3
	}
	return min(prefixes, 1)
}

func cellsOf(m *rule.Match) int { return 1 + treeCells(len(m.Sources)+len(m.Except)) }

// newTable lays out filters, of which the orders come first.
func newTable(header bpfHeader, filters []filter) table {
	size := 1 + len(filters)
	t := make(table, size, 2*size)
	own := map[netip.Prefix][]int{}
	for i, f := range filters {
		f.compiled.Sources = t.addSources(f.Match)
		*as[bpfRule](&t[1+i]) = f.compiled
		own[f.Dst.Masked()] = append(own[f.Dst.Masked()], i)
	}

	// A prefix's lists go on with those of the prefix that holds it, so the wider ones are linked first.
	prefixes := make([]netip.Prefix, 0, len(own))
	for p := range own {
		prefixes = append(prefixes, p)
	}
	slices.SortFunc(prefixes, func(a, b netip.Prefix) int { return a.Bits() - b.Bits() })
	var lists bart.Table[bpfEntry]
	for _, p := range prefixes {
		heads, _ := lists.LookupPrefix(p)
		for _, i := range slices.Backward(own[p]) {
			r, head := as[bpfRule](&t[1+i]), &heads.Drops
			if filters[i].spare {
				head = &heads.Spares
			} else if r.Price > 0 {
				head = &heads.Limits
			}
			r.Next, *head = *head, uint32(1+i)
		}
		lists.Insert(p, heads)
	}
	for i, ipv6 := range []bool{false, true} {
		header.Roots[i] = t.addTree(ipv6, prefixes, func(a netip.Addr) bpfEntry {
			heads, _ := lists.Lookup(a)
			return heads
		})
	}
	*as[bpfHeader](&t[0]) = header
	return t
}

func (t *table) addSources(m *rule.Match) uint32 {
	if len(m.Sources)+len(m.Except) == 0 {
		return 0
	}
	var sources, except bart.Lite
	for _, p := range m.Sources {
		sources.Insert(p)
	}
	for _, p := range m.Except {
		except.Insert(p)
	}
	// To the matcher, an IPv4-mapped source is in no IPv6 prefix.
	mapped := netip.PrefixFrom(netip.AddrFrom16(netip.IPv4Unspecified().As16()), 96)
	return t.addTree(m.Dst.Addr().Is6(), slices.Concat(m.Sources, m.Except, []netip.Prefix{mapped}), func(a netip.Addr) (e bpfEntry) {
		if a = a.Unmap(); (len(m.Sources) == 0 || sources.Contains(a)) && !except.Contains(a) {
			e.Drops = 1
		}
		return e
	})
}

// addTree returns the root of a tree for one IP version. Its value changes only where a prefix begins or ends.
func (t *table) addTree(ipv6 bool, prefixes []netip.Prefix, value func(netip.Addr) bpfEntry) uint32 {
	edges := []netip.Addr{netip.IPv4Unspecified()}
	if ipv6 {
		edges[0] = netip.IPv6Unspecified()
	}
	for _, p := range prefixes {
		if p.Addr().Is6() == ipv6 {
			edges = append(edges, p.Masked().Addr(), last(p).Next())
		}
	}
	edges = slices.DeleteFunc(edges, func(a netip.Addr) bool { return !a.IsValid() })
	slices.SortFunc(edges, netip.Addr.Compare)

	var level []bpfEntry
	var before bpfEntry
	for i, edge := range edges {
		if e := value(edge); i == 0 || e != before {
			before = e
			from := traffic.AddrFrom(edge)
			e.From.Hi, e.From.Lo = from.Hi, from.Lo
			level = append(level, e)
		}
	}
	for {
		var above []bpfEntry
		for entries := range slices.Chunk(level, fanout) {
			above = append(above, bpfEntry{From: entries[0].From, Below: uint32(len(*t))})
			*t = append(*t, cell{})
			node := as[bpfNode](&(*t)[len(*t)-1])
			for i := range node.Entries {
				node.Entries[i] = entries[min(i, len(entries)-1)]
			}
		}
		if level = above; len(level) == 1 {
			return level[0].Below
		}
	}
}

func last(p netip.Prefix) netip.Addr {
	bytes := p.Addr().AsSlice()
	for bit := p.Bits(); bit < 8*len(bytes); bit++ {
		bytes[bit/8] |= 0x80 >> (bit % 8)
	}
	a, _ := netip.AddrFromSlice(bytes)
	return a
}
