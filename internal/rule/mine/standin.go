package mine

import (
	"math"

	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/traffic"
)

// standIn is packets that ordinary use must produce, whether or not the samples show any. It is
// a set of values for each field rather than some examples, so that no search finds a gap.
type standIn struct {
	terms
	toService bool                   // goes to a TCP port that the target may be serving
	anySource bool                   // its few real senders are unknown, and an attacker may forge them
	begins    func(head []byte) bool // whether the payload may; nil if that is a random id
}

var (
	// clientPorts is where clients and NATs pick a port at random.
	clientPorts = rule.Between(1024, math.MaxUint16)
	// commonServices stands for the services of a target that we know nothing of.
	commonServices = append(rule.Between(1, 1023), rule.Values(3389, 8080, 8443)...)

	// ordinaryTTLs started at 64 or 128.
	ordinaryTTLs = rule.Set{{Lo: 24, Hi: 64}, {Lo: 88, Hi: 128}}
	// synWindows is what Linux, Windows and Apple systems offer at first.
	synWindows = rule.Values(5840, 8192, 14600, 26883, 29200, 32120, 42340, 62727, 64240, 64440, 64800, 64860, 65320, 65340, 65495, 65535)
	// ackWindows is mostly small, as the field is scaled once a connection is open.
	ackWindows = append(rule.Between(1, 8212), synWindows...)
)

// Port counts that tell a term that picks some ports from one that sweeps them up.
const (
	fewPorts       = 16
	fewClientPorts = 64 // 0.1% of them
)

func standInsFor(k kind, ipv6 bool) []standIn {
	header := uint16(20)
	if ipv6 {
		header = 40
	}
	sized := func(lo, hi uint16) rule.Set { return rule.Between(header+lo, header+hi) }
	switch {
	case k == tcp:
		return tcpStandIns(sized)
	case k == udp:
		return udpStandIns(sized)
	case k == icmp && ipv6:
		// Packet Too Big, then multicast listeners and neighbour discovery.
		return []standIn{{terms: terms{icmpType: append(rule.Values(2, 143), rule.Between(130, 137)...)}, anySource: true}}
	case k == icmp:
		// Fragmentation Needed.
		return []standIn{{terms: terms{icmpType: rule.Values(3), icmpCode: rule.Values(4)}, anySource: true}}
	default:
		return nil
	}
}

func tcpStandIns(sized func(lo, hi uint16) rule.Set) []standIn {
	const syn, ack, psh, fin, rst = traffic.SYN, traffic.ACK, traffic.PSH, traffic.FIN, traffic.RST
	const longest = 9000
	withOptions := sized(28, 44) // every system in use offers more than a segment size
	fromClient := func(flags, lengths, windows rule.Set) standIn {
		return standIn{toService: true, terms: terms{
			srcPort: clientPorts, tcpFlags: flags, length: lengths, ttl: ordinaryTTLs, window: windows,
		}}
	}
	fromServer := func(ports, flags, lengths rule.Set) standIn {
		return standIn{terms: terms{srcPort: ports, dstPort: clientPorts, tcpFlags: flags, length: lengths}}
	}
	acks, data := rule.Values(ack, fin|ack), rule.Values(psh|ack, fin|psh|ack)
	return []standIn{
		fromClient(rule.Values(syn), withOptions, synWindows),
		fromClient(acks, sized(20, longest), ackWindows),
		fromClient(data, sized(21, longest), ackWindows),
		fromClient(rule.Values(rst, rst|ack), sized(20, 32), append(rule.Values(0), ackWindows...)),
		fromServer(commonServices, rule.Values(syn|ack), withOptions),
		fromServer(rule.Values(80, 443), acks, sized(20, longest)),
		fromServer(rule.Values(80, 443), data, sized(21, longest)),
	}
}

func udpStandIns(sized func(lo, hi uint16) rule.Set) []standIn {
	dns, ntp, quic := rule.Values(53), rule.Values(123), rule.Values(443)
	datagram := func(from, to, lengths rule.Set) terms {
		return terms{srcPort: from, dstPort: to, length: lengths, fragment: rule.Values(uint8(traffic.Whole))}
	}
	isNTPAnswer := func(head []byte) bool { return head[0]&7 == 4 }
	isQUIC := func(head []byte) bool { return head[0]&0xc0 == 0xc0 } // short headers go on with a random id
	return []standIn{
		{terms: datagram(clientPorts, dns, sized(25, 136))},
		{terms: datagram(clientPorts, quic, sized(29, 1480)), begins: isQUIC},
		{terms: datagram(quic, clientPorts, sized(29, 1480)), begins: isQUIC},
		{terms: datagram(dns, clientPorts, sized(25, 520)), anySource: true},
		{terms: datagram(ntp, clientPorts, sized(56, 56)), anySource: true, begins: isNTPAnswer},
		{terms: datagram(ntp, ntp, sized(56, 56)), anySource: true, begins: isNTPAnswer},
	}
}

// ordinary returns the values that the stand-in has in a field, or nil if it may have any.
func (f *family) ordinary(s *standIn, column field) rule.Set {
	if column == dstPort && s.toService {
		return f.services
	}
	return s.terms[column]
}

// spares reports whether one term keeps a rule off the stand-in.
func (f *family) spares(s *standIn, column field, values rule.Set) bool {
	ordinary := f.ordinary(s, column)
	switch {
	case column == source:
		return !s.anySource
	case column == payload:
		return s.begins == nil || !s.begins(f.payload)
	case ordinary == nil:
		return false
	case column == dstPort && s.toService && values.Size() <= fewPorts:
		return values.Is(0) // any other port that is singled out for attack may be a service
	case column.isPort() && isClientPorts(ordinary):
		return common(values, ordinary).Size() <= fewClientPorts
	default:
		return len(common(values, ordinary)) == 0
	}
}

func isClientPorts(s rule.Set) bool { return len(s) == 1 && s[0] == clientPorts[0] }
