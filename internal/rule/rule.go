// Package rule defines a filter rule as a plain value, and writes it for tcpdump, nftables and
// BGP FlowSpec. All forms of a valid rule mean the same packets as Match.Matches.
package rule

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/netip"
	"slices"

	"github.com/weir/weir/internal/traffic"
)

// Action is what happens to the packets that a rule matches.
type Action string

// The actions. The last two take a whole prefix, and no other term.
const (
	Drop      Action = "drop"
	RateLimit Action = "rate-limit"
	// SYNProxy passes on only the connections whose handshake the client finishes. Its terms are a
	// destination and TCP ports.
	SYNProxy  Action = "syn-proxy"
	Blackhole Action = "blackhole"
	Divert    Action = "divert" // to a scrubber
)

func (a Action) String() string { return string(a) }

// Rule is a filter on the traffic to one prefix.
type Rule struct {
	Match  `json:"match"`
	Action Action `json:"action"`
	// RateLimit has one of these: the packets, or the bits of IP packets, that it lets pass in a second.
	LimitPPS uint64 `json:"limit_pps,omitempty"`
	LimitBPS uint64 `json:"limit_bps,omitempty"`
}

// ID names the rule by what it matches and does.
func (r Rule) ID() string {
	filter := r
	filter.Action = Drop
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %d %d %s", r.Action, r.LimitPPS, r.LimitBPS, filter.Nftables()))
	return hex.EncodeToString(sum[:6])
}

// Filters reports whether the rule drops some or all of the packets that it matches, one by one.
func (r Rule) Filters() bool { return r.Action == Drop || r.Action == RateLimit }

// Match is the terms that a packet must all meet. A term with its zero value is absent, except
// Dst. Terms on the transport header need Protocols to name the one protocol that they belong
// to, and never match a later fragment.
type Match struct {
	Dst       netip.Prefix   `json:"dst"`
	Sources   []netip.Prefix `json:"sources,omitempty"`
	Protocols Set            `json:"protocols,omitempty"` // for IPv6, after the extension headers
	SrcPorts  Set            `json:"src_ports,omitempty"`
	DstPorts  Set            `json:"dst_ports,omitempty"`
	TCPFlags  []Flags        `json:"tcp_flags,omitempty"` // any one of them
	ICMPTypes Set            `json:"icmp_types,omitempty"`
	ICMPCodes Set            `json:"icmp_codes,omitempty"`
	Length    Set            `json:"length,omitempty"` // IP header included, for IPv6 too
	Fragments Fragments      `json:"fragments,omitempty"`

	// FlowSpec cannot express the rest.
	Except  []netip.Prefix `json:"except,omitempty"`  // sources that never match
	Ingress string         `json:"ingress,omitempty"` // the interface that the packet came in by; only a kernel can tell
	TTL     Set            `json:"ttl,omitempty"`
	Window  Set            `json:"window,omitempty"`  // TCP only, not scaled
	Payload []byte         `json:"payload,omitempty"` // UDP only: its first bytes, up to MaxPayload
}

// MaxPayload is the longest payload prefix: as much as a sample keeps.
const MaxPayload = len(traffic.Sample{}.Head)

// Flags matches the TCP packets whose flags under Mask equal Value.
type Flags struct {
	Mask  uint8 `json:"mask"`
	Value uint8 `json:"value"`
}

// Allows reports whether a packet with these flags passes.
func (f Flags) Allows(flags uint8) bool { return flags&f.Mask == f.Value }

func allowsFlags(alternatives []Flags, flags uint8) bool {
	return len(alternatives) == 0 || slices.ContainsFunc(alternatives, func(f Flags) bool { return f.Allows(flags) })
}

// Fragments is a set of the kinds of traffic.Fragment.
type Fragments uint8

// The kinds, to be joined with |. Unfragmented|LaterFragments is not valid.
const (
	Unfragmented   Fragments = 1 << traffic.Whole
	FirstFragments Fragments = 1 << traffic.FirstFragment
	LaterFragments Fragments = 1 << traffic.LaterFragment

	anyFragment = Unfragmented | FirstFragments | LaterFragments
)

// Allows reports whether a packet of this kind passes.
func (f Fragments) Allows(kind traffic.Fragment) bool { return f == 0 || f&(1<<kind) != 0 }

// Matches reports whether the sample meets every term but Ingress.
func (m *Match) Matches(s *traffic.Sample) bool {
	return m.MatchesBesidesDst(&s.Record, s.Head[:min(int(s.Captured), MaxPayload)]) && m.Dst.Contains(s.Dst.Netip())
}

