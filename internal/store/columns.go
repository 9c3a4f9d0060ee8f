package store

import (
	"encoding/json"
	"fmt"
	"math"
	"net/netip"
	"time"
)

// integer fits a counter to SQLite's signed integers.
func integer(n uint64) int64 { return int64(min(n, math.MaxInt64)) }

// blob keeps an empty value from being stored as NULL.
func blob(b []byte) []byte {
	if b == nil {
		return []byte{}
	}
	return b
}

// addrKey sorts as addresses do, with each family apart.
func addrKey(a netip.Addr) []byte {
	switch {
	case a.Is4():
		return append([]byte{4}, a.AsSlice()...)
	case a.Is6():
		return append([]byte{6}, a.AsSlice()...)
	}
	return []byte{}
}

// prefixKey is empty for an invalid prefix, which so sorts first.
func prefixKey(p netip.Prefix) []byte {
	if !p.IsValid() {
		return []byte{}
	}
	return append(addrKey(p.Addr()), byte(p.Bits()))
}

// span returns the keys of a prefix's first and last address.
func span(p netip.Prefix) (first, last []byte) {
	first, last = addrKey(p.Masked().Addr()), addrKey(p.Masked().Addr())
	for bit := p.Bits(); p.IsValid() && bit < p.Addr().BitLen(); bit++ {
		last[1+bit/8] |= 0x80 >> (bit % 8)
	}
	return first, last
}

// The types below scan a column into what they point to.

type prefixColumn struct{ into *netip.Prefix }

func (c prefixColumn) Scan(value any) error {
	key, _ := value.([]byte)
	if len(key) == 0 {
		return fmt.Errorf("%v is not a prefix", value)
	}
	return c.into.UnmarshalBinary(key[1:])
}

type timeColumn struct{ into *time.Time }

func (c timeColumn) Scan(value any) error {
	micros, ok := value.(int64)
	if !ok {
		return fmt.Errorf("%v is not a time", value)
	}
	*c.into = time.UnixMicro(micros).UTC()
	return nil
}

type jsonColumn struct{ into any }

func (c jsonColumn) Scan(value any) error {
	text, _ := value.(string)
	return json.Unmarshal([]byte(text), c.into)
}
