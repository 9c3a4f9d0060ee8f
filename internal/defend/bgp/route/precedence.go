package route

import (
	"net/netip"
	"slices"

	"github.com/weir/weir/internal/rule"
)

// A router obeys only the first FlowSpec route that matches, in an order that follows from the
// matches alone. So what must win has to be announced in a form that comes first.

// overlaps reports whether a packet might match both.
func (f flow) overlaps(g flow) bool {
	return f.Dst.Overlaps(g.Dst) && f.src().Overlaps(g.src()) && meet(f.Protocols, g.Protocols) &&
		meet(f.SrcPorts, g.SrcPorts) && meet(f.DstPorts, g.DstPorts) && meet(f.Length, g.Length) &&
		meet(f.ICMPTypes, g.ICMPTypes) && fragmentKinds(f.Match)&fragmentKinds(g.Match) != 0
}

func meet(a, b rule.Set) bool { return len(a) == 0 || len(b) == 0 || a.Without(b).Size() < a.Size() }

// within reports whether all of f is in a spared flow, which has no other terms than these.
func (f flow) within(spared flow) bool {
	holds := func(outer, inner rule.Set) bool {
		return len(outer) == 0 || len(inner) > 0 && len(inner.Without(outer)) == 0
	}
	return rule.Covers(spared.Dst, f.Dst) && rule.Covers(spared.src(), f.src()) &&
		holds(spared.Protocols, f.Protocols) && holds(spared.SrcPorts, f.SrcPorts) && holds(spared.DstPorts, f.DstPorts)
}

// ahead returns parts of f that hold all it shares with other, and that come before other or take
// its place. It returns nil if there are none.
func (f flow) ahead(other flow) []flow {
	src, dst := narrower(f.src(), other.src()), narrower(f.Dst, other.Dst)
	choices := [][]flow{{f.between(f.src(), dst)}, {f.between(src, dst)}}
	if !dst.IsSingleIP() {
		low, high := halves(dst)
		choices = append(choices, []flow{f.between(f.src(), low), f.between(f.src(), high)})
	}
	if !src.IsSingleIP() {
		low, high := halves(src)
		choices = append(choices, []flow{f.between(low, dst), f.between(high, dst)})
	}
	i := slices.IndexFunc(choices, func(parts []flow) bool {
		return parts[0].compare(other) <= 0 && len(parts[0].encode()) <= maxFlowBytes
	})
	if i < 0 {
		return nil
	}
	return choices[i]
}

func narrower(a, b netip.Prefix) netip.Prefix {
	if a.Bits() > b.Bits() {
		return a
	}
	return b
}

func halves(p netip.Prefix) (low, high netip.Prefix) {
	raw := p.Addr().AsSlice()
	raw[p.Bits()/8] |= 0x80 >> (p.Bits() % 8)
	upper, _ := netip.AddrFromSlice(raw)
	return netip.PrefixFrom(p.Addr(), p.Bits()+1), netip.PrefixFrom(upper, p.Bits()+1)
}
