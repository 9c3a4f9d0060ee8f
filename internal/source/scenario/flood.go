package scenario

import (
	"time"

	"github.com/weir/weir/internal/traffic"
)

// assault is who attacks whom, and the dice that choose the attacker's tool.
type assault struct {
	*world
	dice
	targets    picker
	insiders   picker // the senders, when they are own hosts
	spread     bool   // there are many targets
	fixedTuple bool
}

// tool is how a packet flood fills in what its vector leaves open.
type tool struct {
	senders, targets picker
	fixedTuple       bool
	spread           bool
	crude            bool   // its own constant header fields, where others copy a real stack's
	srcPort, dstPort uint16 // zero for a new one in each packet
	ttl              uint8
	window           uint16
	body             payload
	sizeSpread       int
	ack              uint32
}

// newTool aims at one of the ports and sends one of the payload sizes.
func newTool(a *assault, ports []uint16, sizes []int) *tool {
	t := &tool{
		targets: a.targets, fixedTuple: a.fixedTuple, spread: a.spread, crude: a.chance(0.5),
		dstPort: oneOf(a.dice, ports...), ttl: oneOf[uint8](a.dice, 255, 255, 128, 64),
		window: oneOf[uint16](a.dice, 0, 512, 1024, 8192, 65535), ack: a.Uint32(),
		body: payload{size: oneOf(a.dice, sizes...), fill: oneOf(a.dice, randomFill, randomFill, zeroFill, textFill)},
	}
	if !t.crude && a.chance(0.5) {
		t.sizeSpread = t.body.size / 2
	}
	stacks := userStacks
	if t.crude {
		stacks = deviceStacks
	}
	switch {
	case a.insiders != nil:
		t.senders = a.insiders
	case a.fixedTuple:
		t.senders = a.population("bots", 1, stacks)
	case a.chance(0.3):
		t.senders = a.population("bots", a.between(200, 5000), stacks)
	case t.crude:
		t.senders = spoofed(a.population("bots", oneOf(a.dice, 1, 4), stacks))
	default:
		t.senders = spoofed(a.strangers(stacks))
	}
	if a.fixedTuple || t.crude && a.chance(0.2) {
		t.srcPort = uint16(a.between(1024, 65535))
	}
	if a.fixedTuple && t.dstPort == 0 {
		t.dstPort = uint16(a.between(1024, 65535))
	}
	return t
}

// spoofed keeps the senders' distance and gives each packet a new source address.
func spoofed(senders picker) picker {
	return func(s *session) host {
		h := senders(s)
		h.addr = s.outsideAddr(s.Uint64(), s.Uint64())
		return h
	}
}

func (t *tool) payload(s *session) payload {
	body := t.body
	body.size -= s.IntN(t.sizeSpread + 1)
	return body
}

func (t *tool) aim(c *conversation) {
	for i, port := range [2]uint16{t.srcPort, t.dstPort} {
		if port != 0 {
			c.ends[i].port = port
		} else if t.crude || side(i) == server {
			c.ends[i].port = uint16(c.s.between(1024, 65535))
		}
	}
}

func (t *tool) finish(p *packet, sender host) {
	if t.crude {
		p.ttl, p.dontFragment, p.label = t.ttl-sender.hops, false, 0
	}
}

// datagram returns a flood packet other than TCP, and the host at which it is aimed.
func (t *tool) datagram(s *session, proto uint8) (packet, host) {
	c := s.converse(proto, t.senders(s), t.targets(s), 0)
	t.aim(&c)
	p := c.next(client, t.payload(s))
	t.finish(&p, c.ends[client].host)
	return p, c.ends[server].host
}

// answers reports whether a flooded address has a host behind it.
func (w *world) answers(target host, spread bool) bool {
	return !spread || hash(w.seed, target.addr.Lo)%4 == 0 && !w.ipv6
}

// mayComplain stands for Linux's limits on ICMP errors: 1,000 a second, and one to each peer.
func (s *session) mayComplain(peers int) bool {
	return s.chance(float64(min(peers, 1000)) / s.source.rate)
}

func (t *tool) refuse(s *session, m icmpMessage, p *packet, target host) {
	peers := 1000
	if t.fixedTuple {
		peers = 1
	}
	if s.answers(target, t.spread) && s.mayComplain(peers) {
		e := s.complaint(m, p, target)
		if p.via != nil {
			e.dst = p.via.far.addr
		}
		s.emit(&e)
	}
}

