package shape

import (
	"bytes"

	"github.com/weir/weir/internal/detect"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/meter"
	"github.com/weir/weir/internal/traffic"
)

const (
	quicPort    = 443
	manyServers = 200
	// callRate is more packets a second than one call or game sends.
	callRate = 300
)

// replies is what is known of the target's answers to one-way UDP.
type replies int

const (
	repliesUnknown replies = iota // nothing that the target sends is visible
	repliesPartial                // it does answer, so the view must be sampled or lopsided
	repliesAbsent
)

func (e *exam) replies() replies {
	answered := e.others(flow.ProvenUDP) - e.usualPackets(flow.ProvenUDP)
	// The target's own requests are one-way too, until their answers come.
	sent := float64(e.context.SentOneWay) - e.others(flow.ProvenUDP)
	switch {
	case sent >= 0.05*e.packets, answered >= 0.25*e.packets && answered > e.usualPackets(flow.ProvenUDP):
		return repliesPartial
	case e.context.TwoWay > 0 || e.context.Refusals > 0:
		return repliesAbsent
	default:
		return repliesUnknown
	}
}

func (e *exam) weighReplies() replies {
	r := e.replies()
	switch r {
	case repliesPartial:
		e.add(-4, "the target takes part in much other UDP traffic, so its answers may just be out of view")
	case repliesAbsent:
		e.add(2, "the target's own traffic is in view, and it answers none of them")
	}
	return r
}

func isFirstFragment(p *meter.Probe) bool { return p.Fragment == traffic.FirstFragment }

// areQUIC reports whether the probes look like packets of QUIC connections. Away from its port,
// the first byte must also vary, as header protection makes it.
func areQUIC(probes detect.Probes) bool {
	return probes.Share(func(p *meter.Probe) bool { return flow.LooksLikeQUIC(p.Payload()) }) >= 0.7 &&
		(probes.Share(func(p *meter.Probe) bool { return p.SrcPort == quicPort || p.DstPort == quicPort }) >= 0.5 ||
			probes.Spread(func(p *meter.Probe) uint64 { return uint64(p.Head[0]) }).TopShare < 0.5)
}

func isTimeRequest(p *meter.Probe) bool {
	const modeBits, clientMode = 7, 3
	return p.DstPort == ntpPort && p.PayloadLen == ntpLength && p.Head[0]&modeBits == clientMode
}

func fromQUICPort(p *meter.Probe) bool { return p.SrcPort == quicPort }

// datagrams weighs one-way UDP that shows no sign of a session.
func (e *exam) datagrams() {
	probes := e.Probes()
	e.add(4, "%s sent %s that are part of no conversation", e.from(), e.volume())
	r := e.weighReplies()
	reflection := e.reflectionByBehaviour(probes)
	switch {
	case reflection:
	case probes.Share(isFirstFragment) >= 0.5:
		e.flood("fragment-flood", flow.Fragment)
		e.add(1, "they are large enough to arrive in fragments")
	default:
		e.flood("udp-flood", flow.Fragment)
	}
	e.weighPayloads(probes, reflection)

	if probes.Share(func(p *meter.Probe) bool { return p.DstPort == 0 && p.Has(traffic.MarkTransport) }) >= 0.5 {
		e.add(3, "they go to port 0, where no service can listen")
	}
	if r != repliesAbsent && probes.Share(fromQUICPort) >= 0.5 {
		e.NoticeOnly = true
		e.add(-4, "they come from port 443, as QUIC downloads do")
	}
	if perFlow := e.packets / e.Burst.Flows(); !reflection && r != repliesAbsent && perFlow >= 3 && perFlow < callRate*e.Burst.Span() {
		e.add(-2.5, "they form steady flows of modest rate, as calls and games do")
		if habits := e.Burst.Habits(); habits.Share >= 0.2 && probes.Spread(detect.DstPort).Top == uint64(habits.Service) {
			e.add(-3, "port %d gets such traffic in peacetime too", habits.Service)
		}
	}
}

// weighPayloads tells a flood tool's filler from a protocol's messages.
func (e *exam) weighPayloads(probes detect.Probes, reflection bool) {
	if share := probes.Share(func(p *meter.Probe) bool { return p.PayloadLen == 0 }); share >= 0.7 {
		e.add(3, "%s of them are empty", incident.Percent(share))
		return
	}
	visible := probes.Where(func(p *meter.Probe) bool { return p.Captured >= min(p.PayloadLen, 4) })
	if len(visible) < len(probes)/2 {
		if lengths := probes.Spread(detect.Length); lengths.TopShare >= 0.9 {
			e.add(2.5, "%s of them are %d bytes long", incident.Percent(lengths.TopShare), lengths.Top)
		}
		return
	}

	starts := visible.Spread(func(p *meter.Probe) uint64 {
		payload := p.Payload()
		return digest(bytes.TrimRight(payload[:min(len(payload), 32)], "\x00"))
	})
	switch {
	case visible.Share(isTimeRequest) >= 0.7:
		e.add(-3, "they are NTP requests, which are all alike")
	case starts.Repeated >= 0.7:
		e.add(3, "%s of them repeat the same payload", incident.Percent(starts.Repeated))
	case areQUIC(visible):
		e.add(-4, "they look like packets of QUIC connections")
	case isNoise(visible):
		e.add(2.5, "their payloads are noise, with no header in common")
	case !reflection:
		e.add(-1.5, "their payloads share a header, as a real protocol's do")
	}
}

// isNoise reports whether the payloads have no header: none of their first bytes favours a value.
func isNoise(probes detect.Probes) bool {
	for i := range 4 {
		if probes.Spread(func(p *meter.Probe) uint64 { return uint64(p.Head[i]) }).TopShare >= 0.2 {
			return false
		}
	}
	return true
}

// streams weighs one-way UDP that does look like a session. Video feeds, logs and tunnels are like
// that, so it takes many reflectors, or a torrent of small packets, and never their shape alone.
func (e *exam) streams() {
	probes := e.Probes()
	if probes.Share(fromQUICPort) >= 0.5 || areQUIC(probes) {
		return
	}
	switch {
	case probes.MeanPayload() >= 300 && e.reflectionByBehaviour(probes):
		if e.Burst.Sources() >= manyServers {
			e.add(1.5, "no call or feed comes from so many servers")
		}
	case e.packets/e.Burst.Flows() >= 2000*e.Burst.Span() && probes.MeanPayload() < 300 && probes.Spread(detect.Length).TopShare >= 0.95:
		e.flood("udp-flood")
	default:
		return
	}
	e.add(2, "%s sent %s in one direction", e.from(), e.volume())
	e.weighReplies()
}

func (e *exam) quicInitials() {
	// In a sampled view, the rest of each real connection shows as one-way UDP.
	e.unproved -= 2 * (e.others(flow.Datagram, flow.Stream) - e.usualPackets(flow.Stream))
	if !e.passes(e.floor) {
		return
	}
	if e.Probes().Share(fromQUICPort) >= 0.5 {
		e.flood("quic-reflection", flow.ICMPError)
	} else {
		e.flood("quic-flood")
	}
	e.add(7, "%s sent %s, and %s of them led to no connection", e.from(), e.volume(), e.unfinishedShare())
}
