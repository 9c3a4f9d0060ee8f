package scenario

import (
	"time"

	"github.com/weir/weir/internal/traffic"
)

// botnet returns real hosts, which can finish a handshake.
func (a *assault) botnet(least, most int) picker {
	return a.population("bots", a.between(least, most), oneOf(a.dice, deviceStacks, userStacks))
}

// forgers returns the senders of an attack that needs no answer.
func (a *assault) forgers() picker {
	bots := a.botnet(200, 3000)
	return oneOf(a.dice, bots, spoofed(bots))
}

func httpFlood(a *assault) behaviour {
	bots, path := a.botnet(100, 2000), oneOf(a.dice, "/", "/search", "/login")
	agents := userAgents[:oneOf(a.dice, 1, len(userAgents))]
	requests, randomPaths := oneOf(a.dice, 1, 4, 12), a.chance(0.4)
	return behaviour{plan: func(s *session) {
		c := s.connection(bots(s), a.targets(s), portHTTP)
		c.open()
		for range requests {
			target, answer := path+"?q="+s.word(8), response(oneOf(s.dice, "200 OK", "503 Service Unavailable"), 600)
			if randomPaths {
				target, answer = "/"+s.word(s.between(5, 14)), response("404 Not Found", 150)
			}
			c.exchange(s.get(target, oneOf(s.dice, agents...)), answer)
		}
		c.close(client)
	}}
}

func quicFlood(a *assault) behaviour {
	senders, size := a.forgers(), oneOf(a.dice, 1200, 1200, 1250)
	decryptable := a.chance(0.6) // a server drops an Initial that it cannot open
	return behaviour{plan: func(s *session) {
		c := s.quic(senders(s), a.targets(s))
		c.datagram = size
		if decryptable && s.chance(3000/s.source.rate) { // as many handshakes as it can compute
			c.greet()
		} else {
			c.say(client, c.long(client, quicInitial, size))
		}
	}}
}

func dnsQueryFlood(a *assault) behaviour {
	q := question{name: a.hostName(0), kind: oneOf[uint16](a.dice, typeA, typeA, typeANY), recursive: a.chance(0.5), edns: a.chance(0.5)}
	return queryFlood(a, a.forgers(), func(*session) (question, bool) { return q, true })
}

// randomSubdomains come straight from bots, or through the resolvers that real users share.
func randomSubdomains(a *assault) behaviour {
	senders, relayed, letters := a.forgers(), a.chance(0.5), a.between(8, 16)
	if relayed {
		senders = a.regulars("resolvers", 3000, serverStacks)
	}
	return queryFlood(a, senders, func(s *session) (question, bool) {
		return question{name: s.word(letters) + "." + s.domain, kind: typeA, recursive: !relayed, edns: relayed}, false
	})
}

func queryFlood(a *assault, senders picker, ask func(*session) (q question, exists bool)) behaviour {
	answered := oneOf(a.dice, 1, 1, 0.4)
	return behaviour{plan: func(s *session) {
		c := s.converse(traffic.UDP, senders(s), a.targets(s), portDNS)
		c.ends[client].port = uint16(s.between(1024, 65535))
		q, exists := ask(s)
		q.id = uint16(s.Uint32())
		c.say(client, q.query())
		switch {
		case !s.chance(answered):
		case exists:
			c.say(server, q.answer(1, 0))
		default:
			c.say(server, q.noSuchName())
		}
	}}
}

func connectionFlood(a *assault) behaviour {
	bots, port := a.botnet(20, 1000), oneOf[uint16](a.dice, portHTTP, portHTTPS)
	return behaviour{plan: func(s *session) {
		c := s.connection(bots(s), a.targets(s), port)
		c.open()
	}}
}

// holding opens connections within a few seconds and has hold keep each one open with a packet
// every period. The rate is that of those packets, and so sets the number of connections.
func holding(hold func(c *connection, period time.Duration)) func(*assault) behaviour {
	return func(a *assault) behaviour {
		bots := a.botnet(1, oneOf(a.dice, 1, 5, 200))
		period, opening := a.during(5*time.Second, 12*time.Second), a.during(time.Second, 4*time.Second)
		return behaviour{pacing: lasting, plan: func(s *session) {
			begin := s.now
			for i := range max(1, int(s.source.rate*period.Seconds())) {
				s.now = begin + s.during(0, opening)
				c := s.connection(bots(s), a.targets(s), portHTTP)
				os := c.ends[client].os
				c.ends[client].port = uint16(os.lowestPort + 2*i%(os.highestPort-os.lowestPort))
				hold(&c, period)
			}
		}}
	}
}

// drip sends the beginning of a request, and then a piece of it every period.
func (c *connection) drip(beginning, piece string, period time.Duration) {
	c.open()
	c.send(client, literal([]byte(beginning)))
	c.signal(server, traffic.ACK)
	c.wait(period)
	if c.clock < c.s.source.to {
		c.burst(client, literal([]byte(piece)), c.untilEnd(period, period/50), 1)
	}
}

func slowHeaders(c *connection, period time.Duration) {
	s := c.s
	c.drip(s.requestHead("GET", "/?"+s.word(4), userAgents[0]), "X-a: "+s.word(s.between(1, 4))+"\r\n", period)
}

func slowBody(c *connection, period time.Duration) {
	s := c.s
	c.drip(s.requestHead("POST", "/login", userAgents[0])+"Content-Length: 100000\r\n\r\n", s.word(s.between(1, 8)), period)
}

// slowRead asks for a large page and then keeps its receive window shut.
func slowRead(c *connection, period time.Duration) {
	const window = 1152 // the least that Linux allows
	narrow := *c.ends[client].os
	narrow.synWindow, narrow.windowScale = window, 0
	c.ends[client].os, c.window[client] = &narrow, window
	c.open()
	c.send(client, c.s.get("/static/large.jpg", userAgents[0]))
	c.signal(server, traffic.ACK)
	beginning := response("200 OK", 2_000_000)
	beginning.size = window
	c.send(server, beginning)
	c.window[client] = 0
	c.signal(client, traffic.ACK)
	for backOff := 250 * time.Millisecond; backOff < period && c.clock+backOff < c.s.source.to; backOff *= 2 {
		c.wait(backOff)
		c.probe(server, train{count: 1})
	}
	c.wait(period)
	if c.clock < c.s.source.to {
		c.probe(server, c.untilEnd(period, 0))
	}
}
