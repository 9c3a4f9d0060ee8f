package mine

import (
	"cmp"
	"math"
	"slices"

	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/traffic"
)

// table holds samples by column, and remembers which rows each term matches.
type table struct {
	samples   []*traffic.Sample
	columns   [numFields][]uint16
	every     bitset
	transport bitset // the rows whose transport header was read
	known     map[span]bitset
}

type span struct {
	field field
	rule.Range
}

func newTable(samples []*traffic.Sample) *table {
	return &table{
		samples:   samples,
		every:     rowsWhere(len(samples), func(int) bool { return true }),
		transport: rowsWhere(len(samples), func(row int) bool { return samples[row].Has(traffic.MarkTransport) }),
		known:     map[span]bitset{},
	}
}

func (t *table) column(f field) []uint16 {
	if t.columns[f] == nil {
		column := make([]uint16, len(t.samples))
		for row, s := range t.samples {
			column[row] = f.of(s)
		}
		t.columns[f] = column
	}
	return t.columns[f]
}

// choose fills the source or payload column.
func (t *table) choose(f field, isChosen func(*traffic.Sample) bool) {
	t.columns[f] = make([]uint16, len(t.samples))
	for row, s := range t.samples {
		if isChosen(s) {
			t.columns[f][row] = 1
		}
	}
	delete(t.known, span{f, chosen[0]})
}

// narrow returns those of the rows whose field is in the set.
func (t *table) narrow(rows bitset, f field, values rule.Set) bitset {
	out := make(bitset, len(rows))
	if rows.count() == 0 {
		return out
	}
	for _, r := range values {
		for i, word := range t.within(span{f, r}) {
			out[i] |= word & rows[i]
		}
	}
	return out
}

// matching returns the rows that meet all the terms.
func (t *table) matching(ts *terms) bitset {
	rows := t.every
	for f, values := range ts {
		if len(values) > 0 {
			rows = t.narrow(rows, field(f), values)
		}
	}
	return rows
}

func (t *table) within(s span) bitset {
	if rows, ok := t.known[s]; ok {
		return rows
	}
	rows, column := make(bitset, len(t.every)), t.column(s.field)
	for i := range rows {
		var word uint64
		block := column[i*64 : min(i*64+64, len(column))]
		for _, v := range block {
			// The top bit is set if v is in the range. A branch here would often be mispredicted.
			word = word>>1 | (uint64(v-s.Lo)-uint64(s.Hi-s.Lo)-1)&(1<<63)
		}
		rows[i] = word >> (64 - len(block))
		if s.field.isTransport() {
			rows[i] &= t.transport[i]
		}
	}
	t.known[s] = rows
	return rows
}

// histogram is how often a field has each value.
type histogram struct {
	bins  []bin
	total int
}

type bin struct {
	value uint16
	count int32
}

// tally is room to count in, which is all zero between uses.
type tally struct {
	counts [math.MaxUint16 + 1]int32
	seen   []uint16
}

// histogram counts the values that occur at least atLeast times in the rows.
func (c *tally) histogram(t *table, rows bitset, f field, atLeast int) histogram {
	if f.isTransport() {
		rows = rows.and(t.transport)
	}
	h, column, seen := histogram{total: rows.count()}, t.column(f), c.seen[:0]
	for row := range rows.all() {
		v := column[row]
		if c.counts[v] == 0 {
			seen = append(seen, v)
		}
		c.counts[v]++
	}
	for _, v := range seen {
		if int(c.counts[v]) >= atLeast {
			h.bins = append(h.bins, bin{v, c.counts[v]})
		}
		c.counts[v] = 0
	}
	c.seen = seen
	return h
}

// commonest returns up to n values, the most frequent first.
func (h histogram) commonest(n int) []uint16 {
	slices.SortFunc(h.bins, func(a, b bin) int { return cmp.Or(int(b.count-a.count), int(a.value)-int(b.value)) })
	var values []uint16
	for _, b := range h.bins[:min(n, len(h.bins))] {
		values = append(values, b.value)
	}
	return values
}

// densest returns, for each share, the shortest range that holds that much of the rows.
func (h histogram) densest(shares ...float64) []rule.Range {
	if len(h.bins) == 0 {
		return nil
	}
	slices.SortFunc(h.bins, func(a, b bin) int { return int(a.value) - int(b.value) })
	var ranges []rule.Range
	for _, share := range shares {
		need := int32(math.Ceil(share * float64(h.total)))
		best, first, held := rule.Range{Hi: math.MaxUint16}, 0, int32(0)
		for _, last := range h.bins {
			for held += last.count; held-h.bins[first].count >= need; first++ {
				held -= h.bins[first].count
			}
			if lo := h.bins[first].value; held >= need && last.value-lo < best.Hi-best.Lo {
				best = rule.Range{Lo: lo, Hi: last.value}
			}
		}
		ranges = append(ranges, best)
	}
	return ranges
}
