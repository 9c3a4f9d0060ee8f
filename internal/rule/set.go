package rule

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Range is the values from Lo to Hi, both included.
type Range struct {
	Lo uint16 `json:"lo"`
	Hi uint16 `json:"hi"`
}

// Set is the values that a header field may have. An empty Set leaves the field free.
type Set []Range

// Values returns the set of exactly these values.
func Values[T int | uint8 | uint16](values ...T) Set {
	s := make(Set, len(values))
	for i, v := range values {
		s[i] = Range{uint16(v), uint16(v)}
	}
	return s.merged()
}

// Between returns the set of the values from lo to hi.
func Between(lo, hi uint16) Set { return Set{{lo, hi}} }

// Allows reports whether a field with the value v passes.
func (s Set) Allows(v uint16) bool {
	for _, r := range s {
		if r.Lo <= v && v <= r.Hi {
			return true
		}
	}
	return len(s) == 0
}

// Is reports whether v is the only value in the set.
func (s Set) Is(v uint8) bool { return len(s) == 1 && s[0] == Range{uint16(v), uint16(v)} }

// Size returns how many values the ranges hold.
func (s Set) Size() int {
	n := 0
	for _, r := range s.merged() {
		n += int(r.Hi-r.Lo) + 1
	}
	return n
}

// Without returns the values of s that are not in other. Here an empty set holds no value.
func (s Set) Without(other Set) Set {
	var out Set
	holes := other.merged()
	for _, r := range s.merged() {
		from := int(r.Lo)
		for _, hole := range holes {
			if int(hole.Hi) < from || hole.Lo > r.Hi {
				continue
			}
			if int(hole.Lo) > from {
				out = append(out, Range{uint16(from), hole.Lo - 1})
			}
			from = int(hole.Hi) + 1
		}
		if from <= int(r.Hi) {
			out = append(out, Range{uint16(from), r.Hi})
		}
	}
	return out
}

// merged sorts the ranges and joins those that touch, so that equal sets are written alike.
func (s Set) merged() Set {
	if len(s) < 2 {
		return s
	}
	var out Set
	for _, r := range slices.SortedFunc(slices.Values(s), func(a, b Range) int { return cmp.Compare(a.Lo, b.Lo) }) {
		if last := len(out) - 1; last >= 0 && int(r.Lo) <= int(out[last].Hi)+1 {
			out[last].Hi = max(out[last].Hi, r.Hi)
		} else {
			out = append(out, r)
		}
	}
	return out
}

// write spells each range with one of two formats: that of a single value or that of a span.
func (s Set) write(single, span string) []string {
	return each(s.merged(), func(r Range) string {
		if r.Lo == r.Hi {
			return fmt.Sprintf(single, r.Lo)
		}
		return fmt.Sprintf(span, r.Lo, r.Hi)
	})
}

func (s Set) String() string { return strings.Join(s.write("%d", "%d-%d"), " or ") }

// named spells the set as String does, with names for the single values that have one.
func (s Set) named(names map[uint8]string) []string {
	words := s.write("%d", "%d-%d")
	for i, word := range words {
		if v, err := strconv.ParseUint(word, 10, 8); err == nil {
			words[i] = cmp.Or(names[uint8(v)], word)
		}
	}
	return words
}

func each[T any](items []T, spell func(T) string) []string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = spell(item)
	}
	return words
}

// group joins words, and brackets them if there are several.
func group(opening, separator, closing string, words []string) string {
	if len(words) == 1 {
		return words[0]
	}
	return opening + strings.Join(words, separator) + closing
}
