package shape

import (
	"github.com/weir/weir/internal/detect"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/meter"
	"github.com/weir/weir/internal/traffic"
)

// minReflectors is the number of sources from which unrequested replies count as reflection.
const minReflectors = 10

// seesWholeConnections reports whether handshakes are known to be visible here. Under sampling
// they are not, and then every packet of a healthy connection looks unfinished or stray.
func (e *exam) seesWholeConnections() bool {
	const completing = 0.3
	usually, now := e.usualPackets(flow.Handshake), e.context.Packets(flow.SetOf(flow.Handshake))
	// Under sampling, handshakes are rare beside both SYNs and strays. A flood swells only one.
	unfinished := min(e.context.Packets(flow.SetOf(flow.SYN, flow.BareSYN)), e.context.Packets(flow.SetOf(flow.StrayACK, flow.StrayData)))
	return usually > 0 && usually >= completing*(e.usualPackets(flow.SYN)+e.usualPackets(flow.BareSYN)) ||
		now >= 2 && now >= completing*unfinished
}

// openingsRemain allows for a sampled view, in which each real connection leaves stray data
// packets beside its opening, and reports whether too many openings are still unaccounted for.
func (e *exam) openingsRemain() bool {
	if !e.seesWholeConnections() {
		e.unproved -= 3 * e.others(flow.StrayData)
	}
	return e.passes(e.floor)
}

func (e *exam) unfinishedShare() string {
	return incident.Percent(max(1-float64(e.context.Signals[e.signal].Proved)/e.packets, 0))
}

func (e *exam) syn() {
	if !e.openingsRemain() {
		return
	}
	e.flood("syn-flood")
	e.add(7, "%s sent %s, and %s of them completed no handshake", e.from(), e.volume(), e.unfinishedShare())
	if e.signal == flow.BareSYN {
		e.add(2, "the SYNs have no TCP options or carry data, unlike an operating system's")
	}
}

func (e *exam) synACK() {
	if !e.openingsRemain() {
		return
	}
	if e.Burst.Sources() >= minReflectors {
		e.flood("synack-reflection", flow.StrayRST, flow.ICMPError)
	} else {
		e.flood("synack-flood")
	}
	e.add(8, "%s sent %s that answer no SYN, and %s of them led to nothing", e.from(), e.volume(), e.unfinishedShare())
}

func (e *exam) oddFlags() {
	const randomFlags = 8
	switch flags := e.Probes().Spread(func(p *meter.Probe) uint64 { return uint64(p.TCPFlags) }); {
	case flags.Top == uint64(traffic.FIN) && flags.TopShare >= 0.7:
		e.flood("fin-flood")
	case flags.Distinct >= randomFlags: // some of the flags that are drawn will be legal
		e.flood("tcp-flag-flood", flow.BareSYN, flow.SYNACK, flow.StrayACK, flow.StrayData, flow.StrayFIN, flow.StrayRST)
	default:
		e.flood("tcp-flag-flood")
	}
	e.add(9, "%s sent %s", e.from(), e.volume())
}

var strayVectors = map[flow.Signal]string{
	flow.StrayACK: "ack-flood", flow.StrayData: "ack-flood", flow.StrayFIN: "fin-flood", flow.StrayRST: "rst-flood",
}

// stray weighs segments of no known connection. A sampled view, or the first moments of a capture,
// are full of them, but then they come in the mixture that real connections make.
func (e *exam) stray() {
	e.flood(strayVectors[e.signal])
	e.add(4, "%s sent %s that belong to no connection", e.from(), e.volume())

	whole := e.seesWholeConnections()
	others := flow.SetOf(flow.StrayACK, flow.StrayData, flow.StrayFIN, flow.StrayRST)
	var company float64
	if !whole {
		others |= flow.SetOf(flow.SYN, flow.BareSYN, flow.SYNACK)
		company = float64(e.context.Signals[e.signal].Proved)
	}
	// What the target gets anyway is no company for a rise.
	const leeway = 1.3
	for s := range others.Each {
		company += max(e.others(s)-leeway*e.usualPackets(s)*e.Excess(), 0)
	}
	share := company / e.packets
	alone := share < 0.003
	switch {
	case whole && (e.Surge() || share < 0.05):
		e.add(2.5, "real connections to this target are seen whole, from the handshake on")
	case alone:
		e.add(3, "the other segments that real connections send are missing")
	case share < 0.02:
		e.add(2, "the other segments that real connections send are rare")
	case share >= 0.05:
		e.add(-4.5, "they come with the other segments that real connections send, as in sampled traffic")
	}

	probes := e.Probes()
	withOptions := probes.Share(func(p *meter.Probe) bool { return p.Has(traffic.MarkTCPOptions) })
	lengths := probes.Spread(detect.Length)
	switch {
	case e.signal == flow.StrayData && probes.MeanPayload() > 1000 && probes.Share(fromServer) > 0.8 && !whole:
		e.add(-3, "they are full segments from server ports, as in downloads")
	case lengths.TopShare >= 0.95:
		e.add(1, "%s are %d bytes long", incident.Percent(lengths.TopShare), lengths.Top)
	case withOptions < 0.05:
		e.add(1, "almost none has the TCP options that most real connections use")
	case withOptions < 0.95 && !whole && !alone:
		e.add(-2, "their headers vary as those of different operating systems do")
	}
}

func fromServer(p *meter.Probe) bool { return p.SrcPort < 1024 && p.DstPort >= 1024 }
