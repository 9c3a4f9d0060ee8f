package rule

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/weir/weir/internal/traffic"
)

// Tcpdump returns a capture filter for the matching packets among frames with this framing.
// A capture is of one interface, so Ingress is no part of it.
func (m Match) Tcpdump(f traffic.Framing) string {
	// Each of these keywords shifts the offsets of all that follows it.
	terms := slices.Repeat([]string{"vlan"}, int(f.VLANs))
	if f.PPPoE {
		terms = append(terms, "pppoes")
	}
	terms = append(terms, slices.Repeat([]string{"mpls"}, int(f.MPLSLabels))...)

	terms = append(terms, "dst "+pcapPrefix(m.Dst), anyOf(each(m.sources(), func(p netip.Prefix) string {
		return "src " + pcapPrefix(p)
	})...))
	for _, p := range Disjoint(m.Except) {
		terms = append(terms, "not src "+pcapPrefix(p))
	}
	if m.isIPv6() {
		return allOf(append(terms,
			m.pcapIPv6Chain(offset{fixed: 6}, offset{fixed: ipv6HeaderLen}, min(int(f.Extensions), maxOptionHeaders)),
			pcapField("ip6[4:2]", m.ipv6PayloadLength()),
			pcapField("ip6[7]", m.TTL))...)
	}
	return allOf(append(terms, m.pcapIPv4(), pcapField("ip[2:2]", m.Length), pcapField("ip[8]", m.TTL))...)
}

var pcapProtocols = map[uint8]string{traffic.ICMP: "icmp", traffic.TCP: "tcp", traffic.UDP: "udp"}

var pcapIPv4Fragments = map[Fragments]string{
	Unfragmented:                    "ip[6:2] & 0x3fff = 0",
	FirstFragments:                  "ip[6:2] & 0x3fff = 0x2000",
	LaterFragments:                  "ip[6:2] & 0x1fff != 0",
	FirstFragments | LaterFragments: "ip[6:2] & 0x3fff != 0",
	Unfragmented | FirstFragments:   "ip[6:2] & 0x1fff = 0",
}

// pcapIPv4 can use libpcap's own words, which refuse later fragments by themselves.
func (m *Match) pcapIPv4() string {
	protocol := pcapField("ip[9]", m.Protocols)
	if len(m.Protocols) == 0 {
		protocol = "ip" // "dst host" alone would match ARP too
	}
	for number, name := range pcapProtocols {
		if m.Protocols.Is(number) {
			protocol = name
		}
	}
	var fragments string
	if m.narrowsFragments() {
		fragments = pcapIPv4Fragments[m.fragmentKinds()]
	}
	return allOf(protocol, fragments,
		anyOf(m.SrcPorts.write("src port %d", "src portrange %d-%d")...),
		anyOf(m.DstPorts.write("dst port %d", "dst portrange %d-%d")...),
		m.pcapTransport(protocol, offset{}))
}

// maxOptionHeaders bounds the filter, which has no loop and doubles with each header.
const maxOptionHeaders = 3

// IPv6 extension headers.
const fragmentHeader = 44

var (
	optionHeaders    = Values(0, 43, 60) // hop-by-hop, routing and destination options
	extensionHeaders = append(Values(fragmentHeader), optionHeaders...)
)

var pcapIPv6Fragments = map[Fragments]string{
	Unfragmented:                    "%s & 0xfff9 = 0",
	FirstFragments:                  "%s & 0xfff9 = 1",
	LaterFragments:                  "%s & 0xfff8 != 0",
	FirstFragments | LaterFragments: "%s & 0xfff9 != 0",
	Unfragmented | FirstFragments:   "%s & 0xfff8 = 0",
}

