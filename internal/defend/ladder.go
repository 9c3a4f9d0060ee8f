package defend

import (
	"net/netip"
	"slices"

	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/traffic"
)

// leastShare of the attack makes a proposal worth applying.
const leastShare = 0.005

// maxParts is how many rules one proposal may be split into.
const maxParts = 32

// enforcersOf lists who can take each rung. A local rung uses the first of them, and one upstream all.
var enforcersOf = map[Rung][]string{
	DropRung: {XDP, Nftables, Simulated}, RateLimitRung: {XDP, Nftables, Simulated}, SYNProxyRung: {Nftables, Simulated},
	FlowSpecRung: {BGP, ExaBGP}, DivertRung: {BGP, ExaBGP}, BlackholeRung: {BGP, ExaBGP, Simulated}, BanRung: {BanScript},
}

func (r Rung) local() bool { return r == DropRung || r == SYNProxyRung || r == RateLimitRung }

// lastResort is true of the rungs that act on all of a target's traffic.
func (r Rung) lastResort() bool { return r == DivertRung || r == BlackholeRung || r == BanRung }

var strictestFirst = []Mode{Observe, Approve, Automatic}

// stanceOn returns the stance of the narrowest group that holds a prefix, with the strictest mode of any group inside it.
func (s *Settings) stanceOn(own netip.Prefix) Stance {
	stance, bits, inner := s.Stance, -1, Automatic
	stricter := func(a, b Mode) Mode {
		return strictestFirst[max(min(slices.Index(strictestFirst, a), slices.Index(strictestFirst, b)), 0)]
	}
	for _, g := range s.Groups {
		for _, network := range g.Networks {
			if holds := rule.Covers(network, own); holds && network.Bits() > bits {
				stance, bits = g, network.Bits()
			} else if !holds && network.Overlaps(own) {
				inner = stricter(inner, g.Mode)
			}
		}
	}
	stance.Mode = stricter(stance.Mode, inner)
	return stance
}

// ladderFor goes by the largest vector that has a ladder of its own.
func (s *Stance) ladderFor(inc *incident.Incident) []Rung {
	for _, v := range inc.Vectors {
		if ladder, ok := s.Vectors[v]; ok {
			return ladder
		}
	}
	return s.Ladder
}

// step is a rule that a rung would apply, and where.
type step struct {
	rung   Rung
	post   *post
	rule   rule.Rule
	reason string
	share  float64
}

// filterSteps returns what a rung would do with a proposal, if anything.
func (d *Defender) filterSteps(rung Rung, p incident.Rule, c *attack) (steps []step) {
	inc := &c.Incident
	r, reason := cautious(p, inc)
	switch {
	case r.Action == rule.RateLimit && rung == RateLimitRung && opensConnections(&r.Match) &&
		c.any(func(m *measure) bool { return m.Rule.Action == rule.SYNProxy && m.State == incident.InForce }):
		return nil // a limit would only keep new clients from the proxy
	case p.AttackShare < leastShare && (rung != SYNProxyRung || len(r.Except) == 0): // a proxy needs no exceptions
		return nil
	case rung == SYNProxyRung && inc.Direction == incident.Inbound && opensConnections(&r.Match) && !p.SourcesProven:
		r, reason = rule.Rule{Action: rule.SYNProxy, Match: rule.Match{Dst: r.Dst, Protocols: r.Protocols, DstPorts: r.DstPorts}}, ""
		if len(r.DstPorts) == 0 {
			r.DstPorts = rule.Values(inc.Ports...)
		}
		if len(r.DstPorts) == 0 {
			return nil
		}
	case rung == DropRung && r.Action == rule.Drop, rung == RateLimitRung && r.Action == rule.RateLimit, rung == FlowSpecRung:
	default:
		return nil
	}
	// A carpet's prefix may reach beyond the own networks, and its rules may not.
	parts := partsIn(&d.guard.own, r.Dst)
	if len(parts) == 0 || len(parts) > maxParts {
		parts = []netip.Prefix{r.Dst}
	}
	for _, r.Dst = range parts {
		steps = append(steps, d.steps(step{rung: rung, rule: r, reason: reason, share: p.AttackShare / float64(len(parts))})...)
	}
	return steps
}

func isSYN(f rule.Flags) bool { return f.Allows(traffic.SYN) && !f.Allows(traffic.ACK) }

// opensConnections reports whether the match is on SYNs.
func opensConnections(m *rule.Match) bool {
	return len(m.TCPFlags) > 0 && !slices.ContainsFunc(m.TCPFlags, func(f rule.Flags) bool { return !isSYN(f) })
}

// apart gives SYNs a proposal of their own, which the proxy can take. Forged sources that exist
// answer the victim with RSTs, and so make a flood of both.
func apart(proposals []incident.Rule) (split []incident.Rule) {
	for _, p := range proposals {
		if p.Value.Action != rule.RateLimit || opensConnections(&p.Value.Match) || !slices.ContainsFunc(p.Value.TCPFlags, isSYN) {
			split = append(split, p)
			continue
		}
		for _, syns := range []bool{true, false} {
			part := p
			part.AttackShare /= 2
			part.Value.TCPFlags = slices.DeleteFunc(slices.Clone(p.Value.TCPFlags), func(f rule.Flags) bool { return isSYN(f) != syns })
			split = append(split, part)
		}
	}
	return split
}

// lastSteps returns what a last resort would do, if the attack is harmful enough for it.
func (d *Defender) lastSteps(rung Rung, c *attack) []step {
	inc, harm := &c.Incident, c.stance.Harm
	harmful := harm.PPS > 0 && c.pps > harm.PPS || harm.BPS > 0 && c.bps > harm.BPS
	r := rule.Rule{Action: rule.Blackhole, Match: rule.Match{Dst: inc.Target}}
	switch {
	case !harmful || inc.Kind != incident.Flood || inc.Direction != incident.Inbound:
		return nil
	case rung == DivertRung:
		routable := 24
		if inc.Target.Addr().Is6() {
			routable = 48
		}
		r.Action, r.Dst = rule.Divert, netip.PrefixFrom(inc.Target.Addr(), min(inc.Target.Bits(), routable)).Masked()
	case !inc.Target.IsSingleIP():
		return nil
	}
	return d.steps(step{rung: rung, rule: r, share: 1})
}

// steps gives a step its enforcers. A local one goes to the first that accepts it, or else to the
// first that there is, to be refused with the reason.
func (d *Defender) steps(s step) (steps []step) {
	for _, name := range enforcersOf[s.rung] {
		if s.post = d.post(name); s.post == nil || !slices.Contains(s.post.Actions, s.rule.Action) {
			continue
		}
		if s.rung.local() && s.post.Check(s.rule) == nil {
			return []step{s}
		}
		if !s.rung.local() || len(steps) == 0 {
			steps = append(steps, s)
		}
	}
	return steps
}
