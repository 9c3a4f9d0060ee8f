package rule

import (
	"fmt"
	"strings"

	"github.com/weir/weir/internal/traffic"
)

// These names are built into nft, so they need no /etc/protocols.
var nftProtocols = map[uint8]string{traffic.ICMP: "icmp", traffic.TCP: "tcp", traffic.UDP: "udp", traffic.ICMPv6: "icmpv6"}

// Nftables returns a rule that Filters as one statement for a chain of an inet table. The chain must run before
// connection tracking joins fragments, which it does at priority -400.
func (r Rule) Nftables() string {
	var terms []string
	add := func(field string, values []string) {
		if len(values) > 0 {
			terms = append(terms, field+" "+group("{ ", ", ", " }", values))
		}
	}
	numbers := func(field string, s Set) { add(field, s.write("%d", "%d-%d")) }

	ip, ttl, icmp, length, fragments := "ip", "ttl", "icmp", r.Length, nftIPv4Fragments
	if r.isIPv6() {
		ip, ttl, icmp, length, fragments = "ip6", "hoplimit", "icmpv6", r.ipv6PayloadLength(), nftIPv6Fragments
	}
	transport := "udp"
	if r.Protocols.Is(traffic.TCP) {
		transport = "tcp"
	}

	if r.Ingress != "" {
		terms = append(terms, `iifname "`+r.Ingress+`"`)
	}
	add(ip+" daddr", []string{shortPrefix(r.Dst)})
	add(ip+" saddr", each(r.sources(), shortPrefix))
	add(ip+" saddr !=", each(Disjoint(r.Except), shortPrefix))
	// After a protocol that it does not know, a raw load makes nft 1.0.6 abort when it lists the rule.
	if term := fragments[r.fragmentKinds()]; term != "" {
		terms = append(terms, term)
	}
	add("meta l4proto", r.Protocols.named(nftProtocols))
	numbers(transport+" sport", r.SrcPorts)
	numbers(transport+" dport", r.DstPorts)
	if len(r.TCPFlags) > 0 {
		terms = append(terms, nftFlags(r.TCPFlags))
	}
	numbers(icmp+" type", r.ICMPTypes)
	numbers(icmp+" code", r.ICMPCodes)
	numbers(ip+" length", length)
	numbers(ip+" "+ttl, r.TTL)
	numbers("tcp window", r.Window)
	if len(r.Payload) > 0 {
		terms = append(terms, fmt.Sprintf("@th,%d,%d %#x", 8*udpHeaderLen, 8*len(r.Payload), r.Payload))
	}
	if r.Action == RateLimit && r.LimitBPS > 0 {
		terms = append(terms, fmt.Sprintf("limit rate over %d bytes/second", r.LimitBPS/8))
	} else if r.Action == RateLimit {
		terms = append(terms, fmt.Sprintf("limit rate over %d/second", r.LimitPPS))
	}
	return strings.Join(append(terms, "drop"), " ")
}

// Many kernels read ports and flags from a later fragment's data unless told not to, so
// rules on the transport header always carry a fragment term.
var nftIPv4Fragments = map[Fragments]string{
	Unfragmented:                    "ip frag-off & 0x3fff == 0",
	FirstFragments:                  "ip frag-off & 0x3fff == 0x2000",
	LaterFragments:                  "ip frag-off & 0x1fff != 0",
	FirstFragments | LaterFragments: "ip frag-off & 0x3fff != 0",
	Unfragmented | FirstFragments:   "ip frag-off & 0x1fff == 0",
}

// One rule cannot say "no fragment header, or offset 0". But the kernel (since 5.16) refuses a
// later fragment any transport load that misses its fast path, as one of three bytes does.
var nftIPv6Fragments = map[Fragments]string{
	Unfragmented:                    "exthdr frag missing",
	FirstFragments:                  "frag frag-off 0",
	LaterFragments:                  "frag frag-off != 0",
	FirstFragments | LaterFragments: "exthdr frag exists",
	Unfragmented | FirstFragments:   "@th,0,24 >= 0",
}

// nftFlags writes the alternatives under one mask, since a rule has no "or" between terms.
func nftFlags(alternatives []Flags) string {
	var mask uint8
	for _, f := range alternatives {
		mask |= f.Mask
	}
	var values []string
	for v := range 256 {
		if flags := uint8(v); flags&^mask == 0 && allowsFlags(alternatives, flags) {
			values = append(values, nftFlagBits(flags))
		}
	}
	return fmt.Sprintf("tcp flags & (%s) == %s", nftFlagBits(mask), group("{ ", ", ", " }", values))
}

func nftFlagBits(flags uint8) string {
	if flags == 0 {
		return "0x0"
	}
	return strings.Join(flagNames(flags), "|")
}
