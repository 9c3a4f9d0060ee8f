package traffic

import (
	"strings"
	"testing"
)

// summary is the part of a record that lengths and faults decide.
type summary struct {
	fault                         Fault
	marks                         Marks
	proto, flags                  uint8
	fragment                      Fragment
	port, ipLen, payload, present uint16
}

func TestLengthsFragmentsAndFaults(t *testing.T) {
	const ok, bad, v6 = MarkTransport, MarkBadTransport, MarkIPv6
	segment, datagram := tcp(ACK, "", "0123456789"), udp(9, []byte("0123456789"))
	huge := strings.Repeat("x", 100_000)
	tests := []struct {
		name   string
		packet []byte
		cut    int // 0 for none
		want   summary
	}{
		{"IPv4 options", patch(ipv4(TCP, wrap("01010100", segment)), 0, "46"), 0, summary{0, ok, TCP, ACK, Whole, 80, 54, 10, 10}},
		{"cut in the options", patch(ipv4(TCP, wrap("01010100", segment)), 0, "46"), 22, summary{0, 0, TCP, 0, Whole, 0, 54, 30, 0}},
		{"cut after the addresses", ipv4(TCP, segment), 20, summary{0, 0, TCP, 0, Whole, 0, 50, 30, 0}},
		{"cut after the ports", ipv4(TCP, segment), 24, summary{0, 0, TCP, 0, Whole, 80, 50, 30, 4}},
		{"cut after the window", ipv4(TCP, segment), 36, summary{0, ok, TCP, ACK, Whole, 80, 50, 10, 0}},
		{"cut in the payload", ipv4(TCP, segment), 43, summary{0, ok, TCP, ACK, Whole, 80, 50, 10, 3}},
		{"offloaded", patch(ipv4(TCP, segment), 2, "0000"), 43, summary{0, ok, TCP, ACK, Whole, 80, 50, 10, 3}},
		{"over 64 KiB", patch(ipv4(TCP, tcp(ACK, "", huge)), 2, "0000"), 0, summary{0, ok, TCP, ACK, Whole, 80, 65535, 65495, 65495}},
		{"jumbogram", patch(ipv6(0, wrap("1100c204 000186b0", patch(udp(9, []byte(huge)), 4, "0000"))), 4, "0000"), 0,
			summary{0, v6 | ok, UDP, 0, Whole, 9, 65535, 65479, 65479}},
		{"empty IPv6 with padding", append(ipv6(59, nil), make([]byte, 6)...), 0, summary{0, v6, 59, 0, Whole, 0, 40, 0, 0}},

		{"don't fragment", patch(ipv4(UDP, datagram), 6, "4000"), 0, summary{0, ok, UDP, 0, Whole, 9, 38, 10, 10}},
		{"first fragment", patch(ipv4(UDP, datagram[:16]), 6, "2000"), 0, summary{0, ok, UDP, 0, FirstFragment, 9, 36, 8, 8}},
		{"later fragment", patch(ipv4(UDP, datagram), 6, "2002"), 0, summary{0, 0, UDP, 0, LaterFragment, 0, 38, 18, 18}},
		{"atomic fragment", ipv6(44, wrap("1100 0000 00000001", datagram)), 0, summary{0, v6 | ok, UDP, 0, Whole, 9, 66, 10, 10}},
		{"first IPv6 fragment", ipv6(44, wrap("1100 0001 00000001", datagram[:16])), 0, summary{0, v6 | ok, UDP, 0, FirstFragment, 9, 64, 8, 8}},
		{"later IPv6 fragment", ipv6(44, wrap("3c00 0010 00000001", datagram)), 0, summary{0, v6, 60, 0, LaterFragment, 0, 66, 18, 18}},

		{"hop-by-hop and AH", ipv6(0, wrap("3300 010400000000 0604", make([]byte, 22), segment)), 0, summary{0, v6 | ok, TCP, ACK, Whole, 80, 102, 10, 10}},
		{"cut in an extension", ipv6(60, wrap("0600 010400000000", segment)), 42, summary{0, v6, 60, 0, Whole, 0, 78, 38, 2}},
		{"extension past the end", ipv6(60, wrap("0609 010400000000", segment)), 0, summary{BadExtensions, v6 | bad, 60, 0, Whole, 0, 78, 38, 38}},
		{"endless extensions", ipv6(60, wrap(strings.Repeat("3c00 010400000000", 14))), 0, summary{BadExtensions, v6 | bad, 60, 0, Whole, 0, 152, 16, 16}},

		{"short TCP", ipv4(TCP, segment[:14]), 0, summary{ShortTransport, bad, TCP, ACK, Whole, 80, 34, 14, 14}},
		{"padding is no header", append(ipv4(TCP, nil), segment...), 0, summary{ShortTransport, bad, TCP, 0, Whole, 0, 20, 0, 0}},
		{"TCP offset too small", ipv4(TCP, patch(segment, 12, "40")), 0, summary{BadTCPOffset, bad, TCP, ACK, Whole, 80, 50, 30, 30}},
		{"TCP offset too large", ipv4(TCP, patch(segment, 12, "80")), 0, summary{BadTCPOffset, bad, TCP, ACK, Whole, 80, 50, 30, 30}},
		{"short UDP", ipv4(UDP, datagram[:7]), 0, summary{ShortTransport, bad, UDP, 0, Whole, 9, 27, 7, 7}},
		{"UDP length too small", ipv4(UDP, patch(datagram, 4, "0007")), 0, summary{BadUDPLength, bad, UDP, 0, Whole, 9, 38, 18, 18}},
		{"UDP length too large", ipv4(UDP, datagram[:17]), 0, summary{BadUDPLength, bad, UDP, 0, Whole, 9, 37, 17, 17}},
		{"short ICMP", ipv4(ICMP, wrap("0800 0000 00")), 0, summary{ShortTransport, bad, ICMP, 0, Whole, 0, 25, 5, 5}},
		{"six bytes of ICMPv6", ipv6(ICMPv6, wrap("9b00 0000 0000")), 0, summary{0, v6 | ok, ICMPv6, 0, Whole, 0, 46, 0, 0}},
		{"ICMPv6 in IPv4", ipv4(ICMPv6, wrap("8000 0000 0000 0000")), 0, summary{0, 0, ICMPv6, 0, Whole, 0, 28, 8, 8}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if tt.cut == 0 {
				tt.cut = len(tt.packet)
			}
			b, fault := decodeCut(LinkRaw, tt.packet, tt.cut)
			if len(b.Records) != 1 {
				t.Fatalf("fault %v, %d records", fault, len(b.Records))
			}
			r := &b.Records[0]
			got := summary{fault, r.Marks, r.Proto, r.TCPFlags, r.Fragment, r.DstPort, r.IPLen, r.PayloadLen, r.Captured}
			if got != tt.want {
				t.Errorf("got  %+v\nwant %+v", got, tt.want)
			}
		})
	}
}

