package judge

import (
	"net/netip"
	"slices"

	"github.com/weir/weir/internal/detect"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/traffic"
)

const (
	// An attack is on a prefix, not on hosts in it, if no address gets more than maxHostShare and
	// it reaches minCarpetHosts, or four times as many beyond one subnet.
	maxHostShare   = 0.3
	minCarpetHosts = 8
	// Separate attacks of one vector on this many hosts of a subnet are one attack on it.
	minNeighbours = 4
	// coverShare lets a few stray packets fall outside the prefix that is named.
	coverShare = 0.97
)

// A subnet is the unit in which carpet bombing is reported, and a block the widest that is.
func subnetBits(a netip.Addr) int { return pick(a, 24, 64) }
func blockBits(a netip.Addr) int  { return pick(a, 16, 32) }

func pick(a netip.Addr, four, six int) int {
	if a.Is4() {
		return four
	}
	return six
}

// targetOf returns what a case is an attack on. It fails for a prefix whose traffic is really
// for a few hosts, which have cases of their own.
func (j *Judge) targetOf(c *detect.Case) (netip.Prefix, bool) {
	if c.Suspect.Prefix.IsSingleIP() {
		return c.Suspect.Prefix, true
	}
	probes := c.Probes()
	if c.Member != nil {
		probes = probes.Where(c.Member)
	}
	spread := probes.Spread(detect.Dst)
	if spread.TopShare > maxHostShare || spread.Distinct < minCarpetHosts {
		return netip.Prefix{}, false
	}
	addrs := make([]traffic.Addr, len(probes))
	for i, p := range probes {
		addrs[i] = p.Dst
	}
	target := j.subnetOf(cover(addrs, coverShare))
	return target, target.Bits() >= subnetBits(target.Addr()) || spread.Distinct >= 4*minCarpetHosts
}

// subnetOf widens a prefix to a whole subnet, but not beyond the own network that holds it.
func (j *Judge) subnetOf(p netip.Prefix) netip.Prefix {
	subnet, _ := p.Addr().Prefix(min(p.Bits(), subnetBits(p.Addr())))
	var own netip.Prefix
	for _, n := range j.Networks {
		if rule.Covers(n, p) && (!own.IsValid() || n.Bits() < own.Bits()) {
			own = n
		}
	}
	if own.IsValid() && own.Bits() > subnet.Bits() {
		return own
	}
	return subnet
}

// cover returns the narrowest prefix that holds the share of the addresses, which it sorts.
func cover(addrs []traffic.Addr, share float64) netip.Prefix {
	slices.SortFunc(addrs, traffic.Addr.Compare)
	needed := min(int(share*float64(len(addrs)))+1, len(addrs))
	var best netip.Prefix
	for i := 0; i+needed <= len(addrs); i++ {
		if p := span(host(addrs[i]), host(addrs[i+needed-1])); p.Bits() > best.Bits() {
			best = p
		}
	}
	return best
}

func host(a traffic.Addr) netip.Prefix {
	addr := a.Netip()
	return netip.PrefixFrom(addr, addr.BitLen())
}

// span returns the narrowest prefix that holds both, which is not valid if their families differ.
func span(a, b netip.Prefix) netip.Prefix {
	if a.Addr().Is4() != b.Addr().Is4() {
		return netip.Prefix{}
	}
	for !rule.Covers(a, b) {
		a, _ = a.Addr().Prefix(a.Bits() - 1)
	}
	return a
}

// mergeNeighbours joins d with the open attacks that are part of the same carpet bombing.
func (j *Judge) mergeNeighbours(d *dossier) {
	if d.severity != incident.Attack {
		return
	}
	subnet := j.subnetOf(d.target)
	var group, hosts []*dossier
	for _, o := range j.open {
		both := span(d.target, o.target)
		if o == d || o.severity != incident.Attack || o.remote != d.remote || !both.IsValid() {
			continue
		}
		alike := o.found()&d.found() != 0
		carpets := !d.target.IsSingleIP() && !o.target.IsSingleIP()
		switch {
		case o.target == d.target, carpets && d.target.Overlaps(o.target),
			alike && (d.target.Overlaps(o.target) || carpets && both.Bits() >= blockBits(both.Addr())):
			group = append(group, o)
		case alike && d.target.IsSingleIP() && rule.Covers(subnet, o.target):
			hosts = append(hosts, o)
		}
	}
	if len(hosts)+1 >= minNeighbours {
		group = append(group, hosts...)
	}
	if len(group) == 0 {
		return
	}

	for _, o := range group {
		if d.target = span(d.target, o.target); !d.target.IsSingleIP() {
			d.target = j.subnetOf(d.target)
		}
		d.samples.limit = max(d.samples.limit, o.samples.limit)
		d.absorb(o)
	}
	j.open = slices.DeleteFunc(j.open, func(o *dossier) bool { return slices.Contains(group, o) })
}
