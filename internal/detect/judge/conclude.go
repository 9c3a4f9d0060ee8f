package judge

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/meter"
	"github.com/weir/weir/internal/traffic"
)

const (
	// A port, or a protocol, stands out from this share of the attack's packets.
	portShare, protocolShare = 0.1, 0.7
	// sourceShare of the packets must come from one subnet for it to be named as the source.
	sourceShare = 0.9
	topSources  = 5
	// A vector is named from this share of the packets. Below it, a window was just misread.
	vectorShare = 0.01
)

// conclude adds a dossier's incident to those that have ended, unless hindsight shows that there
// was none.
func (j *Judge) conclude(d *dossier, closing []*dossier) {
	u, ok := j.sortSamples(d)
	if !ok || j.explainedByAttack(d, closing) {
		j.withdraw(d)
		return
	}
	inc := j.describe(u)
	if d.deservesRules() {
		j.forgetAttack(d, u.attack)
		u.place = len(j.closed)
		j.unmined = append(j.unmined, u)
	}
	if j.following {
		j.report(d, inc, incident.Ended)
	} else {
		j.closed = append(j.closed, inc)
		j.kept[d.severity]++
	}
	d.timeline, d.samples.kept = timeline{}, nil
}

// sortSamples parts a dossier's samples by hindsight, and reports whether an incident remains.
func (j *Judge) sortSamples(d *dossier) (unmined, bool) {
	attack, vindicated := make([]sample, 0, len(d.samples.kept)), []sample(nil)
	for _, s := range d.samples.kept {
		s.Weight = float32(d.samples.weight)
		if d.kind != incident.Anomaly && j.vindicated(d, s.key, s.signal) {
			vindicated = append(vindicated, s)
		} else {
			attack = append(attack, s)
		}
	}
	// When most of the flows went on to be conversations, the clients were only slow.
	return unmined{dossier: d, attack: attack, vindicated: vindicated}, d.start != 0 && len(attack) > len(vindicated)
}

func (j *Judge) describe(u unmined) incident.Incident {
	d, clock := u.dossier, &j.meter.Calendar
	inc := incident.Incident{
		Kind: d.kind, Severity: d.severity, Direction: incident.Inbound, Target: d.target,
		Start: clock.Wall(d.start), Detected: clock.Wall(max(d.detected, d.start)), End: clock.Wall(d.end),
		Patterns: []string{}, Rules: []incident.Rule{}, Sources: uint64(d.sources),
	}
	if d.transit {
		inc.Direction = incident.Transit
	} else if d.remote {
		inc.Direction = incident.Outbound
	}
	if !d.target.IsSingleIP() && d.kind != incident.Anomaly {
		inc.Patterns = append(inc.Patterns, incident.CarpetBombing)
	}
	d.describeVectors(&inc)
	if inc.Kind == incident.Flood {
		inc.Patterns = append(inc.Patterns, d.timeline.patterns(d.start, d.end)...)
	}
	// Timestamps that stepped back must not make it end, or be detected, before it starts.
	if inc.End.Before(inc.Start) {
		inc.End = inc.Start.Add(time.Duration(d.end - d.start))
	}
	if inc.Detected.Before(inc.Start) {
		inc.Detected = inc.Start.Add(time.Duration(d.detected - d.start))
	}
	d.describeVolume(&inc)
	describeSamples(&inc, u.attack)
	inc.ID = inc.Hash()
	return inc
}

// vindicated reports whether a sampled packet has since proved ordinary. Looking like a session
// is not enough when such streams are part of the attack.
func (j *Judge) vindicated(d *dossier, k flow.Key, signal flow.Signal) bool {
	if signal == flow.Datagram && d.strands[flow.Stream].packets > 0 {
		signal = flow.Stream
	}
	return j.meter.Vindicated(k, signal)
}

// explainedByAttack reports whether a notice is only the first sign, or a side effect, of an attack.
func (j *Judge) explainedByAttack(d *dossier, closing []*dossier) bool {
	if d.severity == incident.Attack {
		return false
	}
	return slices.ContainsFunc(slices.Concat(j.open, closing), func(o *dossier) bool {
		return o.severity == incident.Attack && o.target.Overlaps(d.target) &&
			d.start <= o.lastSign+2*second && min(o.detected, cmp.Or(o.start, o.detected)) <= d.end+2*second &&
			(d.kind != incident.Anomaly || d.signals()&o.signals() != 0 || d.start >= o.start-second)
	})
}

// deservesRules is true of attacks, and of notices that only caution keeps from being attacks.
func (d *dossier) deservesRules() bool {
	return slices.ContainsFunc(d.strands[:], func(s strand) bool { return s.best != nil && s.best.score >= attackScore })
}

var countedAs = map[flow.Signal]string{
	flow.HTTPRequest: "requests", flow.Handshake: "handshakes", flow.Trickle: "stalled segments", flow.ClosedWindow: "stalled segments",
}

