package scenario

import (
	"time"

	"github.com/weir/weir/internal/traffic"
)

// amplifier is a UDP service whose answers to forged requests land on the victim. The answers
// have the service's first bytes and its sizes. The rest is filler.
type amplifier struct {
	port       uint16
	reflectors [2]int // least and most in one attack
	burst      [2]int // datagrams in one answer
	answer     func(s *session, reflector uint64) payload
}

// sized answers with a size that is each reflector's own.
func sized(head string, least, most int, fill filler) func(*session, uint64) payload {
	b := []byte(head)
	return func(_ *session, reflector uint64) payload {
		return payload{head: b, size: least + int(reflector%uint64(most-least+1)), fill: fill}
	}
}

var (
	dnsAmplifier = amplifier{portDNS, [2]int{100, 3000}, [2]int{1, 1}, func(s *session, reflector uint64) payload {
		q := question{id: uint16(s.Uint32()), name: "large.example.org", kind: typeANY, recursive: true}
		return q.answer(2, [...]int{3900, 3900, 3900, 2800, 2800, 1100}[reflector%6])
	}}
	ntpAmplifier       = amplifier{portNTP, [2]int{200, 2000}, [2]int{4, 60}, sized("\xd7\x00\x03\x2a\x00\x06\x00\x48", 440, 440, zeroFill)}
	ssdpAmplifier      = amplifier{1900, [2]int{1000, 10_000}, [2]int{6, 14}, sized("HTTP/1.1 200 OK\r\nST: upnp:rootdevice\r\nSERVER: ", 240, 380, textFill)}
	memcachedAmplifier = amplifier{11211, [2]int{30, 400}, [2]int{20, 100}, sized("\x00\x01\x00\x00\x00\x64\x00\x00VALUE a 0 ", 1360, 1360, textFill)}
	cldapAmplifier     = amplifier{389, [2]int{300, 3000}, [2]int{1, 1}, sized("\x30\x84\x00\x00\x05\x20\x02\x01\x01\x64", 1200, 1370, textFill)}
	snmpAmplifier      = amplifier{161, [2]int{1000, 6000}, [2]int{1, 1}, func(s *session, reflector uint64) payload {
		if reflector>>32%5 < 3 { // most agents refuse in a few bytes
			return snmpRefusal(s, reflector)
		}
		return snmpBulk(s, reflector)
	}}
	snmpRefusal = sized("\x30\x18\x02\x01\x01\x04\x06public\xa2", 26, 33, zeroFill)
	snmpBulk    = sized("\x30\x82\x05\x00\x02\x01\x01\x04\x06public\xa2", 400, 1370, textFill)
)

// unknownReflection abuses a service that no list names.
func unknownReflection(a *assault) behaviour {
	size := a.between(400, 1200)
	answer := sized(string(a.appendBytes(nil, 6)), size, size+oneOf(a.dice, 0, 150), oneOf(a.dice, randomFill, textFill))
	return amplifier{uint16(a.between(20_000, 27_000)), [2]int{200, 4000}, [2]int{1, a.between(1, 6)}, answer}.reflect(a)
}

// forgedPort chooses the source port of the forged requests: one, a few, or any.
func forgedPort(a *assault) func(*session) uint16 {
	key, ports := a.Uint64(), oneOf(a.dice, 1, 3, 60_000, 60_000)
	return func(s *session) uint16 { return uint16(1024 + hash(key, uint64(s.IntN(ports)))%64512) }
}

func (m amplifier) reflect(a *assault) behaviour {
	count := a.between(m.reflectors[0], m.reflectors[1])
	reflectors, victimPort := a.population("reflectors "+a.word(4), count, deviceStacks), forgedPort(a)
	closed := oneOf(a.dice, 0, 0.01, 0.03) // the attacker's list is never quite up to date
	return behaviour{plan: func(s *session) {
		reflector, target := reflectors(s), a.targets(s)
		c := s.converse(traffic.UDP, reflector, target, victimPort(s))
		c.ends[client].port = m.port
		if s.chance(closed) {
			request := s.answerTo(new(c.next(client, payload{})), target)
			request.at, request.body = s.now, payload{size: 40, fill: zeroFill}
			e := s.complaint(portUnreachable, &request, reflector)
			e.at, e.attack, e.reply = s.now, true, false
			s.emit(&e)
			return
		}
		body := m.answer(s, hash(reflector.addr.Lo, 0))
		p := c.say(client, body)
		c.stream(client, body, train{count: s.between(m.burst[0], m.burst[1]) - 1, period: s.during(backToBack, 300*time.Microsecond)})
		if s.answers(target, a.spread) && s.mayComplain(count) {
			s.complain(portUnreachable, &p, target)
		}
	}}
}

// synAckReflection is servers answering forged SYNs: with SYN-ACKs, or with RSTs if they refuse.
func synAckReflection(a *assault) behaviour {
	reflectors, victimPort := a.population("TCP reflectors", a.between(2000, 10_000), serverStacks), forgedPort(a)
	bare, refusing := a.chance(0.6), oneOf(a.dice, 0.08, 0.13)
	return behaviour{plan: func(s *session) {
		target := a.targets(s)
		c := s.connection(target, reflectors(s), oneOf[uint16](s.dice, portHTTP, portHTTP, portHTTPS))
		c.ends[client].port, c.last = victimPort(s), server
		flags := synAck
		if s.chance(refusing) {
			flags = oneOf(s.dice, traffic.RST, rstAck)
		}
		p := c.segment(server, flags, payload{})
		p.attack, p.reply = true, false
		if bare && flags == synAck {
			p.options = mssOnly
		}
		s.emit(&p)
		if flags == synAck && s.answers(target, a.spread) {
			s.reset(&p, target)
		}
	}}
}
