// Package mine finds the narrowest rules that stop an attack, from samples of it and of the
// traffic that must be spared.
package mine

import (
	"math"
	"net/netip"
	"slices"

	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/traffic"
)

// Problem is what is known of one attack on one target.
type Problem struct {
	Target netip.Prefix
	// Attack is up to 4,096 uniform samples of the packets held to be the attack, maybe of
	// several vectors. A few are legitimate packets that look the same.
	Attack []traffic.Sample
	// Lookalikes is the estimated share of Attack, from 0 to 1, that is such ordinary traffic.
	// The rest is the excess.
	Lookalikes float64
	// Peacetime is up to 20,000 weighted samples of traffic to the target before or after the
	// attack. It may be empty.
	Peacetime []traffic.Sample
	// Bystanders is weighted samples, taken during the attack, of traffic that is not part of it.
	// It may be empty.
	Bystanders []traffic.Sample
	// PeacetimeSeconds is how long the peacetime samples span.
	PeacetimeSeconds float64
	// Culprits are sources known to attack over finished TCP handshakes, so that they are not
	// spoofed, each with a measure of how much it sent.
	Culprits map[traffic.Addr]int
	// Wary is for rules that may be applied with nobody looking. Sources that could be forged are
	// then at most limited, and a limit spares the regular peers.
	Wary bool
	// Portable keeps drops to the terms that FlowSpec has.
	Portable bool
}

// Proposal is a rule and what it is expected to do.
type Proposal struct {
	Rule rule.Rule
	// Framing is that of the attack packets that the rule matches, for Rule.Tcpdump.
	Framing traffic.Framing
	// AttackShare is the share of the excess that this rule matches and no earlier one does.
	AttackShare float64
	// Collateral is the share of legitimate packets that the rule matches. It is nil when there
	// are no peacetime samples.
	Collateral *float64
	// CollateralIsBound says that none of n samples matched, and Collateral is the bound 3/n.
	CollateralIsBound bool
	// SourcesProven says that the rule names culprits.
	SourcesProven bool
	// Note says in plain words what else the operator should know, such as why the rule is a
	// limit and not a drop.
	Note string
}

const (
	maxRules = 8
	// Shares of the excess: what the rules aim at, the least that one must add, and the coverage
	// above which the rest is not worth a limit, which always costs legitimate packets.
	aim          = 0.99
	minGainShare = 0.01
	goodEnough   = 0.97
)

// Rules proposes the rules that together stop the attack: at least one, unless Attack is empty.
// Drop rules come first. The same problem always gives the same proposals.
func Rules(p Problem) []Proposal {
	if len(p.Attack) == 0 {
		return nil
	}
	m := newMiner(&p)
	for _, f := range m.families {
		if len(p.Culprits) > 0 && f.kind == tcp {
			m.mineCulprits(f)
		}
		if p.Wary {
			f.forgetSources()
		} else if m.wantsDrop() {
			m.chooseHeavySources(f)
		}
	}
	m.mineDrops(true)
	if !p.Portable {
		m.mineDrops(false)
	}
	for _, f := range m.families {
		if p.Wary && m.wantsLimit() {
			m.chooseHeavySources(f)
		}
	}
	m.mineLimits()
	return m.proposals()
}

// miner is the state of one call of Rules. Amounts of attack are counted in samples.
type miner struct {
	problem  *Problem
	ledger   *ledger
	families []*family
	findings []finding
	tally    tally
	work     int

	excess  float64
	covered int
	minGain int
}

func newMiner(p *Problem) *miner {
	m := &miner{problem: p, ledger: newLedger(p)}
	// However many are said to be ordinary, something raised the alarm.
	const mostLookalikes = 0.95
	m.excess = float64(len(p.Attack))
	if p.Lookalikes > 0 {
		m.excess *= 1 - min(p.Lookalikes, mostLookalikes)
	}
	m.minGain = int(math.Ceil(minGainShare * m.excess))

	var attack [numKinds][]*traffic.Sample
	isForTarget := inside(p.Target)
	for i := range p.Attack {
		if s := &p.Attack[i]; isForTarget(s.Dst) {
			attack[kindOf(s)] = append(attack[kindOf(s)], s)
		}
	}
	for k, samples := range attack {
		if len(samples) >= m.minGain {
			m.families = append(m.families, m.newFamily(kind(k), samples))
		}
	}
	return m
}

func (m *miner) newFamily(k kind, attack []*traffic.Sample) *family {
	witnesses, target := m.ledger.witnesses[k], m.problem.Target.Masked()
	spared := make([]*traffic.Sample, len(witnesses))
	for i, w := range witnesses {
		spared[i] = w.Sample
	}
	f := &family{
		kind: k, target: target, attack: newTable(attack), spared: newTable(spared),
		studied:  rowsWhere(len(witnesses), func(row int) bool { return !witnesses[row].heldOut }),
		standIns: standInsFor(k, target.Addr().Is6()),
	}
	f.left = f.attack.every
	if k == tcp {
		f.services = m.servedPorts(f)
	}
	return f
}

func (m *miner) uncovered() float64 { return m.excess - float64(m.covered) }

func (m *miner) covers(share float64) bool { return float64(m.covered) >= share*m.excess }

// wantsDrop keeps the last place for a limit, unless none would be needed.
func (m *miner) wantsDrop() bool {
	return !m.covers(aim) && (len(m.findings) < maxRules-1 || len(m.findings) < maxRules && m.covers(goodEnough))
}

func (m *miner) wantsLimit() bool { return !m.covers(goodEnough) && len(m.findings) < maxRules }

// largest returns the family with most left of the attack, or nil if none has enough.
func (m *miner) largest(families []*family) *family {
	if len(families) == 0 {
		return nil
	}
	f := slices.MaxFunc(families, func(a, b *family) int { return a.left.count() - b.left.count() })
	if f.left.count() < m.minGain {
		return nil
	}
	return f
}

func (m *miner) mineDrops(portable bool) {
	open := slices.Clone(m.families)
	for f := m.largest(open); f != nil && m.wantsDrop(); f = m.largest(open) {
		if !portable && f.kind == udp {
			f.choosePayload()
		}
		n := m.bestDrop(f, portable)
		if n == nil {
			open = slices.DeleteFunc(open, func(other *family) bool { return other == f })
			continue
		}
		hits := f.spared.matching(&n.terms)
		if !m.ledger.tolerates(f.kind, hits) {
			// The held-out samples refute the rule. Safety comes first, so search again with them.
			f.studied, m.ledger.peeked = f.spared.every, true
			continue
		}
		m.ledger.lost, _ = m.ledger.with(f.kind, hits)
		m.accept(f, &n.terms, rule.Drop, "")
	}
}

const cannotSeparate = "header fields cannot separate this part of the attack from legitimate traffic"

func (m *miner) mineLimits() {
	for f := m.largest(m.families); f != nil && m.wantsLimit(); f = m.largest(m.families) {
		n := m.narrowestCover(f)
		note := cannotSeparate
		switch {
		case n.threatened != 0 && f.kind == icmp:
			note += ": path-MTU and neighbour discovery messages are never dropped outright"
		case n.threatened != 0 && n.hits == 0:
			note += ": no legitimate sample matched, but new clients would"
		}
		m.accept(f, &n.terms, rule.RateLimit, note)
		if m.problem.Wary {
			m.spareRegulars(&m.findings[len(m.findings)-1], &n.terms)
		}
	}
}
