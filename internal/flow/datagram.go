package flow

import (
	"encoding/binary"
	"math/bits"

	"github.com/weir/weir/internal/traffic"
)

const (
	// A payload that follows on from the last adds one to a flow's score and any other takes
	// two away. Random bytes reach sessionScore about once in 200 packets.
	sessionScore    = 2
	maxSessionScore = 8
	// settledPackets is how long a one-way tunnel must last before its contents are metered.
	settledPackets = 16
)

// datagram handles UDP, tunnels and every protocol without a handshake of its own.
func (t *Table) datagram(e *entry, b *traffic.Batch, r *traffic.Record, k Key) Verdict {
	signal, ordinary := datagramSignals(r)
	if e == nil || beat(t.now)-e.last > datagramTTL {
		e = t.open(e, k, signal)
		if signal == Datagram || signal == OtherIP {
			e.followsOn(b.Payload(r))
		}
		return Verdict{Signal: signal, Facts: Opens}
	}

	e.last = beat(t.now)
	reply := e.isReply(k)
	back := bit(reply)
	// count starts again whenever the other end speaks.
	e.count &= uint8(back^bit(e.is(lastReply))) - 1
	e.count += uint8(bit(e.count < 255))
	e.state = e.state&^lastReply | state(back)*(lastReply|twoWay)
	// One answer does not excuse a flood for ever.
	answered := bit(e.is(twoWay)) & bit(e.count < 255)
	v := Verdict{Signal: ordinary, Facts: Facts(back)*Reply | Facts(answered)*TwoWay | Facts(answered|bit(e.count > settledPackets))*Settled}

	switch {
	case signal == DNSQuery:
		v.Signal = DNSQuery
	case e.opening == QUICInitial:
		// A server answers spoofed Initials too, so only the sender can prove the flow.
		if !reply && signal != QUICInitial && (r.Captured == 0 || b.Payload(r)[0]&quicLongHeader == 0) {
			v.Proves = e.prove()
		} else if !reply && !e.is(proven) {
			v.Signal = QUICInitial
		}
	case answered != 0:
		// A name server answers a flood too.
		if opening := e.prove(); opening != DNSQuery {
			v.Proves = opening
		}
	case (signal == Datagram || signal == OtherIP) && e.followsOn(b.Payload(r)):
		v.Proves = e.prove()
		if signal == Datagram {
			v.Signal = Stream
		}
	default:
		v.Signal = signal
	}
	return v
}

// datagramSignals returns the packet's signal if its flow is one-way, and if it is not.
func datagramSignals(r *traffic.Record) (oneWay, ordinary Signal) {
	switch {
	case r.Has(traffic.MarkCarrier), r.Proto == traffic.GRE, r.Proto == traffic.IPIP, r.Proto == traffic.IPv6:
		return Tunnel, ProvenOther
	case r.Proto != traffic.UDP:
		return OtherIP, ProvenOther
	case r.App == traffic.AppDNSQuery:
		return DNSQuery, ProvenUDP
	case r.App == traffic.AppQUICInitial:
		return QUICInitial, ProvenUDP
	case IsAmplifier(r.SrcPort):
		return Reflected, ProvenUDP
	default:
		return Datagram, ProvenUDP
	}
}

const quicLongHeader = 0x80

// LooksLikeQUIC reports whether a payload could be a QUIC short-header packet: form bit clear,
// fixed bit set, and then ciphertext, which random letters are not.
func LooksLikeQUIC(payload []byte) bool {
	const highBits = 0x8080808080808080
	return len(payload) >= 9 && payload[0]&0xc0 == 0x40 && binary.LittleEndian.Uint64(payload[1:])&highBits != 0
}

// followsOn scores a payload against the flow's previous one. Real protocols keep some header
// bytes and change others; flood tools send one buffer again and again, or noise.
func (e *entry) followsOn(payload []byte) bool {
	var start [32]byte
	copy(start[:], payload)
	head := binary.LittleEndian.Uint32(start[:])
	var digest uint64
	for i := 0; i < len(start); i += 8 {
		digest = bits.RotateLeft64(digest, 23) + binary.LittleEndian.Uint64(start[i:])
	}
	short := uint32(digest) ^ uint32(digest>>32)

	changed := head ^ e.seq
	same := short == e.ack
	if length := uint8(min(len(payload), len(start))); length != e.scale {
		same, e.scale = changed == 0, length // one filler, cut to different lengths
	}
	related := changed&0xff == 0 || changed&0xff00 == 0 && changed&0xff0000 == 0 || changed>>16 == 0 ||
		changed&0xc0 == 0 && LooksLikeQUIC(payload)
	switch {
	case !same && related && e.count > 1:
		e.run = min(e.run+1, maxSessionScore)
	case same && !e.is(repeated):
		// A mirror port may show every packet twice.
	default:
		e.run -= min(e.run, 2)
	}
	e.seq, e.ack = head, short
	e.set(repeated, same)
	return e.run >= sessionScore
}

func (t *Table) icmp(e *entry, b *traffic.Batch, r *traffic.Record, k Key) Verdict {
	if r.IsICMPError() {
		quoted, ok := traffic.Quoted(r, b.Payload(r))
		if ok && t.find(t.Key(&quoted)) != nil {
			return Verdict{Signal: ProvenOther, Facts: Refusal}
		}
		return Verdict{Signal: ICMPError}
	}
	if e != nil && e.isReply(k) && IsEchoReply(r) && beat(t.now)-e.last < dormant {
		return Verdict{Signal: ProvenOther, Facts: Reply | TwoWay}
	}
	if IsEchoReply(r) {
		return Verdict{Signal: ICMP}
	}
	v := Verdict{Signal: ICMP}
	if e == nil {
		v.Facts = Opens
	}
	t.open(e, k, ICMP)
	return v
}

// IsEchoReply reports whether an ICMP packet answers a ping.
func IsEchoReply(r *traffic.Record) bool {
	const echoReply4, echoReply6 = 0, 129
	if r.Proto == traffic.ICMPv6 {
		return r.ICMPType == echoReply6
	}
	return r.ICMPType == echoReply4
}

// vouchForFragments lets later fragments, which have no ports, share the standing of the latest
// first fragment between the same hosts.
func (t *Table) vouchForFragments(first *traffic.Record, ordinary bool) {
	k := t.key(first, 0)
	e := t.find(k)
	if e == nil {
		if !ordinary {
			return
		}
		e = t.open(e, k, ProvenOther)
	}
	e.set(fragmented, ordinary)
	e.last = beat(t.now)
}

func (t *Table) laterFragment(e *entry) Verdict {
	if e != nil && e.is(fragmented) && beat(t.now)-e.last < dormant {
		return Verdict{Signal: ProvenOther}
	}
	return Verdict{Signal: Fragment}
}
