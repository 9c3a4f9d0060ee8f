package rule

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"regexp"
	"slices"

	"github.com/weir/weir/internal/traffic"
)

// The bounds of a rule. The least limit in bits passes a full packet a second.
const (
	MaxSources  = 1024
	MaxLimitPPS = 100_000_000
	MinLimitBPS = 16_000
	MaxLimitBPS = 100_000_000_000
)

// interfaceName leaves out the characters that mean something to nft.
var interfaceName = regexp.MustCompile(`^[\w.@+=-]{0,15}$`)

// Validate returns all that is wrong with the rule. The forms agree only on valid rules, so
// check any rule that comes from outside.
func (r Rule) Validate() error {
	var problems []error
	require := func(ok bool, format string, args ...any) {
		if !ok {
			problems = append(problems, fmt.Errorf(format, args...))
		}
	}
	switch r.Action {
	case Drop, RateLimit:
	case SYNProxy:
		plain := Rule{Match: Match{Dst: r.Dst, Protocols: Values(traffic.TCP), DstPorts: r.DstPorts}, Action: r.Action}
		require(len(r.DstPorts) > 0 && r.Match.String() == plain.Match.String(), "a SYN proxy takes a destination and TCP ports, and no other term")
	case Blackhole, Divert:
		require(r.Match.String() == Match{Dst: r.Dst}.String(), "a %s takes a destination, and no other term", r.Action)
	default:
		require(false, "unknown action %q", r.Action)
	}
	require((r.Action == RateLimit) == (r.LimitPPS+r.LimitBPS > 0), "a rate limit, and nothing else, needs a rate")
	require(r.LimitPPS == 0 || r.LimitBPS == 0, "a limit is in packets or in bits, not both")
	require(r.LimitPPS <= MaxLimitPPS, "a limit is at most %d packets a second", MaxLimitPPS)
	require(r.LimitBPS == 0 || r.LimitBPS >= MinLimitBPS && r.LimitBPS <= MaxLimitBPS, "a limit is from %d to %d bits a second", MinLimitBPS, uint64(MaxLimitBPS))
	require(len(r.Sources) <= MaxSources && len(r.Except) <= MaxSources, "a rule has at most %d sources, and as many exceptions", MaxSources)
	require(interfaceName.MatchString(r.Ingress), "%q is not the name of an interface", r.Ingress)
	require(isPlain(r.Dst), "destination %v is no IPv4 or IPv6 prefix", r.Dst)
	for _, p := range slices.Concat(r.Sources, r.Except) {
		require(isPlain(p) && p.Addr().Is6() == r.isIPv6(), "source %v is not of the destination's IP version", p)
	}

	for _, p := range r.Sources {
		require(!slices.ContainsFunc(r.Except, func(e netip.Prefix) bool { return Covers(e, p) }), "source %v is excepted as a whole", p)
	}

	for _, term := range []struct {
		name  string
		set   Set
		limit uint16
	}{
		{"protocol", r.Protocols, math.MaxUint8},
		{"source port", r.SrcPorts, math.MaxUint16},
		{"destination port", r.DstPorts, math.MaxUint16},
		{"ICMP type", r.ICMPTypes, math.MaxUint8},
		{"ICMP code", r.ICMPCodes, math.MaxUint8},
		{"length", r.Length, math.MaxUint16},
		{"TTL", r.TTL, math.MaxUint8},
		{"TCP window", r.Window, math.MaxUint16},
	} {
		for _, span := range term.set {
			require(span.Lo <= span.Hi && span.Hi <= term.limit, "%s %d-%d is no range within 0-%d", term.name, span.Lo, span.Hi, term.limit)
		}
	}
	for _, span := range r.Length {
		require(!r.isIPv6() || span.Hi >= ipv6HeaderLen, "length %d is less than an IPv6 header", span.Hi)
	}
	for _, f := range r.TCPFlags {
		require(f.Mask != 0 && f.Value&^f.Mask == 0, "TCP flags %#x are not within a mask (%#x)", f.Value, f.Mask)
	}
	require(len(r.Payload) <= MaxPayload, "payload prefix is longer than %d bytes", MaxPayload)
	require(r.Fragments <= anyFragment && r.Fragments != Unfragmented|LaterFragments, "fragment kinds %#x cannot be matched", r.Fragments)
	require(r.fragmentKinds() != 0, "later fragments have no transport header to match")

	tcp, udp := r.Protocols.Is(traffic.TCP), r.Protocols.Is(traffic.UDP)
	require(tcp || udp || len(r.SrcPorts)+len(r.DstPorts) == 0, "ports need the protocol TCP or UDP")
	require(tcp || len(r.TCPFlags)+len(r.Window) == 0, "TCP flags and window need the protocol TCP")
	require(udp || len(r.Payload) == 0, "a payload prefix needs the protocol UDP")
	require(r.Protocols.Is(ICMPProtocol(r.Dst)) || len(r.ICMPTypes)+len(r.ICMPCodes) == 0, "an ICMP type or code needs the ICMP of the destination's IP version")
	return errors.Join(problems...)
}

// Covers reports whether all of inner is in outer.
func Covers(outer, inner netip.Prefix) bool {
	return outer.Bits() <= inner.Bits() && outer.Overlaps(inner)
}

func isPlain(p netip.Prefix) bool { return p.IsValid() && !p.Addr().Is4In6() }

// ICMPProtocol returns the protocol number of ICMP in the IP version of dst.
func ICMPProtocol(dst netip.Prefix) uint8 {
	if dst.Addr().Is6() {
		return traffic.ICMPv6
	}
	return traffic.ICMP
}
