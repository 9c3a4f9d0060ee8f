package mine

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/weir/weir/internal/rule"
)

const (
	// A limit is the peacetime rate of what it matches times headroom, and at least a floor, which
	// is higher when that rate is unknown.
	headroom      = 4
	floorPPS      = 100
	blindFloorPPS = 1000
)

// finding is an accepted rule.
type finding struct {
	family *family
	match  rule.Match
	action rule.Action
	note   string
	proven bool   // its sources are culprits
	attack bitset // all the attack rows that it matches, whatever other rules do
	hits   totals
}

func (m *miner) accept(f *family, ts *terms, action rule.Action, note string) {
	attack := f.attack.matching(ts)
	m.findings = append(m.findings, finding{
		family: f, match: f.match(ts), action: action, note: note,
		attack: attack, hits: m.ledger.sum(f.kind, f.spared.matching(ts)),
	})
	m.covered += attack.and(f.left).count()
	f.left = f.left.without(attack)
}

// adds counts the attack rows that the finding matches and none of the others does.
func (d *finding) adds(others []finding) int {
	rows := d.attack
	for _, other := range others {
		if other.family == d.family {
			rows = rows.without(other.attack)
		}
	}
	return rows.count()
}

// prune removes the small rules that later ones made needless.
func (m *miner) prune() {
	const small = 0.1
	for i := len(m.findings) - 1; i >= 0; i-- {
		d, others := &m.findings[i], slices.Concat(m.findings[:i], m.findings[i+1:])
		if len(others) > 0 && float64(d.adds(m.findings[:i])) < small*m.excess && d.adds(others) < m.minGain {
			m.findings = others
		}
	}
}

func (m *miner) proposals() []Proposal {
	if len(m.findings) == 0 {
		// Hardly any sample goes to the target, so there is nothing to narrow the rule by.
		return []Proposal{m.propose(&finding{
			match: rule.Match{Dst: m.problem.Target.Masked()}, action: rule.RateLimit, hits: m.ledger.totals,
			note: "the samples show no part of the attack on this target",
		})}
	}
	slices.SortStableFunc(m.findings, func(a, b finding) int { return cmp.Compare(a.action, b.action) }) // drops first
	m.prune()
	var out []Proposal
	left := m.excess
	for i := range m.findings {
		d := &m.findings[i]
		gain := min(left, float64(d.adds(m.findings[:i])))
		left -= gain
		p := m.propose(d)
		p.AttackShare, p.Framing = gain/m.excess, d.family.framing(d.attack)
		out = append(out, p)
	}
	return out
}

func (m *miner) propose(d *finding) Proposal {
	p := Proposal{Rule: rule.Rule{Match: d.match, Action: d.action}, Note: d.note, SourcesProven: d.proven}
	if d.action == rule.RateLimit {
		p.Rule.LimitPPS = m.limitFor(d.hits)
	}
	if beyond := d.match.BeyondFlowSpec(); len(beyond) > 0 && d.action == rule.Drop {
		p.Note = fmt.Sprintf("only the %s tells these packets from legitimate ones, and FlowSpec cannot match on that",
			strings.Join(beyond, " with the "))
	}
	p.Collateral, p.CollateralIsBound = m.ledger.collateral(d.hits)
	return p
}

func (m *miner) limitFor(hits totals) uint64 {
	seconds := m.problem.PeacetimeSeconds
	if m.ledger.totals.peacetime.samples == 0 || seconds <= 0 {
		return blindFloorPPS
	}
	pps := max(floorPPS, headroom*hits.peacetime.weight/seconds)
	// Two digits, so that mining again gives the same rule.
	unit := math.Pow10(int(math.Log10(pps)) - 1)
	return uint64(math.Ceil(pps/unit) * unit)
}
