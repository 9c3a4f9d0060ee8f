package nft

import (
	"bytes"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
)

// span is the big-endian values from lo to hi, both included.
type span struct{ lo, hi []byte }

func (s span) isWide() bool { return !bytes.Equal(s.lo, s.hi) }

// successor returns the next value, or nil after the last.
func successor(value []byte) []byte {
	next := slices.Clone(value)
	for i := len(next) - 1; i >= 0; i-- {
		if next[i]++; next[i] != 0 {
			return next
		}
	}
	return nil
}

// within tests whether the loaded field is (CmpOpEq) or is not in the spans, which are sorted and disjoint.
func (s *statement) within(kind nftables.SetDatatype, spans []span, op expr.CmpOp) {
	wide := slices.ContainsFunc(spans, span.isWide)
	switch {
	case len(spans) > 1:
		set := &nftables.Set{Table: table, Anonymous: true, Constant: true, Interval: wide, KeyType: kind}
		elements := elementsOf(spans, wide)
		set.Size = uint32(len(elements))
		s.tx.addSet(set)
		s.tx.addElements(set, elements)
		s.add(&expr.Lookup{SourceRegister: register, SetName: set.Name, SetID: set.ID, Invert: op == expr.CmpOpNeq})
	case wide:
		s.add(&expr.Range{Op: op, Register: register, FromData: spans[0].lo, ToData: spans[0].hi})
	default:
		s.add(compare(op, spans[0].lo...))
	}
}

// elementsOf writes an interval as the kernel takes it: its first value, and the one after its last.
func elementsOf(spans []span, intervals bool) (elements []nftables.SetElement) {
	if zero := make([]byte, len(spans[0].lo)); intervals && !bytes.Equal(spans[0].lo, zero) {
		elements = append(elements, nftables.SetElement{Key: zero, IntervalEnd: true})
	}
	for _, s := range spans {
		elements = append(elements, nftables.SetElement{Key: s.lo})
		if end := successor(s.hi); intervals && end != nil {
			elements = append(elements, nftables.SetElement{Key: end, IntervalEnd: true})
		}
	}
	return elements
}
