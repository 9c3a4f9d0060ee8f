package scenario

import (
	"net/netip"
	"time"

	"github.com/weir/weir/internal/traffic"
)

// plan is a scenario's sources, and what the truth will say of them.
type plan struct {
	*world
	Options // with the defaults filled in
	dice
	sources  []source
	networks []netip.Prefix
	assault  assault
	label    Attack
}

func newPlan(r *recipe, o Options) *plan {
	w := newWorld(o.Seed, o.IPv6, o.Background)
	p := &plan{world: w, Options: o, dice: newDice(o.Seed, r.Name), networks: []netip.Prefix{w.own}}
	p.assault = assault{world: w, dice: p.dice, targets: only(w.victim), fixedTuple: o.FixedTuple}
	p.label = Attack{Kind: KindFlood, Target: hostPrefix(w.victim.addr)}
	r.cast(p)
	return p
}

func hostPrefix(a traffic.Addr) netip.Prefix {
	return netip.PrefixFrom(a.Netip(), a.Netip().BitLen())
}

// peace has the victim play a role from before the capture to its end.
func (p *plan) peace(r role) {
	p.background(withChores(p.world, only(p.victim), r(p.world, only(p.victim))))
}

func (p *plan) background(m mix) {
	for _, in := range m.scaled(p.Background) {
		p.sources = append(p.sources, source{behaviour: in.behaviour, rate: in.weight, from: AlreadyRunning, to: p.Duration})
	}
}

// event adds a source that runs for the span of the attack or surge, at a share of its rate.
func (p *plan) event(b behaviour, share float64, e envelope, attack bool) {
	p.sources = append(p.sources, source{b, p.Rate * share, p.Start, p.eventEnd(), e, attack})
}

func (p *plan) eventEnd() time.Duration { return min(max(0, p.Start)+p.Length, p.Duration) }

// attack adds vectors that share the rate equally.
func (p *plan) attack(e envelope, names ...string) {
	for _, name := range names {
		v := vectorNamed(name)
		p.event(v.build(&p.assault), 1/float64(len(names)), e, true)
		if v.labels == nil {
			v.labels = []string{name}
		}
		p.label.Vectors = append(p.label.Vectors, v.labels...)
		if v.holdingRate > 0 {
			p.label.Kind = KindExhaustion
		}
	}
}

func (p *plan) commonVector() string {
	return oneOf(p.dice, "syn-flood", "udp-flood", "ntp-reflection", "ack-flood", "cldap-reflection")
}

func rising(over time.Duration) envelope {
	return func(t time.Duration) float64 { return float64(t) / float64(over) }
}

func castMultiVector(p *plan) {
	p.peace(webServer)
	p.attack(nil,
		oneOf(p.dice, "syn-flood", "syn-flood", "ack-flood"),
		oneOf(p.dice, "ntp-reflection", "dns-reflection", "ssdp-reflection", "cldap-reflection"),
		oneOf(p.dice, "udp-flood", "icmp-flood", "gre-flood"))
}

func castPulses(p *plan) {
	p.peace(webServer)
	on, off := p.during(500*time.Millisecond, 1200*time.Millisecond), p.during(3*time.Second, 6*time.Second)
	p.attack(func(t time.Duration) float64 {
		if t%(on+off) < on {
			return 1
		}
		return 0
	}, p.commonVector())
}

func castRamp(p *plan) {
	p.peace(webServer)
	p.attack(rising(p.Length*9/10+1), p.commonVector())
}

func castCarpetBombing(p *plan) {
	p.peace(busySubnet)
	p.label.Target = oneOf(p.dice, p.subnet, p.subnet, p.own)
	p.assault.targets, p.assault.spread = p.anyIn(p.label.Target), true
	p.attack(nil, oneOf(p.dice, "syn-flood", "udp-flood", "ntp-reflection", "cldap-reflection", "synack-reflection"))
}

func castOutboundFlood(p *plan) {
	p.peace(busySubnet)
	target := p.remote(p.Uint64(), serverStacks)
	p.assault.targets, p.label.Target = only(target), hostPrefix(target.addr)
	p.assault.insiders, p.label.Source = only(p.victim), hostPrefix(p.victim.addr)
	if bots := oneOf(p.dice, 1, 5, 20); bots > 1 {
		p.assault.insiders = func(s *session) host { return s.ownHost(10 + s.IntN(bots)*(240/bots)) }
		p.label.Source = p.subnet
	}
	p.attack(nil, oneOf(p.dice, "syn-flood", "udp-flood"))
}

func castDemo(p *plan) {
	p.peace(webAndNameServer)
	if p.Start > 0 {
		p.sources = append(p.sources, source{
			behaviour: downloads(only(p.victim), p.sites()), rate: 12 * p.Background, from: p.Start / 2, to: p.Start * 5 / 8,
		})
	}
	p.attack(nil, "ntp-reflection", "syn-flood")
}

func castDownload(transfer func(clients, servers picker) behaviour) func(*plan) {
	return func(p *plan) {
		p.peace(workstation)
		p.event(transfer(only(p.victim), p.population("mirrors", 2, serverStacks)), 1, nil, false)
	}
}

func castFlashCrowd(p *plan) {
	p.peace(webServer)
	crowd := either(0.3, behindNAT(p.regulars("NAT pools", 24, serverStacks)), p.strangers(userStacks))
	var onset envelope
	if p.Start > 0 {
		onset = rising(p.during(100*time.Millisecond, 2*time.Second))
	}
	p.event(browsing(p.world, crowd, only(p.victim), 0.9), 1, onset, false)
}
