package scenario

import (
	"time"

	"github.com/weir/weir/internal/traffic"
)

// icmpMessage is a type and a code, for IPv4 and for IPv6, and the header's second word.
type icmpMessage struct {
	v4, v6 [2]uint8
	word   uint32
}

var (
	echoRequest         = icmpMessage{v4: [2]uint8{8, 0}, v6: [2]uint8{128, 0}}
	echoReply           = icmpMessage{v4: [2]uint8{0, 0}, v6: [2]uint8{129, 0}}
	portUnreachable     = icmpMessage{v4: [2]uint8{3, 3}, v6: [2]uint8{1, 4}}
	hostUnreachable     = icmpMessage{v4: [2]uint8{3, 1}, v6: [2]uint8{1, 3}}
	protocolUnreachable = icmpMessage{v4: [2]uint8{3, 2}, v6: [2]uint8{4, 1}}
	timeExceeded        = icmpMessage{v4: [2]uint8{11, 0}, v6: [2]uint8{3, 0}}
	tooBig              = icmpMessage{v4: [2]uint8{3, 4}, v6: [2]uint8{2, 0}, word: 1400}
)

func (m icmpMessage) apply(p *packet) {
	kind := m.v6
	if p.src.Is4() {
		kind = m.v4
	}
	p.icmpType, p.icmpCode, p.seq, p.srcPort, p.dstPort = kind[0], kind[1], m.word, 0, 0
}

// complaint returns the ICMP error that a host or router sends about p.
func (s *session) complaint(m icmpMessage, p *packet, by host) packet {
	longest := 576 - 28 // RFC 1812
	switch {
	case s.ipv6:
		longest = 1280 - 48
	case by.os == embedded:
		longest = 28
	}
	quote := s.run.wire.appendIP(make([]byte, 0, p.body.size+128), p)
	e := s.answerTo(p, by)
	e.proto, e.body = s.icmp(), literal(quote[:min(len(quote), longest)])
	m.apply(&e)
	return e
}

func (s *session) complain(m icmpMessage, p *packet, by host) {
	e := s.complaint(m, p, by)
	s.emit(&e)
}

func pings(clients, servers picker) behaviour {
	return behaviour{plan: func(s *session) {
		c := s.converse(s.icmp(), clients(s), servers(s), 0)
		body := payload{size: c.ends[client].os.echoSize, fill: textFill}
		each := train{count: s.between(1, 6), period: time.Second, seqStep: 1}
		word := s.Uint32()<<16 | 1
		for from, m := range [2]icmpMessage{echoRequest, echoReply} {
			p := c.next(side(from), body)
			m.apply(&p)
			p.seq = word
			s.repeat(&p, each)
		}
	}}
}

// pathErrors are what routers and peers send back about the own hosts' packets.
func pathErrors(w *world, hosts picker) behaviour {
	peers, routers := w.strangers(serverStacks), w.regulars("routers", 200, deviceStacks)
	return behaviour{plan: func(s *session) {
		m := oneOf(s.dice, tooBig, tooBig, timeExceeded, hostUnreachable, portUnreachable)
		c := s.converse(traffic.UDP, hosts(s), peers(s), uint16(s.between(33434, 33534)))
		by, body := routers(s), payload{size: 32, fill: textFill}
		switch m {
		case tooBig:
			c.ends[server].port, body = portHTTPS, payload{size: 1420}
		case portUnreachable:
			by = c.ends[server].host
		}
		p := c.say(client, body)
		s.complain(m, &p, by)
	}}
}

// neighbourDiscovery is the router checking that an IPv6 host is still there.
func neighbourDiscovery(w *world, hosts picker) behaviour {
	const solicitation, advertisement, solicitedOverride = 135, 136, 0x6 << 28
	router := w.ownHost(1)
	return behaviour{plan: func(s *session) {
		h := hosts(s)
		target := func(option byte, mac []byte) payload {
			return literal(append(append(appendAddr(nil, h.addr), option, 1), mac...))
		}
		ask := packet{
			at: s.now, src: router.addr, dst: h.addr, proto: traffic.ICMPv6, ttl: 255,
			icmpType: solicitation, body: target(1, outsideMAC), inbound: true,
		}
		s.emit(&ask)
		tell := s.answerTo(&ask, h)
		tell.ttl, tell.icmpType, tell.seq, tell.body = 255, advertisement, solicitedOverride, target(2, insideMAC)
		s.emit(&tell)
	}}
}
