package scenario

import (
	"net/netip"

	"github.com/weir/weir/internal/traffic"
)

var (
	benchOwn4    = netip.MustParsePrefix("198.18.0.0/20")
	benchOwn6    = netip.MustParsePrefix("2001:db8:1::/48")
	benchVictim  = netip.MustParsePrefix("198.51.100.10/32")
	benchSlash16 = netip.MustParsePrefix("198.18.0.0/16")
	benchSlash32 = netip.MustParsePrefix("2001:db8::/32")
)

// mixedFlow is one of bench-mixed's flows, kept small because every packet picks another.
type mixedFlow struct {
	addr  [2]traffic.Addr
	seq   [2]uint32
	port  [2]uint16
	proto uint8
	sent  uint8 // counts up to the end of the handshake
}

func newMixedFlow(d dice) mixedFlow {
	f := mixedFlow{seq: [2]uint32{d.Uint32(), d.Uint32()}, proto: traffic.TCP}
	f.port = [2]uint16{uint16(d.between(32768, 60999)), oneOf[uint16](d, portHTTP, portHTTPS, portHTTPS, 22, 8080)}
	w := world{ipv6: d.chance(0.1)}
	f.addr = [2]traffic.Addr{w.outsideAddr(d.Uint64(), d.Uint64()), traffic.AddrFrom(benchOwn4.Addr())}
	if w.ipv6 {
		f.addr[server] = traffic.AddrFrom(benchOwn6.Addr())
	}
	f.addr[server].Lo += uint64(d.IntN(4096))
	switch luck := d.Float64(); {
	case luck < 0.02:
		f.proto = w.icmp()
	case luck < 0.2:
		f.proto, f.port[server] = traffic.UDP, oneOf[uint16](d, portHTTPS, 4500, 5004, 51820)
	}
	return f
}

func (f *mixedFlow) next(s *session) packet {
	from, flags := side(s.IntN(2)), pushAck
	frameLen := [12]int{60, 60, 60, 60, 60, 60, 60, 590, 590, 590, 590, 1514}[s.IntN(12)]
	if f.sent < 3 {
		from = side(f.sent % 2)
		if f.proto == traffic.TCP {
			flags, frameLen = [3]uint8{traffic.SYN, synAck, traffic.ACK}[f.sent], 0
		}
		f.sent++
	}
	to := from.other()
	p := packet{
		at: s.now, src: f.addr[from], dst: f.addr[to], srcPort: f.port[from], dstPort: f.port[to], proto: f.proto,
		ttl: 54 + 9*uint8(from), id: uint16(f.seq[from]), flags: flags, seq: f.seq[from], window: 64240,
		dontFragment: true, inbound: from == client, reply: from == server,
	}
	headers := ethernetLen + ipHeaderLen(p.src) + udpHeaderLen
	switch f.proto {
	case traffic.TCP:
		headers += 20 - udpHeaderLen
	case traffic.ICMP, traffic.ICMPv6:
		[2]icmpMessage{echoRequest, echoReply}[from].apply(&p)
		p.seq = uint32(f.port[client]) << 16
	}
	if flags != traffic.SYN {
		p.ack = f.seq[to]
	}
	p.body.size = max(0, frameLen-headers)
	if f.seq[from] += uint32(p.body.size); flags&traffic.SYN != 0 {
		f.seq[from]++
	}
	return p
}

func castBenchMixed(p *plan) {
	p.networks = []netip.Prefix{benchOwn4, benchOwn6}
	flows := make([]mixedFlow, 100_000)
	for i := range flows {
		flows[i] = newMixedFlow(p.dice)
	}
	p.background(mix{{1, behaviour{pacing: even, plan: func(s *session) {
		next := flows[s.IntN(len(flows))].next(s)
		s.emit(&next)
	}}}})
}

func castBenchBusy16(p *plan) {
	p.networks = []netip.Prefix{benchSlash16}
	hosts := p.anyIn(benchSlash16)
	p.background(withChores(p.world, hosts, network(p.world, func(int, int) picker { return hosts })))
}

// castBenchSYNs floods a prefix with bare SYNs from all of 240.0.0.0/4, or of 3fff::/20.
func castBenchSYNs(target netip.Prefix, answered bool) func(*plan) {
	return func(p *plan) {
		p.networks, p.label.Target, p.label.Vectors = []netip.Prefix{target}, target, []string{"syn-flood"}
		sender := p.remote(0, deviceStacks)
		t := tool{targets: p.anyIn(target), crude: true, dstPort: portHTTP, ttl: 64, window: 1024}
		t.senders = func(s *session) host {
			if sender.addr = traffic.AddrFrom4(240<<24 + s.Uint32N(1<<28-1)); s.ipv6 {
				sender.addr = s.outsideAddr(s.Uint64(), s.Uint64())
			}
			return sender
		}
		p.event(behaviour{pacing: even, plan: func(s *session) { t.sendSegment(s, traffic.SYN, answered) }}, 1, nil, true)
	}
}
