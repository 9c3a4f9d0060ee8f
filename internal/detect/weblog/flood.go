package weblog

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/traffic"
)

// Origin begins the keys of the findings.
const Origin = "logs/"

const (
	maxSteps       = 60
	maxRuleSources = 1024
	topSources     = 5
)

const ruleNote = "The addresses come from the access log. If they are those of a proxy or CDN, the rule shuts out " +
	"every visitor behind them; if the server logs the clients of a proxy, apply it at the proxy."

// flood gathers sightings. It is no finding until it has a severity.
type flood struct {
	severity incident.Severity
	// suspect is set while it is an attack, or about to be.
	suspect                        bool
	ticks, attackTicks             int // in a row
	start, detected, end, reported time.Time
	target                         netip.Prefix

	requests, peak float64
	sources        int
	bins           []float64
	step           float64 // in seconds
	senders        map[netip.Addr]float64
	ports          []uint16
	evidence       []incident.Evidence
	// evidenceRate is that of the sighting that the evidence is from.
	evidenceRate float64
}

func (f *flood) add(v *sighting, ports []uint16, from, now time.Time) {
	f.suspect = f.severity == incident.Attack || v != nil && v.attack
	if v == nil || !v.attack {
		f.attackTicks = 0
	}
	if v == nil {
		return
	}
	f.ticks++
	if v.attack {
		f.attackTicks++
	}
	f.end, f.requests, f.peak, f.sources = now, f.requests+v.requests, max(f.peak, v.rate), max(f.sources, len(v.members))
	f.spread(v.requests, from.Sub(f.start).Seconds(), now.Sub(f.start).Seconds())

	switch enough := f.requests >= minRequests; {
	case enough && f.attackTicks >= minTicks && f.severity != incident.Attack:
		f.severity, f.detected, f.evidenceRate = incident.Attack, now, 0
		clear(f.senders) // those of a notice may be innocent
	case enough && f.ticks >= minTicks && f.severity == "" && !v.attack:
		f.severity, f.detected = incident.Notice, now
	}
	if v.rate >= f.evidenceRate {
		f.evidence, f.evidenceRate = v.evidence, v.rate
	}
	for i, addr := range v.members {
		if len(f.senders) < maxClients || f.senders[addr] > 0 {
			f.senders[addr] += v.sent[i]
		}
	}
	for _, port := range ports {
		if len(f.ports) < maxPorts && !slices.Contains(f.ports, port) {
			f.ports = append(f.ports, port)
		}
	}
}

// spread adds requests to the timeline between two times, in seconds from the start. Its steps double as it grows.
func (f *flood) spread(requests, from, to float64) {
	for to > maxSteps*f.step {
		wide := make([]float64, (len(f.bins)+1)/2)
		for i, n := range f.bins {
			wide[i/2] += n
		}
		f.bins, f.step = wide, 2*f.step
	}
	for i := int(from / f.step); float64(i)*f.step < to; i++ {
		f.bins = append(f.bins, make([]float64, max(i+1-len(f.bins), 0))...)
		f.bins[i] += requests * (min(to, float64(i+1)*f.step) - max(from, float64(i)*f.step)) / (to - from)
	}
}

func (f *flood) finding(hosts []netip.Prefix, state incident.State) incident.Finding {
	senders := slices.SortedFunc(maps.Keys(f.senders), func(a, b netip.Addr) int {
		return cmp.Or(cmp.Compare(f.senders[b], f.senders[a]), a.Compare(b))
	})
	if !f.target.IsValid() {
		// A machine with no other address serves its loopback.
		f.target = single(netip.AddrFrom4([4]byte{127, 0, 0, 1}))
		if own, ok := hostFor(hosts, senders[0].Is6()); ok {
			f.target = own
		} else if len(hosts) > 0 {
			f.target = single(hosts[0].Addr())
		}
	}
	inc := incident.Incident{
		Kind: incident.Flood, Severity: f.severity, Direction: incident.Inbound, Target: f.target, State: state,
		Vectors: []string{"http-flood"}, Patterns: []string{}, Protocol: "tcp",
		Ports: append([]uint16{}, slices.DeleteFunc(slices.Sorted(slices.Values(f.ports)), func(p uint16) bool { return p == 0 })...),
		Start: f.start.UTC(), Detected: f.detected.UTC(), End: f.end.UTC(),
		Counted: "requests", Packets: uint64(f.requests), PeakPPS: uint64(math.Round(f.peak)),
		Timeline: incident.Timeline{Start: f.start.UTC(), StepSeconds: f.step},
		Sources:  uint64(f.sources), TopSources: []incident.Source{}, Evidence: slices.Clone(f.evidence), Rules: []incident.Rule{},
	}
	for i, n := range f.bins {
		filled := min(f.step, f.end.Sub(f.start).Seconds()-float64(i)*f.step)
		inc.Timeline.PPS = append(inc.Timeline.PPS, math.Round(n/filled))
	}
	var total float64
	for _, n := range f.senders {
		total += n
	}
	for _, addr := range senders[:min(len(senders), topSources)] {
		if share := f.senders[addr] / total; share >= 0.01 {
			inc.TopSources = append(inc.TopSources, incident.Source{Prefix: sourceOf(addr), Share: rounded(share)})
		}
	}
	if f.senders[senders[0]] >= 0.9*total {
		inc.Source = sourceOf(senders[0])
	}
	for _, is6 := range []bool{false, true} {
		if own, ok := hostFor(hosts, is6); ok && f.severity == incident.Attack {
			inc.Rules = append(inc.Rules, f.propose(own, inc.Ports, total)...)
		}
	}
	return incident.Finding{Key: Origin + fmt.Sprintf("%s/%d", f.target.Addr(), f.start.UnixNano()), Incident: inc}
}

func hostFor(hosts []netip.Prefix, is6 bool) (netip.Prefix, bool) {
	i := slices.IndexFunc(hosts, func(p netip.Prefix) bool { return p.Addr().Is6() == is6 })
	if i < 0 {
		return netip.Prefix{}, false
	}
	return single(hosts[i].Addr()), true
}

// propose returns a rule that drops the senders of the target's IP version, if there are few enough.
func (f *flood) propose(target netip.Prefix, ports []uint16, total float64) []incident.Rule {
	if slices.Contains(f.ports, 0) || len(ports) == 0 {
		ports = slices.Concat(ports, []uint16{80, 443}) // the log does not say
	}
	r := rule.Rule{
		Match:  rule.Match{Dst: target, Protocols: rule.Values(traffic.TCP), DstPorts: rule.Values(ports...)},
		Action: rule.Drop,
	}
	var matched float64
	for addr, n := range f.senders {
		if addr.Is6() == target.Addr().Is6() {
			r.Sources, matched = append(r.Sources, sourceOf(addr)), matched+n
		}
	}
	if len(r.Sources) == 0 || len(r.Sources) > maxRuleSources {
		return nil
	}
	slices.SortFunc(r.Sources, netip.Prefix.Compare)
	flowSpec, err := r.FlowSpec()
	if err != nil {
		return nil // the rule is not valid, for FlowSpec has all its terms
	}
	return []incident.Rule{{
		Value: r, SourcesProven: true,
		ID: r.ID(), Action: r.Action.String(), Description: r.String(), Tcpdump: r.Tcpdump(traffic.Framing{}),
		Nftables: r.Nftables(), FlowSpec: flowSpec, AttackShare: rounded(matched / total), Note: ruleNote,
	}}
}

func rounded(share float64) float64 { return math.Round(1000*share) / 1000 }
