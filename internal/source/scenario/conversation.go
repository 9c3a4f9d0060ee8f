package scenario

import (
	"time"

	"github.com/weir/weir/internal/traffic"
)

// side is one end of a conversation.
type side uint8

const (
	client side = iota
	server
)

func (s side) other() side { return 1 - s }

// backToBack is the time between the packets of a burst.
const backToBack = 12 * time.Microsecond

type endpoint struct {
	host
	port, id uint16
	label    uint32
	busy     time.Duration // until when its acknowledgements are already planned
}

// conversation is two endpoints and the time that their exchange has reached.
type conversation struct {
	s     *session
	ends  [2]endpoint
	proto uint8
	clock time.Duration
	last  side // who sent last
}

func (s *session) converse(proto uint8, from, to host, port uint16) conversation {
	c := conversation{s: s, proto: proto, clock: s.now}
	for i, h := range [2]host{from, to} {
		r := s.Uint64()
		c.ends[i] = endpoint{host: h, port: port, id: uint16(r), label: uint32(r >> 16), busy: s.now}
		if h.os == windows {
			c.ends[i].label = 0
		}
	}
	c.ends[client].port = uint16(s.between(from.os.lowestPort, from.os.highestPort))
	return c
}

func (c *conversation) wait(d time.Duration) { c.clock += d }

func (c *conversation) roundTrip() time.Duration { return c.ends[client].delay + c.ends[server].delay }

// next moves the clock to when the side can send, and returns its packet.
func (c *conversation) next(from side, body payload) packet {
	e, peer := &c.ends[from], &c.ends[from.other()]
	c.clock += backToBack
	if from != c.last {
		c.clock += e.delay + c.s.during(0, e.delay/16)
	}
	c.clock, c.last = max(c.clock, e.busy), from
	e.id++
	return packet{
		at: c.clock, src: e.addr, dst: peer.addr, srcPort: e.port, dstPort: peer.port, body: body,
		proto: c.proto, ttl: e.ttl(), id: e.id, label: e.label, dontFragment: e.os != embedded, via: c.s.via,
		inbound: !e.own, reply: from == server, attack: c.s.source.attack && from == client,
	}
}

// say sends one datagram, in fragments if it needs them.
func (c *conversation) say(from side, body payload) packet {
	p := c.next(from, body)
	pieces := fragments(p, c.ends[from].mtu)
	if pieces == nil {
		c.s.emit(&p)
	}
	c.s.emitFragments(pieces)
	return p
}

// fragments splits a UDP datagram, or returns nil if it fits.
func fragments(p packet, pathMTU int) []packet {
	room, length := pathMTU-ipHeaderLen(p.src), udpHeaderLen+p.body.size
	if length <= room {
		return nil
	}
	if !p.src.Is4() {
		room -= fragmentHeaderLen
	}
	room &^= 7
	pieces := make([]packet, 0, length/room+1)
	for at := 0; at < length; at += room {
		p.fragmentAt, p.fragmentLen = uint16(at), uint16(min(room, length-at))
		pieces = append(pieces, p)
		p.at += backToBack
	}
	return pieces
}

// emitFragments gives all pieces one salt, and so one payload and one checksum.
func (s *session) emitFragments(pieces []packet) {
	salt := s.Uint32()
	for i := range pieces {
		pieces[i].salt = salt
		s.enqueue(&pieces[i], train{count: 1})
	}
}

// stream sends a train without moving the clock past its first packet.
func (c *conversation) stream(from side, body payload, t train) {
	p := c.next(from, body)
	c.s.repeat(&p, t)
	c.ends[from].id += uint16(t.count)
}

// untilEnd is a train that lasts as long as the session's source.
func (c *conversation) untilEnd(period, jitter time.Duration) train {
	return train{count: int(max(0, c.s.source.to-c.clock)/period) + 1, period: period, jitter: jitter}
}

func (w *world) icmp() uint8 {
	if w.ipv6 {
		return traffic.ICMPv6
	}
	return traffic.ICMP
}
