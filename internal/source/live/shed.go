package live

import (
	"math/bits"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/weir/weir/internal/traffic"
)

const (
	// MaxFloods is how many kinds of packet can be shed at once. Every packet is tested against each.
	MaxFloods = 16
	// keptRate to twice as many packets a second of a known flood are enough to follow it.
	keptRate     = 1000
	widestStride = 1 << 14
	// gaugeTime is the least time over which a flood's rate is judged.
	gaugeTime = int64(15 * time.Millisecond)
)

// Flood is a kind of packet that is known to be an attack, so that a sample of them will do.
type Flood struct {
	Dst netip.Prefix
	// Matches tests a packet to Dst. It may be called from any lane.
	Matches func(r *traffic.Record, payload []byte) bool
	// Reads are the fields that Matches looks at, besides the protocol and the kind of fragment.
	Reads traffic.Fields
}

// shedder samples the floods in one lane.
type shedder struct {
	sieves   []sieve
	random   rand.PCG
	gaugedAt int64
}

// sieve samples one flood.
type sieve struct {
	// stencil is cut from the latest frame that was kept. One that fits it need not be decoded.
	stencil traffic.Stencil
	skip    int
	matched int // since the last gauge
	// stride is the mean gap between the packets that are kept, and drawnAt what it was when skip was drawn.
	stride, drawnAt int
	dst             traffic.Prefix
	Flood
}

// replace changes the floods. One that takes the place of another on the same target carries on at its stride.
func (s *shedder) replace(floods []Flood) {
	sieves := make([]sieve, len(floods))
	for i, f := range floods {
		if sieves[i] = (sieve{stride: 1, drawnAt: 1}); i < len(s.sieves) && s.sieves[i].Dst == f.Dst {
			sieves[i] = s.sieves[i]
		}
		sieves[i].Flood, sieves[i].dst, sieves[i].stencil = f, traffic.PrefixFrom(f.Dst), traffic.Stencil{}
	}
	s.sieves = sieves
}

// skips counts an Ethernet frame and reports true, if it plainly is a flood's and not due to be kept.
func (s *shedder) skips(frame *traffic.Window) bool {
	for i := range s.sieves {
		if v := &s.sieves[i]; v.skip > 1 && v.stencil.Fits(frame) {
			v.skip--
			v.matched++
			return true
		}
	}
	return false
}

// sift drops the batch's last record, or makes it stand for others, if it is a flood's. Its frame
// begins at from.
func (s *shedder) sift(b *traffic.Batch, link traffic.Link, from int) {
	r := &b.Records[len(b.Records)-1]
	for i := range s.sieves {
		v := &s.sieves[i]
		if !v.dst.Contains(r.Dst) || r.Has(traffic.MarkTunnelled) || !v.Matches(r, b.Payload(r)) {
			continue
		}
		v.matched++
		if v.skip--; v.skip > 0 {
			b.Records = b.Records[:len(b.Records)-1]
			return
		}
		r.Others, v.drawnAt = uint16(v.drawnAt-1), v.stride
		v.skip = 1 + int(s.random.Uint64()%uint64(2*v.stride-1))
		v.stencil.Cut(link, b.Data[from:], r, v.Reads, v.Dst.Bits())
		return
	}
}

// adapt sets each stride, a power of two, for the rate since the last gauge.
func (s *shedder) adapt(now int64, lanes int) {
	if now-s.gaugedAt < gaugeTime {
		return
	}
	for i := range s.sieves {
		v := &s.sieves[i]
		wanted := int64(v.matched*lanes) * int64(time.Second/keptRate) / (now - s.gaugedAt)
		v.stride, v.matched = min(1<<bits.Len64(uint64(wanted/2)), widestStride), 0
		if v.drawnAt > 4*v.stride { // the flood has ebbed, and the next packet may be long in coming
			v.skip, v.drawnAt = 0, 1
		}
	}
	s.gaugedAt = now
}
