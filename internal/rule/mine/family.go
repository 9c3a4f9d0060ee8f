package mine

import (
	"bytes"
	"net/netip"

	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/traffic"
)

// kind sorts packets by the fields that they have. No rule spans two kinds.
type kind uint8

const (
	tcp kind = iota
	udp
	icmp
	laterFragments // of those three
	otherProtocols
	numKinds
)

func kindOf(s *traffic.Sample) kind {
	switch {
	case s.Proto != traffic.TCP && s.Proto != traffic.UDP && !s.IsICMP():
		return otherProtocols
	case s.Fragment == traffic.LaterFragment:
		return laterFragments
	case s.Proto == traffic.TCP:
		return tcp
	case s.Proto == traffic.UDP:
		return udp
	default:
		return icmp
	}
}

var fieldsOf = [numKinds][]field{
	tcp:            {srcPort, dstPort, tcpFlags, length, source, ttl, window},
	udp:            {srcPort, dstPort, fragment, length, source, ttl, payload},
	icmp:           {icmpType, icmpCode, fragment, length, source, ttl},
	laterFragments: {protocol, length, source, ttl},
	otherProtocols: {protocol, length, source, ttl},
}

// family is the attack and the legitimate samples of one kind.
type family struct {
	kind   kind
	target netip.Prefix

	attack, spared *table
	left           bitset // the attack rows that no rule matches yet
	studied        bitset // the spared rows that are not held out

	standIns []standIn
	services rule.Set       // the TCP ports that the target may be serving
	sources  []netip.Prefix // what the source field stands for
	payload  []byte         // what the payload field stands for
}

// match writes the terms as a rule's.
func (f *family) match(ts *terms) rule.Match {
	m := rule.Match{
		Dst: f.target, SrcPorts: ts[srcPort], DstPorts: ts[dstPort], TCPFlags: flagPatterns(ts[tcpFlags]),
		ICMPTypes: ts[icmpType], ICMPCodes: ts[icmpCode], Length: ts[length], TTL: ts[ttl], Window: ts[window],
		Fragments: rule.Unfragmented | rule.FirstFragments,
	}
	known := [...]uint8{tcp: traffic.TCP, udp: traffic.UDP, icmp: rule.ICMPProtocol(f.target)}
	switch f.kind {
	case laterFragments:
		m.Protocols, m.Fragments = rule.Values(known[:]...), rule.LaterFragments
	case otherProtocols:
		m.Protocols, m.Fragments = rule.Between(0, 255).Without(rule.Values(known[:]...)), 0
	default:
		m.Protocols = rule.Values(known[f.kind])
	}
	if len(ts[protocol]) > 0 {
		m.Protocols = common(m.Protocols, ts[protocol])
	}
	if len(ts[fragment]) > 0 {
		m.Fragments = 1 << ts[fragment][0].Lo
	}
	if len(ts[source]) > 0 {
		m.Sources = f.sources
	}
	if len(ts[payload]) > 0 {
		m.Payload = f.payload
	}
	return m
}

// common returns the values that are in both sets.
func common(a, b rule.Set) rule.Set { return a.Without(a.Without(b)) }

func (f *family) choose(column field, isChosen func(*traffic.Sample) bool) {
	f.attack.choose(column, isChosen)
	f.spared.choose(column, isChosen)
}

// choosePayload finds a beginning that much of the remaining attack shares, if there is one.
func (f *family) choosePayload() {
	const shortest = 2
	heads := map[[shortest]byte][][]byte{}
	var commonest [][]byte
	for row := range f.left.all() {
		if head := headOf(f.attack.samples[row]); len(head) >= shortest {
			key := [shortest]byte(head)
			if heads[key] = append(heads[key], head); len(heads[key]) > len(commonest) {
				commonest = heads[key]
			}
		}
	}
	if len(commonest) < max(minSupport, f.left.count()/10) {
		return
	}
	prefix := commonest[0]
	for _, head := range commonest {
		for !bytes.HasPrefix(head, prefix) {
			prefix = prefix[:len(prefix)-1]
		}
	}
	f.payload = bytes.Clone(prefix)
	f.choose(payload, func(s *traffic.Sample) bool { return bytes.HasPrefix(headOf(s), prefix) })
}

func headOf(s *traffic.Sample) []byte { return s.Head[:min(int(s.Captured), len(s.Head))] }

// framing returns the commonest link framing of the rows, with the longest run of IPv6 option
// headers. A capture filter steps over a fragment header unasked.
func (f *family) framing(rows bitset) traffic.Framing {
	var commonest traffic.Framing
	var options uint8
	counts := map[traffic.Framing]int{}
	step, seen := 1+rows.count()/256, 0
	for row := range rows.all() {
		s := f.attack.samples[row]
		link := s.Framing
		if link.Extensions > 0 && s.Fragment != traffic.Whole {
			link.Extensions--
		}
		options, link.Extensions = max(options, link.Extensions), 0
		if seen++; seen%step != 0 {
			continue
		}
		if counts[link]++; counts[link] > counts[commonest] {
			commonest = link
		}
	}
	commonest.Extensions = options
	return commonest
}
