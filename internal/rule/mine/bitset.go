package mine

import (
	"iter"
	"math/bits"
)

// bitset is a set of rows of one table. It is never changed once built.
type bitset []uint64

func rowsWhere(n int, keep func(row int) bool) bitset {
	b := make(bitset, (n+63)/64)
	for row := range n {
		if keep(row) {
			b[row/64] |= 1 << (row % 64)
		}
	}
	return b
}

func (b bitset) and(other bitset) bitset {
	out := make(bitset, len(b))
	for i := range b {
		out[i] = b[i] & other[i]
	}
	return out
}

func (b bitset) without(other bitset) bitset {
	out := make(bitset, len(b))
	for i := range b {
		out[i] = b[i] &^ other[i]
	}
	return out
}

func (b bitset) count() int {
	n := 0
	for _, word := range b {
		n += bits.OnesCount64(word)
	}
	return n
}

func (b bitset) all() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range b {
			for ; word != 0; word &= word - 1 {
				if !yield(i*64 + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}