// tcpFlood sends segments with one of the sets of flags and one of the payload sizes.
func tcpFlood(flagSets []uint8, sizes ...int) func(*assault) behaviour {
	return func(a *assault) behaviour {
		t := newTool(a, []uint16{portHTTP, portHTTP, portHTTPS, portHTTPS, portHTTPS, 25565, 0}, sizes)
		flags := oneOf(a.dice, flagSets...)
		return behaviour{plan: func(s *session) { t.sendSegment(s, flags, true) }}
	}
}

func (t *tool) sendSegment(s *session, flags uint8, answered bool) {
	c := s.connection(t.senders(s), t.targets(s), 0)
	t.aim(&c.conversation)
	if t.fixedTuple {
		c.seq[server] = t.ack
	}
	p := c.segment(client, flags, t.payload(s))
	t.finish(&p, c.ends[client].host)
	if t.crude {
		p.options, p.window = nil, t.window
	} else if flags&traffic.SYN == 0 {
		p.tsEcho = c.tsBase[server]
	}
	s.emit(&p)

	target := c.ends[server].host
	listening := p.dstPort == portHTTP || p.dstPort == portHTTPS
	switch {
	case !answered || !s.answers(target, t.spread) || flags&traffic.RST != 0:
	case !listening || flags&traffic.ACK != 0:
		s.reset(&p, target)
	case flags == traffic.SYN:
		c.seq[client] = p.seq + 1 // data in a SYN is not taken
		c.acceptHalfway(t.crude)
	}
}

// acceptHalfway answers a SYN that will never be followed up. Once the backlog is full the
// server uses cookies, so only a few answers are sent again.
func (c *connection) acceptHalfway(bare bool) {
	const backlog = 100 // entries that come free each second
	p := c.segment(server, synAck, payload{})
	if bare {
		p.options = mssOnly
	}
	t := train{count: 1}
	if c.s.chance(backlog / c.s.source.rate / 3) {
		t = train{count: 3, period: time.Second}
	}
	c.s.repeat(&p, t)
}

func udpFlood(a *assault) behaviour {
	t := newTool(a, []uint16{0, 0, 0, portHTTP, 3074, 27015}, []int{0, 18, 64, 512, 1024, 1360})
	return behaviour{plan: func(s *session) {
		p, target := t.datagram(s, traffic.UDP)
		s.emit(&p)
		t.refuse(s, portUnreachable, &p, target)
	}}
}

func icmpFlood(a *assault) behaviour {
	t := newTool(a, []uint16{0}, []int{0, 56, 56, 1000, 1360})
	return behaviour{plan: func(s *session) {
		p, target := t.datagram(s, s.icmp())
		echoRequest.apply(&p)
		if p.seq = s.Uint32(); t.fixedTuple {
			p.seq = t.ack<<16 | uint32(s.now.Microseconds()/50)&0xffff
		}
		s.emit(&p)
		if s.answers(target, t.spread) {
			r := s.answerTo(&p, target)
			echoReply.apply(&r)
			r.seq, r.body, r.salt = p.seq, p.body, p.salt
			s.enqueue(&r, train{count: 1})
		}
	}}
}

// greFlood wraps UDP between made-up addresses, as Mirai does.
func greFlood(a *assault) behaviour {
	t := newTool(a, []uint16{0}, []int{0, 512, 512, 1200})
	innerToTarget := a.chance(0.3)
	return behaviour{plan: func(s *session) {
		sender, target := t.senders(s), t.targets(s)
		c := s.converse(traffic.UDP, sender, target, 0)
		t.aim(&c)
		p := c.next(client, t.payload(s))
		p.via, p.ttl = &tunnel{near: target, far: sender}, 64
		if p.src = s.outsideAddr(s.Uint64(), s.Uint64()); !innerToTarget {
			p.dst = s.outsideAddr(s.Uint64(), s.Uint64())
		}
		s.emit(&p)
		t.refuse(s, protocolUnreachable, &p, target)
	}}
}

// fragmentFlood sends whole large datagrams, or pieces that can never be put together.
func fragmentFlood(a *assault) behaviour {
	t := newTool(a, []uint16{0, portHTTP}, []int{3200, 4096, 8192})
	keep := oneOf(a.dice,
		func(pieces []packet) []packet { return pieces },
		func(pieces []packet) []packet { return pieces[1:] },
		func(pieces []packet) []packet { return pieces[:len(pieces)-1] },
	)
	return behaviour{plan: func(s *session) {
		p, _ := t.datagram(s, traffic.UDP)
		s.emitFragments(keep(fragments(p, mtu)))
	}}
}
