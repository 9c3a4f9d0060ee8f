package traffic

import "testing"

func TestDecodeDoesNotAllocate(t *testing.T) {
	for _, tt := range tunnelTests() {
		b, _ := decodeWhole(LinkRaw, tt.packet)
		n := testing.AllocsPerRun(10, func() {
			b.Reset()
			b.DecodeFrame(LinkRaw, 0, tt.packet, uint32(len(tt.packet)))
		})
		if n != 0 {
			t.Errorf("%s: allocated %v times, want 0", tt.name, n)
		}
	}
}

// checkInvariants holds the records of one frame to what their readers rely on.
func checkInvariants(t *testing.T, b *Batch, fault Fault) {
	t.Helper()
	if n := len(b.Records); fault.Skips() != (n == 0) || n > 1+MaxTunnels {
		t.Fatalf("fault %v with %d records", fault, n)
	}
	for i := range b.Records {
		r, last := &b.Records[i], i == len(b.Records)-1
		switch {
		case int(r.PayloadAt)+int(r.Captured) > len(b.Data),
			r.Captured > r.PayloadLen,
			int(r.PayloadLen)+ipv4Len > int(r.IPLen),
			r.Dst.Is4() == r.Has(MarkIPv6),
			r.Has(MarkCarrier) == last,
			r.Has(MarkTunnelled) != (i > 0),
			r.Has(MarkBadTransport) != (last && fault != 0),
			r.Has(MarkTransport) && (r.Has(MarkBadTransport) || r.Fragment == LaterFragment):
			t.Fatalf("record %d of %d, with fault %v: %+v", i+1, len(b.Records), fault, *r)
		}
		if q, ok := Quoted(r, b.Payload(r)); ok && len(b.Payload(&q)) != 0 {
			t.Fatalf("a quote has a payload: %+v", q)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, tt := range tunnelTests() {
		f.Add(uint16(LinkRaw), tt.packet, uint32(0))
	}
	f.Add(uint16(LinkEthernet), ethernet("8864 1100 0001 0022 0057", ipv6(0, wrap("0600 010400000000", tcp(SYN, "01030307", "")))), uint32(90))
	f.Add(uint16(LinkNull), wrap("02000000", ipv4(ICMP, wrap("0303 0000 00000000", ipv4(UDP, udp(53, nil))))), uint32(1<<31))
	f.Fuzz(func(t *testing.T, link uint16, frame []byte, wireLen uint32) {
		b := &Batch{Data: make([]byte, 0, len(frame))} // no spare capacity to hide a read past the end
		checkInvariants(t, b, b.DecodeFrame(Link(link), 0, frame, wireLen))
	})
}
