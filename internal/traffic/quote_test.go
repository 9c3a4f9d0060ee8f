package traffic

import "testing"

func TestQuoted(t *testing.T) {
	const unreachable, tooBig, echo = "0303 0000 00000000", "0200 0000 00000500", "0800 0000 00010001"
	syn := ipv4(TCP, tcp(SYN, "", ""))
	tests := []struct {
		name   string
		packet []byte
		want   Record // zero if nothing is quoted
	}{
		{"eight bytes of TCP", ipv4(ICMP, wrap(unreachable, syn[:28])), Record{
			Time: 42, Src: src4, Dst: dst4, Proto: TCP, TTL: 64, WireLen: 40, IPLen: 40, PayloadLen: 20,
			SrcPort: 40000, DstPort: 80, Seq: 7,
		}},
		{"UDP over IPv6", ipv6(ICMPv6, wrap(tooBig, ipv6(UDP, udp(9, make([]byte, 1400)))[:100])), Record{
			Time: 42, Src: src6, Dst: dst6, Proto: UDP, TTL: 64, WireLen: 1448, IPLen: 1448, PayloadLen: 1400,
			SrcPort: 40000, DstPort: 9, Marks: MarkIPv6 | MarkTransport,
		}},
		{"an echo request", ipv4(ICMP, wrap(unreachable, ipv4(ICMP, wrap(echo)))), Record{
			Time: 42, Src: src4, Dst: dst4, Proto: ICMP, TTL: 64, WireLen: 28, IPLen: 28, ICMPType: 8, Marks: MarkTransport,
		}},
		{"not an error", ipv4(ICMP, wrap(echo, syn)), Record{}},
		{"an error only in ICMPv6", ipv4(ICMP, wrap(tooBig, syn)), Record{}},
		{"cut in the addresses", ipv4(ICMP, wrap(unreachable, syn[:19])), Record{}},
		{"the other IP version", ipv6(ICMPv6, wrap(tooBig, syn)), Record{}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			b, _ := decodeWhole(LinkRaw, tt.packet)
			r := &b.Records[0]
			if got, ok := Quoted(r, b.Payload(r)); got != tt.want || ok != (tt.want != Record{}) {
				t.Errorf("got  %+v, %v\nwant %+v", got, ok, tt.want)
			}
			if n := testing.AllocsPerRun(10, func() { Quoted(r, b.Payload(r)) }); n != 0 {
				t.Errorf("Quoted allocated %v times, want 0", n)
			}
		})
	}
}