func TestWindowScale(t *testing.T) {
	tests := []struct {
		name    string
		segment []byte
		want    uint8
	}{
		{"after other options", tcp(SYN, "020405b4 0402 01 030307 0000", ""), 7},
		{"last option of a SYN-ACK", tcp(SYN|ACK, "01 030308", ""), 8},
		{"not a SYN", tcp(ACK, "01 030307", ""), 0},
		{"after the end of the options", tcp(SYN, "00 030307", ""), 0},
		{"after an option of no length", tcp(SYN, "0800 030307 000000", ""), 0},
		{"running into the payload", tcp(SYN, "0101 0303", "\x07"), 0},
	}
	for _, tt := range tests {
		b, _ := decodeWhole(LinkRaw, ipv4(TCP, tt.segment))
		if r := b.Records[0]; r.WindowScale != tt.want || !r.Has(MarkTCPOptions) {
			t.Errorf("%s: scale %d, marks %b; want %d and options", tt.name, r.WindowScale, r.Marks, tt.want)
		}
	}
}

func TestAppHints(t *testing.T) {
	query := wrap("1234 0100 0001 0000 0000 0001 00 0001 0001")
	tests := []struct {
		name    string
		proto   uint8
		segment []byte
		want    App
	}{
		{"GET", TCP, tcp(ACK, "", "GET / HTTP/1.1"), AppHTTPRequest},
		{"OPTIONS", TCP, tcp(ACK, "01010101", "OPTIONS *"), AppHTTPRequest},
		{"a longer word", TCP, tcp(ACK, "", "POSTMASTER"), AppUnknown},
		{"HTTP response", TCP, tcp(ACK, "", "HTTP/1.1 200"), AppUnknown},
		{"HTTP over UDP", UDP, udp(80, []byte("GET / HTTP/1.1")), AppUnknown},
		{"query", UDP, udp(53, query), AppDNSQuery},
		{"query to another port", UDP, udp(5353, query), AppUnknown},
		{"response", UDP, udp(53, patch(query, 2, "81")), AppUnknown},
		{"update", UDP, udp(53, patch(query, 2, "28")), AppUnknown},
		{"two questions", UDP, udp(53, patch(query, 4, "0002")), AppUnknown},
		{"no room for a question", UDP, udp(53, query[:12]), AppUnknown},
		{"QUIC 1", UDP, udp(443, wrap("c3 00000001 08")), AppQUICInitial},
		{"QUIC 2", UDP, udp(53, wrap("d3 6b3343cf 08")), AppQUICInitial},
		{"QUIC draft 29", UDP, udp(8443, wrap("cf ff00001d 08")), AppQUICInitial},
		{"QUIC 1 handshake", UDP, udp(443, wrap("e3 00000001 08")), AppUnknown},
		{"QUIC 2 retry", UDP, udp(443, wrap("c3 6b3343cf 08")), AppUnknown},
	}
	for _, tt := range tests {
		if b, _ := decodeWhole(LinkRaw, ipv6(tt.proto, tt.segment)); b.Records[0].App != tt.want {
			t.Errorf("%s: hint %d, want %d", tt.name, b.Records[0].App, tt.want)
		}
	}
}
