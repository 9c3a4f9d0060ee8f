package mine

import (
	"cmp"
	"math"
	"math/bits"
	"slices"

	"github.com/weir/weir/internal/rule"
)

const (
	beamWidth = 8
	maxDepth  = 5
	// maxRanges stops detours from piling up into a term that nobody can read.
	maxRanges = 12

	// Once this many rows were visited, the beam narrows to one, so that an attack made to be
	// hard cannot hold up the answer. A node counts as nodeWork rows more.
	workBudget = 100_000
	nodeWork   = 2000

	// nearTie is how much more a rule must score to beat one with fewer terms.
	nearTie = 1.005
	// hitPenalty makes a rule that matches no legitimate sample worth 2% of its gain.
	hitPenalty = 0.98
	// minVagueShare is the least of the excess for which a rule without a signature is risked.
	minVagueShare = 0.1
)

// node is a rule in the making, and the rows that it matches.
type node struct {
	terms          terms
	attack, spared bitset
	gain, hits     int
	threatened     uint // a bit for each stand-in that it matches
}

// harm ranks nodes, taking a stand-in as 1% of the family's legitimate samples.
func (n *node) harm(f *family) float64 {
	return float64(n.hits)/float64(len(f.spared.samples)+1) + 0.01*float64(bits.OnesCount(n.threatened))
}

// Samples cannot show all that a target will need, so a rule is worth less the less it says of
// the attack itself.
const (
	signed = 1.0 // names ports, sources, a window or a payload
	sized  = 0.5 // names a narrow range of lengths
	vague  = 0.1
)

func (n *node) signature(f *family) float64 {
	narrow := func(column field, most int) bool { return len(n.terms[column]) > 0 && n.terms[column].Size() <= most }
	switch {
	case f.kind > udp && max(n.terms[protocol].Size(), n.terms[icmpType].Size(), n.terms[icmpCode].Size()) > fewPorts:
		return sized
	case f.kind > udp, narrow(srcPort, fewPorts), narrow(dstPort, fewPorts), narrow(source, 1), narrow(window, 3), narrow(payload, 1):
		return signed
	case narrow(length, 128):
		return sized
	default:
		return vague
	}
}

// root returns the family's rule with the terms that cost nothing.
func (m *miner) root(f *family, spared bitset) *node {
	return m.tighten(f, &node{
		attack: f.left, gain: f.left.count(), spared: spared, hits: spared.count(), threatened: 1<<len(f.standIns) - 1,
	})
}

// with returns the node narrowed by a term, or nil if that leaves fewer than minGain attack rows.
func (n *node) with(f *family, column field, values rule.Set, minGain int) *node {
	if before := n.terms[column]; len(before) > 0 {
		if values = common(before, values); slices.Equal(values, before) || len(values) > maxRanges {
			return nil
		}
	}
	attack := f.attack.narrow(n.attack, column, values)
	gain := attack.count()
	if gain < max(1, minGain) {
		return nil
	}
	child := &node{terms: n.terms, attack: attack, gain: gain, threatened: n.threatened}
	child.terms[column] = values
	child.spared = f.spared.narrow(n.spared, column, values)
	child.hits = child.spared.count()
	for i := range f.standIns {
		if n.threatened&(1<<i) != 0 && f.spares(&f.standIns[i], column, values) {
			child.threatened &^= 1 << i
		}
	}
	return child
}

// tighten adds, for each portable field, the narrowest trait that nearly all the packets share.
func (m *miner) tighten(f *family, n *node) *node {
	// So many samples put the ends of a range within about 1% of the true ones.
	const enoughForRange = 200
	for _, column := range fieldsOf[f.kind] {
		if !column.isPortable() {
			continue
		}
		sets := m.traits(f, n, column)
		slices.SortStableFunc(sets, func(a, b rule.Set) int { return cmp.Or(len(a)-len(b), a.Size()-b.Size()) })
		for _, values := range sets {
			if column == fragment && values.Is(0) || column == length && (len(values) > 1 || values.Size() > 1 && n.gain < enoughForRange) {
				continue
			}
			if child := n.with(f, column, values, int(math.Ceil(nearlyAll*float64(n.gain)))); child != nil {
				n = child
			}
		}
	}
	return n
}

