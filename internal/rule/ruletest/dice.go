// Package ruletest draws random rules and packets, for tests that compare the forms of a rule.
package ruletest

import (
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"slices"

	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/traffic"
)

// Dice draws rules and packets from the same few values, so that they often meet.
type Dice struct {
	*rand.Rand
	ipv6 bool
}

// NewDice draws for one IP version.
func NewDice(seed uint64, ipv6 bool) Dice { return Dice{rand.New(rand.NewPCG(seed, 1)), ipv6} }

func pick[T any](d Dice, from ...T) T { return from[d.IntN(len(from))] }

// Ports are the ports and windows that are drawn.
var Ports = []uint16{0, 53, 54, 443, 0x6000, 65535}

const fragmentHeader = 44

var (
	someTTLs     = []uint16{1, 64, 65, 255}
	someTypes    = []uint16{0, 3, 8, 0x60, 128}
	someLengths  = []uint16{28, 40, 44, 48, 60, 64, 80, 1500}
	somePayloads = [][]byte{{0, 0, 0, 0, 0, 0, 0, 0, 0}, []byte("HTTP/1.1 200"), []byte("HTTP/2.0 200")}
	someFlags    = []uint8{0, traffic.SYN, traffic.SYN | traffic.ACK, traffic.RST, traffic.ACK | traffic.PSH, 0xff}
)

func (d Dice) address() netip.Addr {
	if d.ipv6 {
		return netip.MustParseAddr(pick(d, "2001:db8::1", "2001:db8::2", "2001:db8:1::1"))
	}
	return netip.MustParseAddr(pick(d, "192.0.2.1", "192.0.2.2", "198.51.100.1"))
}

func (d Dice) prefix() netip.Prefix {
	a := d.address()
	return netip.PrefixFrom(a, a.BitLen()-pick(d, 0, 0, 8, 11))
}

func (d Dice) protocol() uint8 {
	icmp := rule.ICMPProtocol(d.prefix())
	return pick(d, traffic.TCP, traffic.TCP, traffic.UDP, traffic.UDP, icmp, traffic.GRE)
}

func (d Dice) sometimes() bool { return d.IntN(4) == 0 }

// Set draws ranges between the values, and most often none.
func (d Dice) Set(from []uint16) rule.Set {
	var s rule.Set
	for more := d.sometimes(); more; more = d.IntN(2) == 0 {
		a := pick(d, from...)
		b := pick(d, a, pick(d, from...))
		s = append(s, rule.Range{Lo: min(a, b), Hi: max(a, b)})
	}
	return s
}

// Rule draws a valid drop or rate limit.
func (d Dice) Rule() rule.Rule {
	for {
		r := rule.Rule{Action: rule.Drop, Match: rule.Match{Dst: d.prefix(), Length: d.Set(someLengths), TTL: d.Set(someTTLs)}}
		if d.sometimes() {
			r.Action, r.LimitPPS = rule.RateLimit, 1+d.Uint64N(100000)
		}
		for more := d.sometimes(); more; more = d.IntN(2) == 0 {
			r.Sources = append(r.Sources, d.prefix())
		}
		if r.LimitPPS%3 == 1 {
			r.LimitPPS, r.LimitBPS = 0, rule.MinLimitBPS*r.LimitPPS
		}
		for more := d.sometimes(); more; more = d.IntN(2) == 0 {
			r.Except = append(r.Except, d.prefix())
		}
		if d.IntN(2) == 0 {
			r.Fragments = rule.Fragments(d.IntN(8))
		}
		r.Protocols = pick(d, rule.Values(d.protocol()), rule.Values(d.protocol()), rule.Values(d.protocol()), d.Set([]uint16{0, 1, 6, 17, 47, 255}))
		d.addTransportTerms(&r.Match)
		if r.Validate() == nil {
			return r
		}
	}
}

func (d Dice) addTransportTerms(m *rule.Match) {
	switch {
	case m.Protocols.Is(traffic.TCP):
		m.SrcPorts, m.DstPorts, m.Window = d.Set(Ports), d.Set(Ports), d.Set(Ports)
		for range d.IntN(3) {
			mask := pick(d, someFlags[1:]...) | pick(d, someFlags...)
			m.TCPFlags = append(m.TCPFlags, rule.Flags{Mask: mask, Value: mask & pick(d, someFlags...)})
		}
	case m.Protocols.Is(traffic.UDP):
		m.SrcPorts, m.DstPorts = d.Set(Ports), d.Set(Ports)
		if d.IntN(2) == 0 {
			m.Payload = pick(d, somePayloads...)[:d.IntN(rule.MaxPayload+1)]
		}
	case m.Protocols.Is(rule.ICMPProtocol(m.Dst)):
		m.ICMPTypes, m.ICMPCodes = append(d.Set(someTypes), d.Set(someTypes)...), d.Set(someTypes)
	}
}

