package mine

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/gaissmai/bart"

	"github.com/weir/weir/internal/traffic"
)

const (
	// A sender is heavy with this share of a family, and this many samples.
	heavyShare   = 0.05
	heavySamples = 10
)

// sender is a prefix, in the 128-bit form of traffic.Addr, and its number of samples.
type sender struct {
	addr  traffic.Addr
	bits  uint8
	count int
}

func (s sender) prefix() netip.Prefix {
	a := s.addr.Netip()
	return netip.PrefixFrom(a, int(s.bits)-128+a.BitLen())
}

// sourceLevels is the prefix lengths that may stand for one site. Wider ones would describe no
// more than the range that an attacker forges addresses from.
func sourceLevels(target netip.Prefix) []uint8 {
	if target.Addr().Is4() {
		return []uint8{96 + 32, 96 + 24}
	}
	return []uint8{128, 64, 48}
}

// heavyHitters reports, from the longest level up, each prefix whose count reaches the threshold
// without the prefixes reported below it. The heaviest come first.
func heavyHitters(counts map[traffic.Addr]int, levels []uint8, threshold int) []sender {
	var heavy []sender
	for i, bits := range levels {
		var parents map[traffic.Addr]int
		if i+1 < len(levels) {
			parents = make(map[traffic.Addr]int, len(counts))
		}
		for addr, count := range counts {
			if count >= threshold {
				heavy = append(heavy, sender{addr, bits, count})
			} else if parents != nil {
				parents[addr.Mask(levels[i+1])] += count
			}
		}
		counts = parents
	}
	slices.SortFunc(heavy, func(a, b sender) int {
		return cmp.Or(b.count-a.count, a.addr.Compare(b.addr), int(a.bits)-int(b.bits))
	})
	return heavy
}

// senders counts the sources of the rows, or of an even spread of about limit of them.
func (f *family) senders(rows bitset, limit int) (counts map[traffic.Addr]int, counted int) {
	step, seen := max(1, rows.count()/limit), 0
	counts = make(map[traffic.Addr]int, rows.count()/step)
	for row := range rows.all() {
		if seen++; seen%step == 0 {
			counts[f.attack.samples[row].Src]++
			counted++
		}
	}
	return counts, counted
}

// sortOut parts the senders that none of the legitimate samples comes from, and the others.
func sortOut(senders []sender, legitimate ...[]witness) (strangers, known []sender) {
	if len(senders) == 0 {
		return nil, nil
	}
	var index bart.Table[int]
	for i, s := range senders {
		index.Insert(s.prefix(), i)
	}
	isKnown := make([]bool, len(senders))
	for _, list := range legitimate {
		for _, w := range list {
			if a := w.Src.Netip(); index.Contains(a) {
				for _, place := range index.Supernets(netip.PrefixFrom(a, a.BitLen())) {
					isKnown[place] = true
				}
			}
		}
	}
	for i, s := range senders {
		if isKnown[i] {
			known = append(known, s)
		} else {
			strangers = append(strangers, s)
		}
	}
	return strangers, known
}

// chooseSources makes the source field stand for these senders.
func (f *family) chooseSources(senders []sender) {
	var index bart.Lite
	f.sources = nil
	for _, s := range senders {
		// An IPv6 packet may claim an IPv4-mapped source, which no IPv6 rule can name.
		if s.addr.Is4() == f.target.Addr().Is4() {
			f.sources = append(f.sources, s.prefix())
			index.Insert(s.prefix())
		}
	}
	if len(f.sources) > 0 {
		f.choose(source, func(s *traffic.Sample) bool { return index.Contains(s.Src.Netip()) })
	}
}

// chooseHeavySources lets rules be narrowed to the few strangers that send much of the family.
func (m *miner) chooseHeavySources(f *family) {
	counts, counted := f.senders(f.left, 1024)
	threshold := max(heavySamples, int(heavyShare*float64(counted)))
	strangers, _ := sortOut(heavyHitters(counts, sourceLevels(f.target), threshold), m.ledger.witnesses[:]...)
	f.chooseSources(strangers)
}

// forgetSources takes the source field out of the search.
func (f *family) forgetSources() {
	if len(f.sources) > 0 {
		f.sources = nil
		f.choose(source, func(*traffic.Sample) bool { return false })
	}
}