// children returns the node with each further term that does less harm or says more.
func (m *miner) children(f *family, n *node, portable bool, minGain int) []*node {
	var out []*node
	m.work += n.gain + n.hits + nodeWork
	for _, column := range fieldsOf[f.kind] {
		if portable && !column.isPortable() || n.terms[column].Size() == 1 {
			continue
		}
		for _, values := range append(m.traits(f, n, column), m.detours(f, n, column)...) {
			if c := n.with(f, column, values, minGain); c != nil && c.improves(f, n, column) {
				out = append(out, c)
			}
		}
	}
	return out
}

// improves reports whether the node's newest term, on this field, is worth having.
func (n *node) improves(f *family, parent *node, column field) bool {
	isCategory := column != length && column != ttl && column != window && n.terms[column].Size() <= fewClientPorts
	switch {
	case n.threatened != parent.threatened:
		return true
	case isCategory:
		return n.hits < parent.hits || column.isPortable() && n.signature(f) > parent.signature(f)
	default:
		// Any slice of a range misses some of a few legitimate samples by luck.
		return n.hits < parent.hits && beyondChance(n.hits, parent.hits, float64(n.gain)/float64(parent.gain))
	}
}

// beyondChance reports whether so few hits in n tries, each with probability p, would happen
// less than once in fifty times (by the Chernoff bound).
func beyondChance(hits, n int, p float64) bool {
	share := float64(hits) / float64(n)
	divergence := (1 - share) * math.Log((1-share)/(1-p))
	if hits > 0 {
		divergence += share * math.Log(share/p)
	}
	return share < p && float64(n)*divergence > math.Log(50)
}

// bestDrop searches for the safe rule that matches most of what is left of the family. It
// returns nil if no safe rule adds enough.
func (m *miner) bestDrop(f *family, portable bool) *node {
	var best *node
	var toBeat float64
	worth := func(n *node) float64 { return min(float64(n.gain), m.uncovered()) }
	judge := func(n *node) {
		score := worth(n) * n.signature(f)
		if n.hits > 0 {
			score *= hitPenalty
		}
		if score > toBeat && n.threatened == 0 && (n.signature(f) > vague || float64(n.gain) >= minVagueShare*m.excess) &&
			m.ledger.tolerates(f.kind, n.spared) {
			best, toBeat = n, score*nearTie
		}
	}
	promise := func(n *node) float64 { return worth(n) * n.signature(f) * -math.Log((n.harm(f)+1e-5)/2) }

	beam := []*node{m.root(f, f.studied)}
	judge(beam[0])
	for depth := 0; depth < maxDepth && len(beam) > 0; depth++ {
		var next []*node
		for i, n := range beam {
			if worth(n) <= toBeat || i > 0 && m.work > workBudget {
				continue
			}
			for _, child := range m.children(f, n, portable, max(m.minGain, int(toBeat))) {
				judge(child)
				next = append(next, child)
			}
		}
		next = slices.DeleteFunc(next, func(n *node) bool { return worth(n) <= toBeat })
		beam = mostPromising(next, promise)
	}
	if best == nil {
		return nil
	}
	return m.tighten(f, best)
}

// mostPromising keeps the best nodes, and only one of those that match the same rows.
func mostPromising(nodes []*node, promise func(*node) float64) []*node {
	slices.SortStableFunc(nodes, func(a, b *node) int { return cmp.Compare(promise(b), promise(a)) })
	var beam []*node
	for _, n := range nodes {
		same := func(o *node) bool { return o.gain == n.gain && o.hits == n.hits && o.threatened == n.threatened }
		if len(beam) < beamWidth && !slices.ContainsFunc(beam, same) {
			beam = append(beam, n)
		}
	}
	return beam
}

// narrowestCover returns the portable rule that does least harm and still matches most of what
// is left of the family.
func (m *miner) narrowestCover(f *family) *node {
	const keep = 0.98
	n := m.root(f, f.studied)
	minGain := int(math.Ceil(keep * min(float64(n.gain), m.uncovered())))
	for range maxDepth {
		children := m.children(f, n, true, minGain)
		if len(children) == 0 {
			break
		}
		n = slices.MinFunc(children, func(a, b *node) int { return cmp.Or(cmp.Compare(a.harm(f), b.harm(f)), b.gain-a.gain) })
	}
	return n
}