// pcapIPv6Chain matches the header at start, whose type stands at next. It is the transport
// header, or a fragment header just before that, or one of up to options headers to step over.
// All is spelled in offsets, as libpcap's port and tcp[] see no further than the fixed header.
func (m *Match) pcapIPv6Chain(next, start offset, options int) string {
	kinds := m.fragmentKinds()
	if len(m.Protocols) == 0 && kinds == anyFragment {
		return ""
	}
	transport := func(at offset) string {
		return allOf(
			pcapField(at.load("ip6", 0, 2), m.SrcPorts),
			pcapField(at.load("ip6", 2, 2), m.DstPorts),
			m.pcapTransport("ip6", at))
	}
	kind := next.load("ip6", 0, 1)
	var layouts []string
	if kinds&Unfragmented != 0 {
		var isLast string
		if slices.ContainsFunc(extensionHeaders, func(r Range) bool { return m.Protocols.Allows(r.Lo) }) {
			isLast = "not " + pcapField(kind, extensionHeaders)
		}
		layouts = append(layouts, bracket(isLast, pcapField(kind, m.Protocols), transport(start)))
	}
	var fragments string
	if kinds != anyFragment {
		fragments = fmt.Sprintf(pcapIPv6Fragments[kinds], start.load("ip6", 2, 2))
	}
	layouts = append(layouts, bracket(pcapField(kind, Values(fragmentHeader)),
		pcapField(start.load("ip6", 0, 1), m.Protocols), fragments, transport(offset{start.fixed + 8, start.varying})))
	if options > 0 {
		after := offset{start.fixed + 8, start.varying + "+8*" + start.load("ip6", 1, 1)}
		layouts = append(layouts, bracket(pcapField(kind, optionHeaders), m.pcapIPv6Chain(start, after, options-1)))
	}
	return anyOf(layouts...)
}

// pcapTransport writes the transport terms other than ports, for a header at start in layer.
func (m *Match) pcapTransport(layer string, start offset) string {
	terms := []string{
		anyOf(each(m.TCPFlags, func(f Flags) string {
			return fmt.Sprintf("%s & 0x%02x = 0x%02x", start.load(layer, 13, 1), f.Mask, f.Value)
		})...),
		pcapField(start.load(layer, 0, 1), m.ICMPTypes),
		pcapField(start.load(layer, 1, 1), m.ICMPCodes),
		pcapField(start.load(layer, 14, 2), m.Window),
	}
	if len(m.Payload) > 0 {
		// Ethernet's padding must not pass for payload.
		terms = append(terms, fmt.Sprintf("%s >= %d", start.load(layer, 4, 2), udpHeaderLen+len(m.Payload)))
	}
	at := 0
	for _, size := range []int{4, 4, 2, 1} {
		if at+size <= len(m.Payload) {
			terms = append(terms, fmt.Sprintf("%s = %#x", start.load(layer, udpHeaderLen+at, size), m.Payload[at:at+size]))
			at += size
		}
	}
	return allOf(terms...)
}

// offset is a place in a packet: a number, plus lengths that the filter reads from the packet.
type offset struct {
	fixed   int
	varying string
}

func (o offset) load(layer string, plus, size int) string {
	if size == 1 {
		return fmt.Sprintf("%s[%d%s]", layer, o.fixed+plus, o.varying)
	}
	return fmt.Sprintf("%s[%d%s:%d]", layer, o.fixed+plus, o.varying, size)
}

func pcapField(field string, s Set) string {
	return anyOf(s.write(field+" = %d", "("+field+" >= %d and "+field+" <= %d)")...)
}

func pcapPrefix(p netip.Prefix) string {
	if p.IsSingleIP() {
		return "host " + shortPrefix(p)
	}
	return "net " + shortPrefix(p)
}

// allOf joins the terms that are not empty.
func allOf(terms ...string) string {
	return strings.Join(slices.DeleteFunc(terms, func(t string) bool { return t == "" }), " and ")
}

// bracket is allOf for use in anyOf: libpcap gives "and" no precedence over "or".
func bracket(terms ...string) string { return "(" + allOf(terms...) + ")" }

func anyOf(terms ...string) string {
	if len(terms) == 0 {
		return ""
	}
	return group("(", " or ", ")", terms)
}