// MatchesBesidesDst is for a caller that has a quicker way to test the destination.
func (m *Match) MatchesBesidesDst(r *traffic.Record, payload []byte) bool {
	return m.Protocols.Allows(uint16(r.Proto)) &&
		m.Length.Allows(r.IPLen) &&
		m.TTL.Allows(uint16(r.TTL)) &&
		m.Fragments.Allows(r.Fragment) &&
		(!m.readsTransport() || m.matchesTransport(r, payload)) &&
		(len(m.Sources) == 0 || holds(m.Sources, r.Src.Netip())) &&
		(len(m.Except) == 0 || !holds(m.Except, r.Src.Netip()))
}

// Reads returns the header fields that the terms look at, besides the destination, the protocol
// and the kind of fragment.
func (m *Match) Reads() (fields traffic.Fields) {
	for field, terms := range map[traffic.Fields]int{
		traffic.FieldSrc: len(m.Sources) + len(m.Except), traffic.FieldLength: len(m.Length), traffic.FieldTTL: len(m.TTL),
		traffic.FieldSrcPort: len(m.SrcPorts), traffic.FieldDstPort: len(m.DstPorts),
		traffic.FieldTCPFlags: len(m.TCPFlags), traffic.FieldWindow: len(m.Window),
		traffic.FieldICMP: len(m.ICMPTypes) + len(m.ICMPCodes), traffic.FieldHead: len(m.Payload),
	} {
		if terms > 0 {
			fields |= field
		}
	}
	return fields
}

func (m *Match) matchesTransport(r *traffic.Record, payload []byte) bool {
	return r.Has(traffic.MarkTransport) &&
		m.SrcPorts.Allows(r.SrcPort) &&
		m.DstPorts.Allows(r.DstPort) &&
		m.ICMPTypes.Allows(uint16(r.ICMPType)) &&
		m.ICMPCodes.Allows(uint16(r.ICMPCode)) &&
		m.Window.Allows(r.Window) &&
		allowsFlags(m.TCPFlags, r.TCPFlags) &&
		(len(m.Payload) == 0 || bytes.HasPrefix(payload, m.Payload))
}

func holds(prefixes []netip.Prefix, a netip.Addr) bool {
	return slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Contains(a) })
}

func (m *Match) readsTransport() bool {
	return len(m.SrcPorts)+len(m.DstPorts)+len(m.TCPFlags)+len(m.ICMPTypes)+len(m.ICMPCodes)+len(m.Window)+len(m.Payload) > 0
}

// fragmentKinds returns the kinds that can match, given the other terms.
func (m *Match) fragmentKinds() Fragments {
	kinds := m.Fragments
	if kinds == 0 {
		kinds = anyFragment
	}
	if m.readsTransport() {
		kinds &^= LaterFragments
	}
	return kinds
}

// narrowsFragments reports whether the fragment term excludes more than the other terms do.
func (m *Match) narrowsFragments() bool {
	without := *m
	without.Fragments = 0
	return m.fragmentKinds() != without.fragmentKinds()
}

func (m *Match) isIPv6() bool { return m.Dst.Addr().Is6() }

const (
	ipv6HeaderLen = 40
	udpHeaderLen  = 8
)

// ipv6PayloadLength is the length term as the IPv6 header counts it, without itself.
func (m *Match) ipv6PayloadLength() Set {
	var out Set
	for _, r := range m.Length {
		out = append(out, Range{max(r.Lo, ipv6HeaderLen) - ipv6HeaderLen, r.Hi - ipv6HeaderLen})
	}
	return out
}

func (m *Match) sources() []netip.Prefix { return Disjoint(m.Sources) }

// Disjoint returns prefixes in order, without those that another one holds, which nftables would refuse.
func Disjoint(prefixes []netip.Prefix) []netip.Prefix {
	sorted := make([]netip.Prefix, len(prefixes))
	for i, p := range prefixes {
		sorted[i] = p.Masked()
	}
	slices.SortFunc(sorted, func(a, b netip.Prefix) int {
		if c := a.Addr().Compare(b.Addr()); c != 0 {
			return c
		}
		return a.Bits() - b.Bits()
	})
	out := sorted[:0]
	for _, p := range sorted {
		if len(out) == 0 || !out[len(out)-1].Overlaps(p) {
			out = append(out, p)
		}
	}
	return out
}
