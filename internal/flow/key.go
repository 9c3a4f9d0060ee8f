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

// Key returns the key of r's five-tuple. A tunnel is known by its two ends alone, since VXLAN
// and Geneve change the source port with every flow inside.
func (h *Hasher) Key(r *traffic.Record) Key {
	if r.Has(traffic.MarkCarrier) {
		return h.key(r, 0, 0)
	}
	return h.key(r, r.SrcPort, r.DstPort)
}

func (h *Hasher) key(r *traffic.Record, srcPort, dstPort uint16) Key {
	from := fold(r.Src.Hi^h.k0^uint64(srcPort), r.Src.Lo^h.k1)
	to := fold(r.Dst.Hi^h.k0^uint64(dstPort), r.Dst.Lo^h.k1)
	_, upward := bits.Sub64(from, to, 0)
	return Key(fold(min(from, to)^h.k2, max(from, to)^h.k3^uint64(r.Proto))&^1 | upward)
}
