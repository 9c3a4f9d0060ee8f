package traffic

import (
	"slices"
	"strings"
	"testing"
)

func TestSegmentsAreThePacketsOnTheWire(t *testing.T) {
	payload := strings.Repeat("x", 250)
	for name, frame := range map[string]func([]byte) []byte{
		"IPv4": func(s []byte) []byte { return ethernet("0800", ipv4(TCP, s)) },
		"IPv6": func(s []byte) []byte { return ethernet("8100 0001 86dd", ipv6(TCP, s)) },
		"IPIP": func(s []byte) []byte { return ethernet("0800", ipv4(IPIP, ipv4(TCP, s))) },
	} {
		whole := frame(tcp(CWR|ACK|PSH|FIN, "", payload))
		got, _ := decodeWhole(LinkEthernet, whole)
		packets, bytes := got.Segment(0, len(got.Data), 100)

		var want []Record
		for i, flags := range []uint8{CWR | ACK, ACK, ACK | PSH | FIN} {
			wire := frame(put16(tcp(flags, "", payload[i*100:min(i*100+100, 250)]), 6, 7+i*100))
			b, _ := decodeWhole(LinkEthernet, wire)
			for _, r := range b.Records {
				if i > 0 {
					r.Captured = 0
				}
				want = append(want, r)
			}
			packets, bytes = packets-1, bytes-len(wire)
		}
		if !slices.Equal(got.Records, want) || packets != 0 || bytes != 0 {
			t.Errorf("%s: %d packets and %d bytes too many:\n got %+v\nwant %+v", name, packets, bytes, got.Records, want)
		}
	}
}

func TestSegmentsOfBigTCP(t *testing.T) {
	const payload = 150_000
	for name, c := range map[string]struct {
		headers []byte
		ipLen   uint16
	}{
		"IPv4":             {put16(ipv4(TCP, tcp(ACK, "", "")), 2, 0), 1040},
		"IPv6":             {put16(ipv6(TCP, tcp(ACK, "", "")), 4, 0), 1060},
		"IPv6 with option": {put16(ipv6(extHopByHop, wrap("0600 c204 00024a0c", tcp(ACK, "", ""))), 4, 0), 1060},
	} {
		b, _ := decodeCut(LinkRaw, append(c.headers, make([]byte, payload)...), 256)
		packets, bytes := b.Segment(0, len("before")+len(c.headers)+payload, 1000)
		last := b.Records[len(b.Records)-1]
		if packets != 150 || bytes != 150*int(c.ipLen) || last.IPLen != c.ipLen || last.PayloadLen != 1000 || last.Seq != 149_007 {
			t.Errorf("%s: %d packets, %d bytes, the last %+v", name, packets, bytes, last)
		}
	}
}

func FuzzSegment(f *testing.F) {
	f.Add(ipv4(TCP, tcp(ACK, "", strings.Repeat("x", 2000))), uint16(0), uint16(1))
	f.Add(put16(ipv4(IPIP, ipv4(UDP, udp(53, make([]byte, 100)))), 2, 0), uint16(40000), uint16(30))
	f.Fuzz(func(t *testing.T, frame []byte, cut, size uint16) {
		var b Batch
		wireLen := len(frame) + 8*int(cut)
		if b.DecodeFrame(LinkRaw, 0, frame, uint32(wireLen)).Skips() {
			return
		}
		depth := len(b.Records)
		packets, bytes := b.Segment(0, wireLen, int(size))
		for i := range b.Records {
			if r := &b.Records[i]; len(b.Payload(r)) > int(r.PayloadLen) || int(r.WireLen) > wireLen && !r.Has(MarkTunnelled) {
				t.Fatalf("segment %+v of a frame of %d bytes", r, wireLen)
			} else if !r.Has(MarkTunnelled) {
				bytes -= int(r.WireLen)
			}
		}
		if packets > MaxSegments || packets*depth != len(b.Records) || bytes != 0 {
			t.Errorf("%d packets in %d records, and %d bytes in none", packets, len(b.Records), bytes)
		}
	})
}
