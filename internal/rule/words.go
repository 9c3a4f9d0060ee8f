package rule

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/internal/traffic"
)

// String says in plain words what the rule does.
func (r Rule) String() string {
	if r.LimitBPS > 0 {
		return fmt.Sprintf("limit to %s: %v", humanize.SIWithDigits(float64(r.LimitBPS), 2, "bit/s"), r.Match)
	}
	if r.Action == RateLimit {
		return fmt.Sprintf("limit to %d packets/s: %v", r.LimitPPS, r.Match)
	}
	return fmt.Sprintf("%v %v", r.Action, r.Match)
}

var protocolWords = map[uint8]string{
	traffic.ICMP: "ICMP", traffic.IPIP: "IP-in-IP", traffic.TCP: "TCP", traffic.UDP: "UDP",
	traffic.GRE: "GRE", traffic.ICMPv6: "ICMPv6",
}

var fragmentWords = map[Fragments]string{
	Unfragmented:                    "not fragmented",
	FirstFragments:                  "first fragments",
	LaterFragments:                  "later fragments",
	FirstFragments | LaterFragments: "fragments",
	Unfragmented | FirstFragments:   "no later fragments",
}

// String says in plain words which packets match.
func (m Match) String() string {
	var b strings.Builder
	add := func(present bool, format string, value any) {
		if present {
			fmt.Fprintf(&b, format, value)
		}
	}
	protocols := strings.Join(m.Protocols.named(protocolWords), " or ")
	add(protocols == "", "%s", "all traffic")
	add(protocols != "" && protocols[0] <= '9', "%s", "protocol ")
	b.WriteString(protocols)
	flags := each(m.TCPFlags, Flags.String)
	slices.Sort(flags)
	flags = slices.Compact(flags)
	add(len(flags) > 0, " %s", strings.Join(flags, " or "))
	add(len(m.ICMPTypes) > 0, " type %v", m.ICMPTypes)
	add(len(m.ICMPCodes) > 0, " code %v", m.ICMPCodes)

	sources := m.sources()
	add(len(sources)+len(m.SrcPorts) > 0, " %s", "from")
	const listed = 3
	add(len(sources) > listed, " %d sources", len(sources))
	add(len(sources) > 0 && len(sources) <= listed, " %s", strings.Join(each(sources, shortPrefix), " or "))
	add(len(m.SrcPorts) > 0, " port %v", m.SrcPorts)
	add(true, " to %s", shortPrefix(m.Dst))
	add(len(m.DstPorts) > 0, " port %v", m.DstPorts)

	add(m.narrowsFragments(), ", %s", fragmentWords[m.fragmentKinds()])
	add(len(m.Length) > 0, ", %v bytes", m.Length)
	add(len(m.TTL) > 0, ", TTL %v", m.TTL)
	add(len(m.Window) > 0, ", window %v", m.Window)
	add(len(m.Payload) > 0, ", payload beginning %#x", m.Payload)
	add(m.Ingress != "", ", coming in by %s", m.Ingress)
	except := Disjoint(m.Except)
	add(len(except) > listed, ", except from %d sources", len(except))
	add(len(except) > 0 && len(except) <= listed, ", except from %s", strings.Join(each(except, shortPrefix), " or "))
	return b.String()
}

// String names the flags that must be set, or else those that must be clear.
func (f Flags) String() string {
	if f.Value == 0 {
		return "without " + strings.ToUpper(strings.Join(flagNames(f.Mask), "/"))
	}
	return strings.ToUpper(strings.Join(flagNames(f.Value), "-"))
}

// flagNames lists the flags that are set, as nftables names them.
func flagNames(flags uint8) []string {
	var names []string
	for bit, name := range [...]string{"fin", "syn", "rst", "psh", "ack", "urg", "ecn", "cwr"} {
		if flags&(1<<bit) != 0 {
			names = append(names, name)
		}
	}
	return names
}

func shortPrefix(p netip.Prefix) string {
	if p.IsSingleIP() {
		return p.Addr().String()
	}
	return p.Masked().String()
}
