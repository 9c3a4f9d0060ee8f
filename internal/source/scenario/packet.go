package scenario

import (
	"time"

	"github.com/weir/weir/internal/traffic"
)

// packet describes a packet that is yet to be built. Most of the cost is in the building, which
// only the packets that a view keeps have to pay.
type packet struct {
	at       time.Duration // since the capture began
	src, dst traffic.Addr
	body     payload
	via      *tunnel
	options  []byte // a TCP option layout, whose values are filled in from the fields below

	seq, ack         uint32 // for ICMP, seq is the second word of the header
	tsValue, tsEcho  uint32
	label            uint32 // IPv6 flow label
	salt             uint32 // chooses the random payload
	index            int    // place in its train
	srcPort, dstPort uint16
	window, mss      uint16
	id               uint16
	fragmentAt       uint16
	fragmentLen      uint16 // zero for a whole datagram

	proto, ttl         uint8
	flags, windowScale uint8
	icmpType, icmpCode uint8
	dontFragment       bool

	inbound bool
	reply   bool // sent by the side that did not open the conversation
	attack  bool
}

// payload is head followed by filler, size bytes in all.
type payload struct {
	head  []byte
	size  int
	fill  filler
	stamp func(b []byte, index int) // writes what changes along a train, such as a counter
}

type filler uint8

const (
	randomFill filler = iota
	zeroFill
	textFill
)

func literal(b []byte) payload { return payload{head: b, size: len(b)} }

// train repeats a packet, so that a long flow costs one place in the queue and a sampler can
// skip through it.
type train struct {
	count            int
	period           time.Duration
	jitter           time.Duration // at most period, which keeps the order
	seqStep, ackStep uint32
}

// nth returns the packet at index i of the train that first begins.
func (t *train) nth(first *packet, i int) packet {
	p := *first
	p.at = t.timeOf(first, i)
	p.index = i
	if i == 0 {
		return p
	}
	p.seq += uint32(i) * t.seqStep
	p.ack += uint32(i) * t.ackStep
	p.id += uint16(i)
	p.salt = uint32(hash(uint64(p.salt), uint64(i)))
	elapsed := uint32((p.at - first.at).Milliseconds())
	p.tsValue += elapsed
	p.tsEcho += elapsed
	return p
}

func (t *train) timeOf(first *packet, i int) time.Duration {
	at := first.at + time.Duration(i)*t.period
	if t.jitter > 0 {
		at += time.Duration(hash(uint64(first.salt), uint64(i)) % uint64(t.jitter))
	}
	return at
}

// tunnel carries packets between an own host and a remote one.
type tunnel struct {
	near, far host
	vxlan     bool // otherwise GRE
}

func (p *packet) flow() uint64 { return flowHash(p.src, p.dst, p.srcPort, p.dstPort, p.proto) }

// flowHash is the same for both directions of a conversation.
func flowHash(src, dst traffic.Addr, srcPort, dstPort uint16, proto uint8) uint64 {
	return hash(endHash(src, srcPort)+endHash(dst, dstPort), uint64(proto))
}

func endHash(a traffic.Addr, port uint16) uint64 { return hash(hash(a.Hi, a.Lo), uint64(port)) }

func ipHeaderLen(a traffic.Addr) int {
	if a.Is4() {
		return 20
	}
	return 40
}
