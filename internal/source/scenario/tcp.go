package scenario

import (
	"time"

	"github.com/weir/weir/internal/traffic"
)

const (
	pushAck = traffic.PSH | traffic.ACK
	synAck  = traffic.SYN | traffic.ACK
	finAck  = traffic.FIN | traffic.ACK
	rstAck  = traffic.RST | traffic.ACK

	initialWindow = 10 // segments
	largestWindow = 160
)

// connection is a TCP conversation.
type connection struct {
	conversation
	seq        [2]uint32 // the next that each side will send
	window     [2]uint16
	tsBase     [2]uint32
	tsLast     [2]uint32
	timestamps bool
}

func (s *session) connection(from, to host, port uint16) connection {
	c := connection{conversation: s.converse(traffic.TCP, from, to, port)}
	c.timestamps = from.os.timestamps && to.os.timestamps
	for i := range c.ends {
		c.seq[i], c.tsBase[i], c.window[i] = s.Uint32(), s.Uint32(), c.ends[i].os.window
	}
	return c
}

func (c *connection) announcedMSS(from side) int {
	const tunnelRoom = 80
	mss := c.ends[from].mtu - ipHeaderLen(c.ends[from].addr) - 20
	if c.s.via != nil {
		mss -= tunnelRoom
	}
	return mss
}

func (c *connection) segmentSize() int {
	size := min(c.announcedMSS(client), c.announcedMSS(server))
	if c.timestamps {
		size -= 12
	}
	return size
}

// segment returns the side's next segment and takes up its sequence space.
func (c *connection) segment(from side, flags uint8, body payload) packet {
	p := c.next(from, body)
	p.flags, p.seq, p.window = flags, c.seq[from], c.window[from]
	if flags&traffic.ACK != 0 {
		p.ack = c.seq[from.other()]
	}
	c.tsLast[from] = c.tsBase[from] + uint32(p.at.Milliseconds())
	p.tsValue, p.tsEcho = c.tsLast[from], c.tsLast[from.other()]
	switch os := c.ends[from].os; {
	case flags&traffic.SYN != 0:
		p.options, p.window, p.windowScale, p.mss = os.synOptions, os.synWindow, os.windowScale, uint16(c.announcedMSS(from))
		if from == server && os.timestamps && !c.timestamps {
			p.options = untimedOptions
		}
		if from == server && os != windows {
			p.id = 0
		}
	case flags&traffic.RST != 0:
		p.window = 0
	case c.timestamps:
		p.options = timeOptions
	}
	c.seq[from] += uint32(body.size)
	if flags&(traffic.SYN|traffic.FIN) != 0 {
		c.seq[from]++
	}
	return p
}

func (c *connection) signal(from side, flags uint8) {
	p := c.segment(from, flags, payload{})
	c.s.emit(&p)
}

// knock sends a SYN that gets no answer, and waits for the time to send it again.
func (c *connection) knock(timeout time.Duration) {
	c.signal(client, traffic.SYN)
	c.seq[client]--
	c.wait(timeout)
}

func (c *connection) open() {
	if c.s.chance(0.01) {
		c.knock(time.Second)
	}
	c.signal(client, traffic.SYN)
	c.signal(server, synAck)
	c.signal(client, traffic.ACK)
}

func (c *connection) close(first side) {
	if c.s.chance(0.12) {
		c.signal(client, rstAck)
		return
	}
	c.signal(first, finAck)
	c.signal(first.other(), finAck)
	c.signal(first, traffic.ACK)
}

// send delivers a message in the rounds of slow start. It leaves the last acknowledgement to
// whatever the receiver sends next.
func (c *connection) send(from side, message payload) {
	size := c.segmentSize()
	for window := initialWindow; message.size > size; window = min(2*window, largestWindow) {
		segments := min(window, (message.size-1)/size)
		gap := backToBack + c.roundTrip()/time.Duration(8*window)
		c.burst(from, payload{head: message.head, size: size, fill: message.fill}, train{count: segments, period: gap}, 2)
		message.head, message.size = nil, message.size-segments*size
		if segments == window {
			c.wait(c.roundTrip())
		}
	}
	p := c.segment(from, pushAck, message)
	c.s.emit(&p)
}

// burst sends a train of equal segments, with an acknowledgement for each ackEvery of them.
func (c *connection) burst(from side, body payload, t train, ackEvery int) {
	to, flags := from.other(), traffic.ACK
	if body.size < c.segmentSize() {
		flags = pushAck
	}
	data := c.segment(from, flags, body)
	t.seqStep = uint32(body.size)
	c.s.repeat(&data, t)

	c.wait(time.Duration(ackEvery-1)*t.period + t.jitter)
	ack := c.segment(to, traffic.ACK, payload{})
	ack.ack = data.seq + uint32(ackEvery*body.size)
	acks := train{count: t.count / ackEvery, period: time.Duration(ackEvery) * t.period, ackStep: uint32(ackEvery * body.size)}
	c.s.repeat(&ack, acks)

	c.seq[from] = data.seq + uint32(t.count*body.size)
	c.ends[from].id += uint16(t.count)
	c.ends[to].id += uint16(acks.count)
	c.ends[to].busy = ack.at + time.Duration(acks.count-1)*acks.period + backToBack
	c.window[to] += c.window[to] / 16 * uint16(c.s.IntN(2)) % 512 // receive buffers grow with use
	c.clock, c.last = data.at+time.Duration(t.count-1)*t.period+t.jitter, from
}

// probe sends keep-alives or window probes: empty segments from just below the window, each of
// which draws an acknowledgement.
func (c *connection) probe(from side, t train) {
	p := c.segment(from, traffic.ACK, payload{})
	p.seq--
	c.s.repeat(&p, t)
	p = c.segment(from.other(), traffic.ACK, payload{})
	c.s.repeat(&p, t)
	c.wait(time.Duration(t.count-1) * t.period)
}

// failedConnections are refused, or go unanswered until the client gives up.
func failedConnections(clients, servers picker) behaviour {
	return behaviour{plan: func(s *session) {
		c := s.connection(clients(s), servers(s), oneOf[uint16](s.dice, 443, 443, 25, 8080, 8443))
		if s.chance(0.5) {
			syn := c.segment(client, traffic.SYN, payload{})
			s.emit(&syn)
			s.reset(&syn, c.ends[server].host)
			return
		}
		for try := range s.between(2, 4) {
			c.knock(time.Second << try)
		}
	}}
}

// reset answers a segment that belongs to no connection, as RFC 9293 section 3.10.7.1 says.
func (s *session) reset(p *packet, by host) {
	r := s.answerTo(p, by)
	r.flags, r.seq, r.dontFragment, r.id = traffic.RST, p.ack, true, 0
	if p.flags&traffic.ACK == 0 {
		r.flags, r.seq, r.ack = rstAck, 0, p.seq+uint32(p.body.size)
		if p.flags&(traffic.SYN|traffic.FIN) != 0 {
			r.ack++
		}
	}
	s.emit(&r)
}

// answerTo returns an empty packet that goes back to where p came from.
func (s *session) answerTo(p *packet, by host) packet {
	return packet{
		at: p.at + by.delay, src: by.addr, dst: p.src, srcPort: p.dstPort, dstPort: p.srcPort,
		proto: p.proto, ttl: by.ttl(), id: uint16(s.Uint32()), inbound: !p.inbound, reply: true,
	}
}
