package flow

import (
	"math/bits"

	"github.com/weir/weir/internal/traffic"
)

// Hasher is a keyed hash of addresses and flows. An attacker who does not know the seed cannot
// aim packets at one bucket of a table.
type Hasher struct{ k0, k1, k2, k3 uint64 }

// NewHasher derives a hasher from a seed.
func NewHasher(seed uint64) Hasher {
	const golden = 0x9e3779b97f4a7c15
	next := func() uint64 {
		seed += golden
		return fold(seed^0xa0761d6478bd642f, seed^0xe7037ed1a0b428db)
	}
	return Hasher{next(), next(), next(), next()}
}

func fold(a, b uint64) uint64 {
	hi, lo := bits.Mul64(a, b)
	return hi ^ lo
}

// Addr hashes an address, or a prefix by its first address and its length.
func (h *Hasher) Addr(a traffic.Addr, length uint8) uint64 {
	return fold(fold(a.Hi^h.k0, a.Lo^h.k1)^uint64(length), h.k2)
}

// Key names a flow. Both directions share all bits but the lowest, which tells them apart.
type Key uint64

// Flow is the same for both directions.
func (k Key) Flow() uint64 { return uint64(k &^ 1) }

func (k Key) upward() bool { return k&1 != 0 }

// Key returns the key of r's five-tuple.
func (h *Hasher) Key(r *traffic.Record) Key { return h.key(r, portMask(r)) }

// portMask hides a tunnel's ports, since VXLAN and Geneve change one with every flow inside.
func portMask(r *traffic.Record) uint16 { return uint16(bit(r.Has(traffic.MarkCarrier))) - 1 }

func (h *Hasher) key(r *traffic.Record, ports uint16) Key {
	return h.join(h.end(r.Src, r.SrcPort&ports), h.end(r.Dst, r.DstPort&ports), r.Proto)
}

func (h *Hasher) end(a traffic.Addr, port uint16) uint64 {
	return fold(a.Hi^h.k0^uint64(port), a.Lo^h.k1)
}

func (h *Hasher) join(from, to uint64, proto uint8) Key {
	return Key((from+to+uint64(proto))*(h.k3|1))&^1 | Key(bit(from < to))
}
