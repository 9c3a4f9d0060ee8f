package mine

import (
	"math"
	"slices"

	"github.com/weir/weir/internal/rule"
)

const (
	// minSupport is how often a value must occur to be more than chance.
	minSupport = 4
	// maxListed is the most values that a term names one by one.
	maxListed = 8
	// nearlyAll is the share of a rule's packets that a term keeps if it costs nothing.
	nearlyAll = 0.998

	// Wider ranges than these say nothing of an attack.
	widestLengths = 1100
	widestTTLs    = 64
	// firstEphemeral is where the ports begin that systems hand out at random.
	firstEphemeral = 32768
)

// traits returns the terms that describe what the node's attack packets have in one field.
func (m *miner) traits(f *family, n *node, column field) []rule.Set {
	switch column {
	case source, payload:
		if column == source && f.sources == nil || column == payload && f.payload == nil {
			return nil
		}
		return []rule.Set{chosen}
	case fragment:
		return []rule.Set{rule.Values(0), rule.Values(1)}
	}

	var sets []rule.Set
	frequent := m.tally.histogram(f.attack, n.attack, column, max(min(minSupport, n.gain), n.gain/100))
	if column == tcpFlags && len(frequent.bins) > maxListed {
		sets = append(sets, rule.Values(frequent.commonest(len(frequent.bins))...)) // masks keep these short
	}
	values := frequent.commonest(maxListed)
	for i := range values {
		if i < 3 {
			sets = append(sets, rule.Values(values[i]))
		}
		if i > 0 && !memorises(column, values[:i+1]) {
			sets = append(sets, rule.Values(values[:i+1]...))
		}
	}
	if widest := [numFields]uint16{length: widestLengths, ttl: widestTTLs}[column]; widest > 0 {
		for _, r := range m.tally.histogram(f.attack, n.attack, column, 1).densest(nearlyAll, 0.97, 0.9) {
			if r.Lo < r.Hi && r.Hi-r.Lo <= widest {
				sets = append(sets, rule.Set{r})
			}
		}
	}
	return sets
}

// memorises reports whether a list of several values is likely an accident of the sample.
func memorises(column field, values []uint16) bool {
	switch column {
	case srcPort, dstPort:
		return slices.Max(values) >= firstEphemeral
	case length, window:
		return len(values) > 3
	case ttl:
		return true
	default:
		return false
	}
}

// detours returns the terms that go around what the node's legitimate packets have in one
// field. They serve when the attack itself is spread over the field.
func (m *miner) detours(f *family, n *node, column field) []rule.Set {
	var avoid rule.Set
	for i := range f.standIns {
		if ordinary := f.ordinary(&f.standIns[i], column); n.threatened&(1<<i) != 0 && !isClientPorts(ordinary) {
			avoid = append(avoid, ordinary...)
		}
	}
	seen := func(atLeast int) histogram { return m.tally.histogram(f.spared, n.spared, column, atLeast) }
	var sets []rule.Set
	around := func(highest uint16, values []uint16) {
		if avoid := append(rule.Values(values...), avoid...); len(avoid) > 0 {
			sets = append(sets, rule.Between(0, highest).Without(avoid))
		}
	}

	switch column {
	case srcPort, dstPort:
		// A client's port says nothing of its next connection, so only services are listed.
		h := seen(1 + n.hits/2000)
		h.bins = slices.DeleteFunc(h.bins, func(b bin) bool {
			return b.value >= firstEphemeral || b.value >= clientPorts[0].Lo && b.count < regular
		})
		around(math.MaxUint16, h.commonest(maxListed))
		sets = append(sets, clientPorts, rule.Between(0, firstEphemeral-1))
	case tcpFlags:
		around(uint16(flagMask), seen(1).commonest(int(flagMask)))
	case protocol, icmpType, icmpCode:
		around(math.MaxUint8, seen(1).commonest(maxListed))
	case window:
		if h := seen(1); len(avoid) == 0 && len(h.bins) <= 3 {
			around(math.MaxUint16, h.commonest(3))
		}
	case ttl:
		// Systems start at 64, 128 or 255, and routes change, so only whole classes are told apart.
		sets = append(sets, rule.Between(0, 64), rule.Between(0, 128), rule.Between(65, 255), rule.Between(129, 255))
	case length:
		lo, hi := uint16(math.MaxUint16), uint16(0)
		for _, r := range avoid {
			lo, hi = min(lo, r.Lo), max(hi, r.Hi)
		}
		for _, b := range seen(1).bins {
			lo, hi = min(lo, b.value), max(hi, b.value)
		}
		if 0 < lo && lo <= hi && hi < math.MaxUint16 {
			sets = append(sets, rule.Between(0, lo-1), rule.Between(hi+1, math.MaxUint16))
		}
	}
	return sets
}

// attackedPorts returns the destination ports that draw a good part of the family.
func (m *miner) attackedPorts(f *family) rule.Set {
	n := f.attack.every.count()
	h := m.tally.histogram(f.attack, f.attack.every, dstPort, max(min(minSupport, n), int(heavyShare*float64(n))))
	return rule.Values(h.commonest(maxListed)...)
}

// servedPorts returns the TCP ports that clients may need to reach: the common ones, the
// attacked ones, and those in use, even if no sample shows a connection opening.
func (m *miner) servedPorts(f *family) rule.Set {
	inbound := rowsWhere(len(f.spared.samples), func(row int) bool { return serviceOf(f.spared.samples[row]).inbound })
	used := m.tally.histogram(f.spared, inbound, dstPort, regular).commonest(4 * maxListed)
	return slices.Concat(commonServices, m.attackedPorts(f), rule.Values(used...)).Without(nil)
}
