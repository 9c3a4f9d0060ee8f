package shape

import (
	"github.com/weir/weir/internal/detect"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/meter"
	"github.com/weir/weir/internal/traffic"
)

// manyPeers is more ends than a tunnel or a fragmenting service usually has.
const manyPeers = 8

func (e *exam) icmp() {
	e.flood("icmp-flood", flow.Fragment)
	if e.signal == flow.ICMPError {
		e.add(6.5, "%s sent %s about packets that the target was not seen to send", e.from(), e.volume())
		return
	}
	e.add(7, "%s sent %s, far more than diagnosis needs", e.from(), e.volume())
	if e.Probes().Share(func(p *meter.Probe) bool { return flow.IsEchoReply(&p.Record) }) < 0.5 {
		return
	}
	// A host that monitors thousands of others gets as many replies, to pings that we may not see.
	if e.others(flow.ProvenOther) >= e.packets/4 {
		e.add(-5, "the target is seen to ask for many such replies, so its other requests may be out of view")
	}
	e.NoticeOnly = e.context.TwoWay == 0 && !e.Surge() && !e.goesOn() && e.Rate() < modestRate
}

func (e *exam) fragments() {
	e.flood("fragment-flood")
	e.add(4, "%s sent %s that are part of no conversation", e.from(), e.volume())
	// The largest datagram has 44 later fragments to its first.
	few, datagrams := e.packets/50, e.context.Signals[flow.Datagram]
	switch {
	case e.context.Packets(flow.All&^flow.SetOf(flow.Fragment, flow.ProvenTCP)) < few:
		e.add(3, "their first fragments are missing, so they can never be reassembled")
	case float64(datagrams.Packets) >= few && datagrams.Proved <= datagrams.Packets/100 && e.others(flow.Stream) < few:
		e.add(2.5, "their first fragments get no answer and show no sign of a session")
	case e.Burst.Sources() < manyPeers:
		e.add(-2, "they come with their first fragments from a few hosts, as a file server's do")
	}
	if e.Burst.Sources() >= manyPeers {
		e.add(3, "honest fragments come from a few hosts, not from so many")
	}
}

// tunnel weighs tunnel packets whose contents are no conversation and go to no busy address.
func (e *exam) tunnel() {
	probes := e.Probes()
	switch uint8(probes.Spread(func(p *meter.Probe) uint64 { return uint64(p.Proto) }).Top) {
	case traffic.GRE:
		e.flood("gre-flood")
	case traffic.UDP:
		e.flood("udp-flood")
	default:
		e.flood("ip-flood")
	}
	e.add(4, "%s sent %s in one direction", e.from(), e.volume())
	if e.Burst.Sources() >= manyPeers {
		e.add(2, "a real tunnel has a few ends, not so many")
	}
	const innerHeaders = 100
	if probes.Share(func(p *meter.Probe) bool {
		return !p.Has(traffic.MarkCarrier) && p.Captured < min(p.PayloadLen, innerHeaders)
	}) >= 0.3 {
		// The snap length hides what they carry.
		e.NoticeOnly = e.Burst.Sources() < manyPeers && probes.Spread(detect.Length).TopShare < 0.95
	}
	if carried := e.others(flow.ProvenOther) - e.usualPackets(flow.ProvenOther); carried < e.packets/10 {
		e.add(2.5, "nothing inside them is part of a conversation")
	} else {
		e.add(-3, "other tunnel packets to this target carry real conversations")
	}
}

func (e *exam) otherProtocols() {
	const esp = 50
	probes := e.Probes()
	e.flood("ip-flood", flow.Fragment)
	e.add(6.5, "%s sent %s than TCP, UDP and ICMP, with no answer and no sign of a session", e.from(), e.volume())
	if probes.Share(func(p *meter.Probe) bool { return p.Proto == esp }) >= 0.5 && probes.Spread(detect.Length).TopShare < 0.9 {
		e.add(-2.5, "they are ESP of varied lengths, as a busy VPN gateway's would be if sampled")
	}
}
