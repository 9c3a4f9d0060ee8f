package scenario

import (
	"time"

	"github.com/weir/weir/internal/traffic"
)

// QUIC version 1 long packet types.
const (
	quicInitial   = 0xc0
	quicHandshake = 0xe0
)

// quicConnection has true headers. What encryption would hide is filler.
type quicConnection struct {
	conversation
	ids      [2][]byte // the connection id that each side chose
	datagram int
}

func (s *session) quic(from, to host) quicConnection {
	return quicConnection{
		conversation: s.converse(traffic.UDP, from, to, portHTTPS),
		ids:          [2][]byte{s.appendBytes(nil, oneOf(s.dice, 0, 0, 3, 8)), s.appendBytes(nil, 8)},
		datagram:     oneOf(s.dice, 1200, 1250, 1252, 1350),
	}
}

func (c *quicConnection) long(from side, kind byte, size int) payload {
	b := append(make([]byte, 0, 32), kind|byte(c.s.IntN(16)), 0, 0, 0, 1)
	for _, id := range [2][]byte{c.ids[from.other()], c.ids[from]} {
		b = append(append(b, byte(len(id))), id...)
	}
	if kind == quicInitial {
		b = append(b, 0) // no token
	}
	return payload{head: be.AppendUint16(b, 0x4000|uint16(size-len(b)-2)), size: size}
}

func (c *quicConnection) short(from side, size int) payload {
	return payload{head: append([]byte{0}, c.ids[from.other()]...), size: size, stamp: protectShortHeader}
}

func protectShortHeader(b []byte, _ int) { b[0] = 0x40 | b[len(b)-1]&0x1f }

// greet is the first flight each way, in which the server keeps within three times what it got.
func (c *quicConnection) greet() {
	c.say(client, c.long(client, quicInitial, c.datagram))
	c.ids[server] = c.s.appendBytes(nil, 8)
	c.say(server, c.long(server, quicInitial, c.datagram))
	c.say(server, c.long(server, quicHandshake, c.datagram))
}

func (c *quicConnection) open() {
	c.greet()
	c.say(client, c.long(client, quicInitial, c.datagram))
	c.say(client, c.long(client, quicHandshake, c.s.between(70, 170)))
	c.say(server, c.short(server, c.s.between(120, 600)))
}

// deliver sends the server's datagrams, with an acknowledgement for each ackEvery of them.
func (c *quicConnection) deliver(t train, ackEvery int) {
	c.stream(server, c.short(server, c.datagram), t)
	end := c.clock + time.Duration(t.count)*t.period
	period := time.Duration(ackEvery) * t.period
	c.wait(period)
	c.stream(client, c.short(client, c.s.between(31, 45)), train{count: t.count / ackEvery, period: period})
	c.clock, c.last = end, server
}

func quicBrowsing(clients, servers picker) behaviour {
	return behaviour{plan: func(s *session) {
		wanted := make([]resource, 0, 4)
		for range s.between(1, 4) {
			wanted = append(wanted, s.page(s.zipf(sitePages)))
		}
		if s.passedOver(mostPackets(wanted)) {
			return
		}
		c := s.quic(clients(s), servers(s))
		c.open()
		for _, r := range wanted {
			c.say(client, c.short(client, s.between(80, 500)))
			c.deliver(train{count: r.size / c.datagram, period: backToBack + c.roundTrip()/40}, 2)
			c.say(server, c.short(server, 40+r.size%(c.datagram-40)))
			c.say(client, c.short(client, s.between(31, 45)))
			c.wait(s.during(0, 400*time.Millisecond))
		}
	}}
}

func quicDownloads(clients, servers picker) behaviour {
	return behaviour{pacing: lasting, plan: func(s *session) {
		ackEvery := oneOf(s.dice, 2, 10, 20)
		s.parallel(oneOf(s.dice, 1, 1, 3), fastestDownload, func(rate float64) {
			c := s.quic(clients(s), servers(s))
			c.open()
			c.say(client, c.short(client, s.between(80, 500)))
			period := interval(rate * float64(ackEvery) / float64(ackEvery+1))
			c.deliver(c.untilEnd(period, period), ackEvery)
		})
	}}
}
