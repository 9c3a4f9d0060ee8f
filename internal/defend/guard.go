package defend

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/gaissmai/bart"

	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/traffic"
)

// guard holds the rules that no rule may break, whoever asks for it.
type guard struct {
	limits                     Limits
	own, local, hosts, sources bart.Lite
	// lifelines are the addresses whose loss would cut weir or its operator off.
	lifelines bart.Lite
	spared    []rule.Match
}

var everywhere = []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")}

func newGuard(s *Settings, sessions []rule.Match) *guard {
	g := &guard{limits: s.Limits, spared: slices.Clone(sessions)}
	fill := func(set *bart.Lite, prefixes ...netip.Prefix) {
		for _, p := range prefixes {
			set.Insert(p)
		}
	}
	fill(&g.own, s.Networks...)
	fill(&g.local, s.Local...)
	fill(&g.hosts, s.Hosts...)
	fill(&g.sources, slices.Concat(s.Sources, s.Management)...)
	fill(&g.lifelines, slices.Concat(s.Local, s.Management)...)
	for _, m := range sessions {
		fill(&g.lifelines, m.Sources...)
	}

	for _, host := range rule.Disjoint(s.Hosts) {
		g.spared = append(g.spared, rule.Match{Dst: host})
	}
	for _, all := range everywhere {
		sources := slices.DeleteFunc(rule.Disjoint(slices.Concat(s.Sources, s.Management)), func(p netip.Prefix) bool { return !all.Overlaps(p) })
		for some := range slices.Chunk(sources, rule.MaxSources) {
			g.spared = append(g.spared, rule.Match{Dst: all, Sources: some})
		}
	}
	if len(s.Management) == 0 && len(s.ManagementPorts) > 0 {
		for _, local := range s.Local {
			g.spared = append(g.spared, rule.Match{Dst: local, Protocols: rule.Values(traffic.TCP), DstPorts: rule.Values(s.ManagementPorts...)})
		}
	}
	return g
}

// partsIn returns the widest parts of p whose every address is in the set.
func partsIn(set *bart.Lite, p netip.Prefix) []netip.Prefix {
	if set.LookupPrefix(p) {
		return []netip.Prefix{p}
	}
	if p.IsSingleIP() || !set.OverlapsPrefix(p) {
		return nil
	}
	bytes := p.Addr().AsSlice()
	bytes[p.Bits()/8] |= 0x80 >> (p.Bits() % 8)
	middle, _ := netip.AddrFromSlice(bytes)
	halves := []netip.Prefix{netip.PrefixFrom(p.Addr(), p.Bits()+1), netip.PrefixFrom(middle, p.Bits()+1)}
	parts := append(partsIn(set, halves[0]), partsIn(set, halves[1])...)
	if slices.Equal(parts, halves) {
		return []netip.Prefix{p}
	}
	return parts
}

func covered(set *bart.Lite, p netip.Prefix) bool {
	return slices.Equal(partsIn(set, p), []netip.Prefix{p})
}

func allCovered(set *bart.Lite, prefixes []netip.Prefix) bool {
	return len(prefixes) > 0 && !slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return !covered(set, p.Masked()) })
}

// check returns why a rule may not be applied, or nil.
func (g *guard) check(r rule.Rule) error {
	if err := r.Validate(); err != nil {
		return err
	}
	dst, ownEnds := r.Dst.Masked(), []netip.Prefix{r.Dst.Masked()}
	switch {
	case dst.Bits() == 0:
		return errors.New("a rule is never for the default route")
	case g.own.Size() == 0:
		return errors.New("weir does not know the own networks: set networks")
	case covered(&g.own, dst):
	case r.Filters() && allCovered(&g.own, r.Sources):
		ownEnds = r.Sources
	default:
		return fmt.Errorf("%s is not within the own networks, and the rule's sources are not either", dst)
	}
	for _, p := range ownEnds {
		widest := g.limits.WidestIPv4
		if p.Addr().Is6() {
			widest = g.limits.WidestIPv6
		}
		if p.Bits() < widest {
			return fmt.Errorf("%s is wider than the /%d that defence.limits allows", p, widest)
		}
		// Spared matches keep the listed hosts out of a wider rule's way, but only as destinations of a filter.
		if covered(&g.hosts, p.Masked()) || (p != dst || r.Action == rule.Blackhole) && g.hosts.OverlapsPrefix(p) {
			return fmt.Errorf("%s has a host on the allowlist", p)
		}
	}
	switch {
	case allCovered(&g.sources, r.Sources):
		return errors.New("its sources are on the allowlist, or are for management")
	case r.Action == rule.Blackhole && g.lifelines.OverlapsPrefix(dst):
		return fmt.Errorf("a blackhole of %s would cut off this machine, its management or a BGP session", dst)
	}
	return nil
}

// sparedFrom returns the spared matches that any of the orders could touch.
func (g *guard) sparedFrom(orders []Order) []rule.Match {
	var targets bart.Lite
	for _, o := range orders {
		if o.Filters() || o.Action == rule.SYNProxy {
			targets.Insert(o.Dst)
		}
	}
	return slices.DeleteFunc(slices.Clone(g.spared), func(m rule.Match) bool { return !targets.OverlapsPrefix(m.Dst) })
}