// describeVectors lists the vectors and their evidence, the largest first.
func (d *dossier) describeVectors(inc *incident.Incident) {
	var total, primary float64
	var signals []flow.Signal
	for signal, s := range d.strands {
		total += s.packets
		if !(d.companions | d.preludes).Has(flow.Signal(signal)) {
			primary += s.packets
		}
		if s.best != nil {
			signals = append(signals, flow.Signal(signal))
		}
	}
	slices.SortStableFunc(signals, func(a, b flow.Signal) int { return cmp.Compare(d.strands[b].packets, d.strands[a].packets) })

	for _, signal := range signals {
		s := d.strands[signal]
		// A companion is a vector of its own only if it rivals what it came with.
		if d.companions.Has(signal) && (s.packets < primary/2 || signal == flow.Fragment && d.vectors["fragments"] > 0) ||
			d.preludes.Has(signal) && s.packets < 3*primary {
			for _, v := range s.best.vectors {
				d.vectors[v] -= s.packets
			}
			continue
		}
		inc.Counted = cmp.Or(inc.Counted, countedAs[signal], "packets")
		if s.best.kind == incident.Flood {
			inc.Kind = incident.Flood
		}
		for _, v := range s.best.vectors {
			d.vectors[v] = max(d.vectors[v], vectorShare*total)
		}
		for _, e := range s.best.evidence {
			if !slices.Contains(inc.Evidence, e) {
				inc.Evidence = append(inc.Evidence, e)
			}
		}
	}
	maps.DeleteFunc(d.vectors, func(_ string, packets float64) bool { return packets < vectorShare*total })
	inc.Vectors = largestFirst(d.vectors, cmp.Compare[string])
}

func largestFirst[K comparable](counts map[K]float64, tie func(a, b K) int) []K {
	return slices.SortedFunc(maps.Keys(counts), func(a, b K) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), tie(a, b))
	})
}

func (d *dossier) describeVolume(inc *incident.Incident) {
	packets, bytes := d.timeline.total()
	inc.Packets, inc.Bytes = uint64(math.Round(packets)), uint64(math.Round(bytes))
	peak := d.timeline.busiestSecond()
	if length := d.end - d.start; length < second {
		seconds := meter.Seconds(max(length, finestStep))
		peak = bin{float32(packets / seconds), float32(bytes / seconds)}
	}
	inc.PeakPPS, inc.PeakBPS = uint64(peak.packets+0.5), uint64(8*peak.bytes)

	pps, step := d.timeline.rates(d.start, d.end, reportSteps)
	for i := range pps {
		pps[i] = math.Round(pps[i])
	}
	inc.Timeline = incident.Timeline{Start: inc.Start, StepSeconds: meter.Seconds(step), PPS: pps}
}

func describeSamples(inc *incident.Incident, samples []sample) {
	share := 1 / float64(len(samples))
	protocols, ports, senders := map[string]float64{}, map[uint16]float64{}, map[traffic.Addr]float64{}
	addrs := make([]traffic.Addr, len(samples))
	for i := range samples {
		s := &samples[i]
		protocols[protocolName(&s.Record)] += share
		if s.Has(traffic.MarkTransport) && (s.Proto == traffic.TCP || s.Proto == traffic.UDP) {
			ports[s.DstPort] += share
		}
		senders[s.Src] += share
		addrs[i] = s.Src
	}

	inc.Protocol = largestFirst(protocols, cmp.Compare[string])[0]
	if protocols[inc.Protocol] < protocolShare {
		inc.Protocol = "mixed"
	}
	maps.DeleteFunc(ports, func(_ uint16, share float64) bool { return share < portShare })
	inc.Ports = append([]uint16{}, largestFirst(ports, cmp.Compare[uint16])...)

	if from := cover(addrs, sourceShare); from.IsValid() && (from.Bits() >= subnetBits(from.Addr()) || inc.Direction == incident.Outbound && from.Bits() >= blockBits(from.Addr())) {
		inc.Source = from
	}
	// Among spoofed sources, the top ones are whichever were sampled twice.
	maps.DeleteFunc(senders, func(_ traffic.Addr, sent float64) bool { return sent < max(0.005, min(3.5*share, 0.5)) })
	inc.TopSources = []incident.Source{}
	for _, a := range largestFirst(senders, traffic.Addr.Compare)[:min(len(senders), topSources)] {
		inc.TopSources = append(inc.TopSources, incident.Source{Prefix: host(a), Share: rounded(senders[a])})
	}
}

func rounded(share float64) float64 { return math.Round(share*1e4) / 1e4 }

func protocolName(r *traffic.Record) string {
	switch {
	case r.Proto == traffic.TCP:
		return "tcp"
	case r.Proto == traffic.UDP:
		return "udp"
	case r.IsICMP():
		return "icmp"
	case r.Proto == traffic.GRE:
		return "gre"
	default:
		return fmt.Sprintf("ip-%d", r.Proto)
	}
}
