package judge

import (
	"strings"
	"time"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/meter"
	"github.com/weir/weir/internal/rule/mine"
	"github.com/weir/weir/internal/traffic"
)

const (
	maxLegitimate = 20_000
	// With fewer peacetime samples than this, a host borrows those of its subnet.
	minPeacetime = 200
	// An attack may creep up for this long before it is found.
	longestLeadIn = int64(time.Minute)
)

// usuallyLegitimate are doubtful signals whose packets are mostly honest, even during an attack.
var usuallyLegitimate = flow.SetOf(flow.Stream, flow.HTTPRequest, flow.DNSQuery, flow.Handshake)

// rules mines the filters for a dossier's attack.
func (j *Judge) rules(d *dossier, attack, vindicated []sample) []incident.Rule {
	problem := mine.Problem{Target: d.target, Culprits: d.senders.culprits()}
	var packets, usual float64
	for _, s := range d.strands {
		packets, usual = packets+s.packets, usual+s.usual
	}
	problem.Lookalikes = min(max(usual-float64(len(vindicated))*d.samples.weight, 0)/packets, 0.9)
	for _, s := range attack {
		problem.Attack = append(problem.Attack, s.Sample)
	}
	for _, s := range vindicated {
		problem.Bystanders = append(problem.Bystanders, s.Sample)
	}
	j.addLegitimate(&problem, d, attack)

	var rules []incident.Rule
	for _, p := range mine.Rules(problem) {
		flowSpec, _ := p.Rule.FlowSpec() // the miner's note names a term that FlowSpec lacks
		note := p.Note
		if attack[0].Has(traffic.MarkTunnelled) {
			note = strings.TrimSpace(note + " The attack came inside a tunnel: apply the rule where the tunnel ends.")
		}
		rules = append(rules, incident.Rule{
			ID: p.Rule.ID(), Action: p.Rule.Action.String(), LimitPPS: p.Rule.LimitPPS, Description: p.Rule.String(),
			Tcpdump: p.Rule.Tcpdump(p.Framing), Nftables: p.Rule.Nftables(), FlowSpec: flowSpec,
			AttackShare: rounded(p.AttackShare), Collateral: p.Collateral, CollateralIsBound: p.CollateralIsBound, Note: note,
		})
	}
	return rules
}

// addLegitimate sorts the meter's samples of the target into peacetime and bystanders. It also
// has the meter forget the attack's own, which would otherwise pass for peacetime next time.
func (j *Judge) addLegitimate(problem *mine.Problem, d *dossier, attack []sample) {
	signals := d.signals()
	flows := map[uint64]bool{}
	for _, s := range attack {
		flows[s.key.Flow()] = true
	}

	var trustedUntil, first, last int64
	j.meter.Sift(d.target, func(k *meter.Kept) bool {
		if first == 0 {
			first = k.Time
			trustedUntil = d.start - min(max((d.start-first)/2, second), longestLeadIn)
		}
		during := k.Time >= d.start-meter.TickLength && k.Time <= d.end+companionSlack
		c := d.senders[k.Src]
		hostile := c.hostile > c.ordinary
		if k.Time >= trustedUntil || hostile && k.Time >= d.start-longestLeadIn {
			unproved := k.Signal.Doubtful() && !j.vindicated(d, k.Key, k.Signal)
			switch {
			case flows[k.Key.Flow()], hostile, unproved && signals.Has(k.Signal):
				return false
			case unproved && during && !usuallyLegitimate.Has(k.Signal):
				return true // it may be either, so it is no witness
			}
		}
		if during {
			problem.Bystanders = append(problem.Bystanders, k.Sample)
		} else {
			problem.Peacetime = append(problem.Peacetime, k.Sample)
			last = k.Time
		}
		return true
	})
	if len(problem.Peacetime) > 0 {
		first = problem.Peacetime[0].Time
		problem.PeacetimeSeconds = meter.Seconds(max(min(last, d.start)-first, 0) + max(last-max(first, d.end), 0))
	}

	if len(problem.Peacetime) < minPeacetime && d.target.IsSingleIP() && !d.remote {
		j.borrowPeacetime(problem, d)
	}
	problem.Peacetime, problem.Bystanders = thinned(problem.Peacetime), thinned(problem.Bystanders)
}

// borrowPeacetime adds what the target's neighbours received in conversations before the attack.
func (j *Judge) borrowPeacetime(problem *mine.Problem, d *dossier) {
	victim := traffic.AddrFrom(d.target.Addr())
	j.meter.Sift(j.subnetOf(d.target), func(k *meter.Kept) bool {
		if k.Dst != victim && k.Time < d.start-second && (!k.Signal.Doubtful() || j.meter.Vindicated(k.Key, k.Signal)) {
			borrowed := k.Sample
			borrowed.Dst = victim
			problem.Peacetime = append(problem.Peacetime, borrowed)
			problem.PeacetimeSeconds = max(problem.PeacetimeSeconds, meter.Seconds(d.start-k.Time))
		}
		return true
	})
}

// thinned returns at most maxLegitimate of the samples, evenly spaced, with their weights raised.
func thinned(samples []traffic.Sample) []traffic.Sample {
	n := len(samples)
	if n <= maxLegitimate {
		return samples
	}
	for i := range maxLegitimate {
		samples[i] = samples[i*n/maxLegitimate]
		samples[i].Weight *= float32(n) / maxLegitimate
	}
	return samples[:maxLegitimate]
}
