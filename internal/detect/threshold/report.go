package threshold

import (
	"fmt"
	"math"
	"net/netip"
	"strings"
	"time"

	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/meter"
	"github.com/weir/weir/internal/traffic"
)

// Origin begins the keys of the findings.
const Origin = "threshold/"

const (
	// A peer, or a protocol, stands out when its votes are this share of the packets.
	targetLead, sourceLead, protocolLead = 0.25, 0.8, 0.4
	// evidenceWeight stands for certainty: the operator has said that this is an attack.
	evidenceWeight = 10
	shortestSpan   = 10 * int64(time.Millisecond)
)

// Findings returns those that have opened, changed or ended since the last call, or that are due
// to be repeated. Wall turns the clock's readings into times.
func (w *Watch) Findings(wall func(reading int64) time.Time) []incident.Finding {
	if !w.anyDue {
		return nil
	}
	var due []incident.Finding
	for _, f := range w.ended {
		f.network = f.shares.leader(f.network)
		due = append(due, f.report(incident.Ended, wall))
	}
	for _, f := range w.open {
		if f.due {
			f.due, f.reported, f.network = false, w.second, f.shares.leader(f.network)
			due = append(due, f.asIfTurned(w.second).report(incident.Active, wall))
		}
	}
	w.ended, w.anyDue = nil, false
	return due
}

func (f *finding) report(state incident.State, wall func(int64) time.Time) incident.Finding {
	inc := incident.Incident{
		Kind: incident.Flood, Severity: incident.Attack, State: state, Vectors: []string{"threshold"},
		Start: wall(f.start), Detected: wall(f.detected), End: wall(f.end), Counted: "packets", Protocol: f.protocol(),
		Patterns: []string{}, Ports: []uint16{}, TopSources: []incident.Source{}, Rules: []incident.Rule{},
	}
	// Timestamps that stepped back must not make it end before it starts.
	if inc.End.Before(inc.Start) {
		inc.End = inc.Start.Add(time.Duration(f.end - f.start))
	}
	f.describeEnds(&inc)
	f.describeVolume(&inc)
	for _, b := range f.breaches {
		inc.Evidence = append(inc.Evidence, incident.Evidence{Detector: "threshold", Weight: evidenceWeight, Text: b.describe()})
	}
	whose := f.host.String()
	if f.total {
		whose = "total:" + f.group
	}
	return incident.Finding{Key: Origin + fmt.Sprintf("%s/%s/%d", inc.Direction, whose, f.detected), Incident: inc}
}

func (f *finding) describeEnds(inc *incident.Incident) {
	own, peer := hostPrefix(f.host), hostPrefix(f.all.peer.leader)
	if f.total {
		own = f.shares[f.network].name
	}
	lead := f.all.peer.votes / f.all.counts[packets]
	if f.side == inbound {
		inc.Direction, inc.Target = incident.Inbound, own
		if lead >= sourceLead {
			inc.Source = peer
		}
		return
	}
	inc.Direction, inc.Source, inc.Target = incident.Outbound, own, peer
	if lead < targetLead {
		inc.Target = netip.PrefixFrom(own.Addr(), 0).Masked()
	}
}

func (f *finding) describeVolume(inc *incident.Incident) {
	inc.Packets, inc.Bytes = uint64(f.sum[packets]), uint64(f.sum[bits]/8)
	inc.PeakPPS, inc.PeakBPS = uint64(f.peak[packets]), uint64(f.peak[bits])
	if span := f.end - f.start; span < second {
		seconds := meter.Seconds(max(span, shortestSpan))
		inc.PeakPPS, inc.PeakBPS = uint64(f.sum[packets]/seconds), uint64(f.sum[bits]/seconds)
	}

	step := int64(1) << f.timeline.shift
	inc.Timeline = incident.Timeline{Start: inc.Start.Add(-time.Duration(f.start % second)), StepSeconds: float64(step)}
	for i, n := range f.timeline.bins {
		inc.Timeline.PPS = append(inc.Timeline.PPS, math.Round(n/float64(min(step, f.timeline.seconds-int64(i)*step))))
	}
}

func (f *finding) protocol() string {
	if f.all.proto.votes < protocolLead*f.all.counts[packets] {
		return "mixed"
	}
	names := map[uint8]string{traffic.TCP: "tcp", traffic.UDP: "udp", traffic.ICMP: "icmp", traffic.ICMPv6: "icmp", traffic.GRE: "gre"}
	if name, ok := names[f.all.proto.leader]; ok {
		return name
	}
	return fmt.Sprintf("ip-%d", f.all.proto.leader)
}

var units = [quantities]func(float64) string{
	func(n float64) string { return incident.Count(n) + " packets/s" },
	incident.Bits,
	func(n float64) string { return incident.Count(n) + " new flows/s" },
}

func (b *breach) describe() string {
	r, peak := b.rule, b.peak
	peak.raise(&b.now.counts)
	var numbers []string
	for q, unit := range units {
		if !math.IsInf(r.limits[q], 1) {
			numbers = append(numbers, fmt.Sprintf("%s against a limit of %s", unit(peak[q]), unit(r.limits[q])))
		}
	}
	name, terms := fmt.Sprintf("rule %q", r.name), string(r.vector)+" traffic"
	if r.group != "" {
		name += fmt.Sprintf(" of group %q", r.group)
	}
	if r.total {
		terms += ", in total"
	}
	if r.seconds > 1 {
		terms += ", for " + incident.Duration(float64(r.seconds))
	}
	return fmt.Sprintf("%s (%s) is broken: %s", name, terms, strings.Join(numbers, "; "))
}
