package judge

import (
	"cmp"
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
	// With fewer than this, they are spared but give no estimate.
	tooFewToJudge = 10
	// An attack may creep up for this long before it is found.
	longestLeadIn = int64(time.Minute)
	// tailRate is the packets a second above which the attack's own kind, even long after its
	// end, is taken for its tail.
	tailRate = 1
)

// usuallyLegitimate are doubtful signals whose packets are mostly honest, even during an attack.
var usuallyLegitimate = flow.SetOf(flow.Stream, flow.HTTPRequest, flow.DNSQuery, flow.Handshake)

func (d *dossier) during(t int64) bool {
	return t >= d.start-meter.TickLength && t <= d.end+companionSlack
}

func (j *Judge) unproved(d *dossier, k *meter.Kept) bool {
	return k.Signal.Doubtful() && !j.vindicated(d, k.Key, k.Signal)
}

// forgetAttack takes the attack's own packets out of the meter's samples, where they would pass
// for peacetime. The meter kept them before the attack was found, or after it fell under the floors.
func (j *Judge) forgetAttack(d *dossier, attack []sample) {
	signals, found := d.signals(), d.found()
	flows, sources := map[uint64]bool{}, map[traffic.Addr]bool{}
	for _, s := range attack {
		flows[s.key.Flow()], sources[s.Src] = true, true
	}

	var trustedUntil int64
	j.meter.Sift(d.target, func(k *meter.Kept) bool {
		if trustedUntil == 0 {
			trustedUntil = d.start - min(max((d.start-k.Time)/2, second), longestLeadIn)
		}
		c := d.senders[k.Src]
		switch hostile := c.hostile > c.ordinary; {
		case hostile && d.kind == incident.Exhaustion && k.Time >= d.start-longestLeadIn:
			return false // a slow attack opens its connections well before they can be seen to stall
		case k.Time < trustedUntil:
			return true
		case hostile, flows[k.Key.Flow()]:
			return false
		case !j.unproved(d, k):
			return true
		case d.during(k.Time):
			// Other doubtful packets may be either, and so are no witnesses.
			return !signals.Has(k.Signal) && usuallyLegitimate.Has(k.Signal)
		default:
			// Companions come only with the attack, but its vectors may run on more slowly.
			apart := k.Time > d.end+2*second && !sources[k.Src]
			return !signals.Has(k.Signal) || !found.Has(k.Signal) && apart
		}
	})
}

// addLegitimate sorts the meter's samples of the target into peacetime and bystanders.
func (j *Judge) addLegitimate(problem *mine.Problem, d *dossier) {
	found := d.found()
	var first, last int64
	var lookalikes []traffic.Sample
	var lookalikePackets float64
	j.meter.Sift(d.target, func(k *meter.Kept) bool {
		switch {
		case d.during(k.Time):
			problem.Bystanders = append(problem.Bystanders, k.Sample)
		case k.Time > d.end && found.Has(k.Signal) && j.unproved(d, k):
			lookalikes = append(lookalikes, k.Sample)
			lookalikePackets += float64(k.Weight)
		default:
			problem.Peacetime = append(problem.Peacetime, k.Sample)
			first, last = cmp.Or(first, k.Time), k.Time
		}
		return true
	})
	problem.PeacetimeSeconds = meter.Seconds(max(min(last, d.start)-first, 0) + max(last-max(first, d.end), 0))
	if lookalikePackets <= tailRate*meter.Seconds(j.meter.Now()-d.end) {
		problem.Peacetime = append(problem.Peacetime, lookalikes...)
	}

	if len(problem.Peacetime) < minPeacetime && d.target.IsSingleIP() && !d.remote {
		j.borrowPeacetime(problem, d)
	}
	if len(problem.Peacetime) < tooFewToJudge {
		problem.Peacetime, problem.Bystanders = nil, append(problem.Bystanders, problem.Peacetime...)
	}
}

// borrowPeacetime adds what the target's neighbours received in conversations before the attack.
func (j *Judge) borrowPeacetime(problem *mine.Problem, d *dossier) {
	victim := traffic.AddrFrom(d.target.Addr())
	j.meter.Sift(j.subnetOf(d.target), func(k *meter.Kept) bool {
		if k.Dst != victim && k.Time < d.start-second && !j.unproved(d, k) {
			borrowed := k.Sample
			borrowed.Dst = victim
			problem.Peacetime = append(problem.Peacetime, borrowed)
			problem.PeacetimeSeconds = max(problem.PeacetimeSeconds, meter.Seconds(d.start-k.Time))
		}
		return true
	})
}

// thinned returns at most limit of the samples, evenly spaced, with their weights raised.
func thinned(samples []traffic.Sample, limit int) []traffic.Sample {
	n := len(samples)
	if n <= limit {
		return samples
	}
	for i := range limit {
		samples[i] = samples[i*n/limit]
		samples[i].Weight *= float32(n) / float32(limit)
	}
	return samples[:limit]
}
