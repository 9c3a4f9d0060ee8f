package defend

import (
	"slices"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/traffic"
)

// cautiousPPS is the limit that stands in for a drop that weir may not decide on.
const cautiousPPS = 1000

// cautious returns a proposal as weir may apply it by itself, and why if that is weaker.
func cautious(p incident.Rule, inc *incident.Incident) (r rule.Rule, reason string) {
	r = p.Value
	switch outbound := inc.Direction == incident.Outbound; {
	case outbound && len(r.Sources) == 0 && inc.Source.IsValid():
		r.Sources = append(r.Sources, inc.Source)
	case !outbound && len(r.Sources) > 0 && !p.SourcesProven:
		reason = "a limit and not a drop, since its sources could be forged"
	}
	if reason == "" && p.Collateral == nil && !p.SourcesProven && !unmistakable(&r.Match) {
		reason = "a limit and not a drop, since there is no peacetime traffic to check it against"
	}
	if reason == "" || r.Action != rule.Drop {
		return r, ""
	}
	r.Action, r.LimitPPS = rule.RateLimit, cautiousPPS
	return r, reason
}

// unmistakable reports whether no network needs the packets that match.
func unmistakable(m *rule.Match) bool {
	header := uint16(20)
	if m.Dst.Addr().Is6() {
		header = 40
	}
	switch {
	case m.SrcPorts.Is(0), m.DstPorts.Is(0):
		return true
	case m.Protocols.Is(traffic.TCP):
		bare := len(m.Length) > 0 && !slices.ContainsFunc(m.Length, func(r rule.Range) bool { return r.Hi > header+20 })
		return len(m.TCPFlags) > 0 && !slices.ContainsFunc(m.TCPFlags, func(f rule.Flags) bool { return mayBeOrdinary(f, bare) })
	case m.Protocols.Is(traffic.UDP):
		return len(m.SrcPorts) > 0 && !slices.ContainsFunc(m.SrcPorts, func(r rule.Range) bool { return r.Lo != r.Hi || !amplifies(r.Lo, m.Length, header) })
	default:
		return false
	}
}

// mayBeOrdinary reports whether the flags admit a segment that TCP sends. Its SYNs have options.
func mayBeOrdinary(f rule.Flags, bare bool) bool {
	const ack = traffic.ACK
	ordinary := []uint8{ack, ack | traffic.PSH, ack | traffic.FIN, ack | traffic.FIN | traffic.PSH, traffic.RST, traffic.RST | ack, traffic.SYN | ack}
	return slices.ContainsFunc(ordinary, f.Allows) || f.Allows(traffic.SYN) && !bare
}

// amplifies reports whether datagrams of these lengths from a port can only be amplified replies.
// Hosts do ask for names and the time, and managers poll by SNMP.
func amplifies(port uint16, lengths rule.Set, header uint16) bool {
	longerThan := func(n uint16) bool {
		return len(lengths) > 0 && !slices.ContainsFunc(lengths, func(r rule.Range) bool { return r.Lo <= header+8+n })
	}
	switch name, _ := flow.ReflectorName(port); name {
	case "dns", "snmp":
		return longerThan(1232) // the most that a resolver asks for by default
	case "ntp":
		return longerThan(120)
	default:
		return flow.IsAmplifier(port)
	}
}