// Packet is an IP packet and what the decoder would make of it.
type Packet struct {
	Bytes  []byte
	Sample traffic.Sample
}

var be = binary.BigEndian

// Packets draws n packets, with up to this many IPv6 option headers each.
func (d Dice) Packets(n, options int) []Packet {
	out := make([]Packet, n)
	for i := range out {
		s := &out[i].Sample
		s.Src, s.Dst = traffic.AddrFrom(d.address()), traffic.AddrFrom(d.address())
		s.Proto, s.TTL = d.protocol(), uint8(pick(d, someTTLs...))
		s.Fragment = pick(d, traffic.Whole, traffic.Whole, traffic.FirstFragment, traffic.LaterFragment)
		// A later fragment's data looks like a transport header, to catch a form that reads it.
		read := s
		if s.Fragment == traffic.LaterFragment {
			read = &traffic.Sample{Record: s.Record}
		}
		if body := d.transport(read); d.ipv6 {
			out[i].Bytes = d.ipv6Packet(s, body, d.IntN(options+1))
		} else {
			out[i].Bytes = d.ipv4Packet(s, body)
		}
		s.IPLen = uint16(len(out[i].Bytes))
	}
	return out
}

func (d Dice) transport(s *traffic.Sample) []byte {
	payload := pick(d, somePayloads...)[:pick(d, 0, 0, 3, 4, 8, 9)]
	s.Captured = uint16(len(payload))
	copy(s.Head[:], payload)
	header := make([]byte, 8)
	switch s.Proto {
	case traffic.GRE:
		return append(header, payload...)
	case traffic.TCP:
		header = make([]byte, 20)
		s.TCPFlags, s.Window = pick(d, someFlags...), pick(d, Ports...)
		header[12], header[13] = 5<<4, s.TCPFlags
		be.PutUint16(header[14:], s.Window)
		fallthrough
	case traffic.UDP:
		s.SrcPort, s.DstPort = pick(d, Ports...), pick(d, Ports...)
		be.PutUint16(header, s.SrcPort)
		be.PutUint16(header[2:], s.DstPort)
		be.PutUint16(header[4:], uint16(len(header)+len(payload)))
	default:
		s.ICMPType, s.ICMPCode = uint8(pick(d, someTypes...)), uint8(pick(d, someTypes...))
		header[0], header[1] = s.ICMPType, s.ICMPCode
	}
	s.Marks |= traffic.MarkTransport
	return append(header, payload...)
}

func (d Dice) ipv4Packet(s *traffic.Sample, body []byte) []byte {
	header := make([]byte, pick(d, 20, 20, 24))
	header[0], header[8], header[9] = 0x40|byte(len(header)/4), s.TTL, s.Proto
	be.PutUint16(header[2:], uint16(len(header)+len(body)))
	be.PutUint16(header[6:], [...]uint16{pick[uint16](d, 0, 0x4000), 0x2000, pick[uint16](d, 185, 0x2000|185)}[s.Fragment])
	copy(header[12:], s.Src.Netip().AsSlice())
	copy(header[16:], s.Dst.Netip().AsSlice())
	var sum uint32
	for word := range slices.Chunk(header, 2) {
		sum += uint32(be.Uint16(word))
	}
	be.PutUint16(header[10:], ^uint16(sum%0xffff))
	return append(header, body...)
}

func (d Dice) ipv6Packet(s *traffic.Sample, body []byte, options int) []byte {
	next := s.Proto
	if s.Fragment != traffic.Whole {
		header := []byte{next, 0, 0, 1, 0, 0, 0, 7}
		if s.Fragment == traffic.LaterFragment {
			be.PutUint16(header[2:], pick[uint16](d, 1232, 1233))
		}
		body, next = append(header, body...), fragmentHeader
	}
	for range options {
		header := make([]byte, pick(d, 8, 16))
		header[0], header[1] = next, byte(len(header)/8-1)
		body, next = append(header, body...), pick[uint8](d, 43, 60)
	}
	header := be.AppendUint16([]byte{0x60, 0, 0, 0}, uint16(len(body)))
	return slices.Concat(header, []byte{next, s.TTL}, s.Src.Netip().AsSlice(), s.Dst.Netip().AsSlice(), body)
}

// Matching returns the places of the packets that the matcher accepts.
func Matching(r rule.Rule, packets []Packet) []int {
	var places []int
	for i := range packets {
		if r.Matches(&packets[i].Sample) {
			places = append(places, i)
		}
	}
	return places
}
