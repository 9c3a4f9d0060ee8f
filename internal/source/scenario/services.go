package scenario

import (
	"encoding/binary"
	"time"

	"github.com/weir/weir/internal/traffic"
)

const portNTP = 123

func timeQueries(clients, servers picker) behaviour {
	request, answer := payload{head: []byte{0x23, 0, 6, 0xec}, size: 48}, payload{head: []byte{0x24, 2, 6, 0xe9}, size: 48}
	return behaviour{plan: func(s *session) {
		c := s.converse(traffic.UDP, clients(s), servers(s), portNTP)
		if s.chance(0.4) {
			c.ends[client].port = portNTP // as ntpd does
		}
		c.say(client, request)
		c.say(server, answer)
	}}
}

// calls are RTP streams of G.711, one each way.
func calls(clients, servers picker) behaviour {
	const frame, samples = 20 * time.Millisecond, 160
	return behaviour{plan: func(s *session) {
		c := s.converse(traffic.UDP, clients(s), servers(s), uint16(2*s.between(5000, 10000)))
		frames := train{count: s.between(250, 1500), period: frame, jitter: 2 * time.Millisecond}
		for _, from := range [2]side{client, server} {
			start := s.Uint32()
			c.stream(from, payload{
				head: s.appendBytes([]byte{0x80, 0}, 10), size: 12 + samples,
				stamp: func(b []byte, i int) {
					be.PutUint16(b[2:], uint16(start)+uint16(i))
					be.PutUint32(b[4:], start+uint32(i)*samples)
				},
			}, frames)
		}
	}}
}

// vpn is a few WireGuard-like tunnels: one five-tuple each, opaque, and busier one way.
func vpn(clients, servers picker) behaviour {
	strands := []struct {
		from  side
		size  int
		share float64
	}{{client, 1360, 0.45}, {server, 96, 0.25}, {client, 208, 0.1}, {server, 1360, 0.12}, {server, 336, 0.08}}
	return behaviour{pacing: lasting, plan: func(s *session) {
		s.parallel(s.between(1, 3), fastestDownload/4, func(rate float64) {
			c := s.converse(traffic.UDP, clients(s), servers(s), 51820)
			heads := [2][]byte{s.appendBytes([]byte{4, 0, 0, 0}, 4), s.appendBytes([]byte{4, 0, 0, 0}, 4)}
			for _, strand := range strands {
				period := interval(rate * strand.share)
				counter := func(b []byte, i int) { binary.LittleEndian.PutUint64(b[8:], uint64(float64(i)/strand.share)) }
				c.stream(strand.from, payload{head: heads[strand.from], size: strand.size, stamp: counter}, c.untilEnd(period, period))
			}
		})
	}}
}

// backgroundScans are the stray probes that every public address gets.
func backgroundScans(w *world, targets picker) behaviour {
	scanners := w.population("scanners", 5000, deviceStacks)
	return behaviour{plan: func(s *session) {
		target := targets(s)
		if s.chance(0.15) {
			c := s.converse(traffic.UDP, scanners(s), target, oneOf[uint16](s.dice, 161, 1900, 5060, 11211))
			p := c.say(client, payload{size: s.between(8, 120), fill: textFill})
			s.complain(portUnreachable, &p, target)
			return
		}
		c := s.connection(scanners(s), target, oneOf[uint16](s.dice, 22, 23, 23, 445, 1433, 3389, 5555, 8080))
		syn := c.segment(client, traffic.SYN, payload{})
		if s.chance(0.6) { // stateless scanners build their own packets
			syn.options, syn.window, syn.dontFragment = oneOf(s.dice, nil, mssOnly), oneOf[uint16](s.dice, 1024, 65535), false
			syn.ttl = 255 - c.ends[client].hops
		}
		s.emit(&syn)
		if s.chance(0.6) {
			s.reset(&syn, target)
		}
	}}
}

// through sends a behaviour's packets through a tunnel.
func through(t *tunnel, b behaviour) behaviour {
	return behaviour{pacing: b.pacing, plan: func(s *session) {
		s.via = t
		b.plan(s)
	}}
}
