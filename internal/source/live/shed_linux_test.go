package live

import (
	"math"
	"net/netip"
	"testing"

	"github.com/weir/weir/internal/traffic"
)

func TestAKnownFloodIsSampledAndNothingElse(t *testing.T) {
	for name, tags := range map[string]string{"by stencil": "", "with a stripped tag": "8100 0007", "by decoding": "88a8 0007 8100 0009"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.open(Config{Workers: 1, RingMiB: 32}, veth)
			r.capture.Shed([]Flood{{
				Dst: netip.PrefixFrom(server, 32), Reads: traffic.FieldLength,
				Matches: func(r *traffic.Record, _ []byte) bool { return r.IPLen == 40 },
			}})
			const total, oneIn = 50_000, 100
			frames := make([][]byte, total)
			for i := range frames {
				if frames[i] = ethernet(tags, segment(client, server, i, "")); i%oneIn == 0 {
					frames[i] = ethernet(tags, segment(client, server, i, "x"))
				}
			}
			r.send(r.sender(r.Far, veth), frames...)
			r.capture.lanes[0].shedder.sieves[0].stride, r.capture.lanes[0].shedder.gaugedAt = 32, math.MaxInt64
			var others, records, packets float64
			for _, s := range r.drain() {
				if s.PayloadLen > 0 {
					others += 1 + float64(s.Others)
				} else {
					records, packets = records+1, packets+1+float64(s.Others)
				}
			}
			if others != total/oneIn || records > total/20 || math.Abs((packets+others)/total-1) > 0.08 {
				t.Errorf("%v other packets, and %v records that stand for %v", others, records, packets)
			}
			if totals := r.capture.Totals(); totals.Records != total || int(totals.Bytes) != total*len(frames[1])+total/oneIn {
				t.Errorf("totals %+v", totals)
			}
		})
	}
}

func TestTheStrideFollowsTheRate(t *testing.T) {
	var s shedder
	s.replace([]Flood{{Dst: everyone}})
	for i, c := range []struct{ matched, stride int }{{100_000, 64}, {1500, 1}, {1e9, widestStride}, {0, 1}} {
		s.sieves[0].matched = c.matched
		if s.adapt(int64(i+1)*1e9, 1); s.sieves[0].stride != c.stride {
			t.Errorf("%d packets a second give a stride of %d", c.matched, s.sieves[0].stride)
		}
	}
}
