package traffic

import (
	"slices"
	"testing"
)

type tunnelTest struct {
	name     string
	packet   []byte
	marks    []Marks // of each record, as far as they concern tunnels
	innerLen int     // WireLen of the last record, if it is tunnelled
}

func tunnelTests() []tunnelTest {
	const carrier, mirror, inside = MarkCarrier, MarkMirror, MarkTunnelled
	packet := ipv4(TCP, tcp(SYN, "", ""))
	frame := ethernet("8100 0005 0800", packet)
	gre := func(header string, body []byte) []byte { return ipv4(GRE, wrap(header, body)) }
	opened, mirrored, shut := []Marks{carrier, inside}, []Marks{carrier | mirror, inside}, []Marks{0}
	return []tunnelTest{
		{"IP in IP", ipv4(IPIP, packet), opened, 40},
		{"IPv6 in IPv4", ipv4(IPv6, ipv6(TCP, tcp(SYN, "", ""))), opened, 60},
		{"IPv4 in IPv6", ipv6(IPIP, packet), opened, 40},
		{"GRE", gre("0000 0800", packet), opened, 40},
		{"GRE with every field", gre("b000 6558 00000000 00000001 00000002", frame), opened, 58},
		{"MPLS in GRE", gre("0000 8847 00020140", packet), opened, 44},
		{"ERSPAN I", gre("0000 88be", frame), mirrored, 58},
		{"ERSPAN II", gre("1000 88be 00000001 10000001 00000000", frame), mirrored, 58},
		{"ERSPAN III", gre("1000 22eb 00000001 20000001 00000000 00000000", frame), mirrored, 58},
		{"ERSPAN III with a subheader and IP", gre("0000 22eb 20000001 00000000 00000801 0c000000 00000000", packet), mirrored, 40},
		{"VXLAN", ipv6(UDP, udp(4789, wrap("08000000 00000100", frame))), opened, 58},
		{"VXLAN on Linux's port", ipv4(UDP, udp(8472, wrap("08000000 00000100", frame))), opened, 58},
		{"Geneve with an option", ipv4(UDP, udp(6081, wrap("0200 6558 00000100 01020301 00000000", frame))), opened, 58},
		{"first fragment", patch(gre("0000 0800", packet), 6, "2000"), opened, 40},
		{"past the depth", ipv4(IPIP, ipv4(IPIP, ipv4(IPIP, ipv4(IPIP, packet)))), []Marks{carrier, carrier | inside, carrier | inside, inside}, 60},

		{"later fragment", patch(gre("0000 0800", packet), 6, "0001"), shut, 0},
		{"GRE of noise", gre("0000 0800", make([]byte, 64)), shut, 0},
		{"empty GRE", gre("", nil), shut, 0},
		{"PPTP", gre("3001 0800 00000000 00000000", packet), shut, 0},
		{"mirrored ARP", gre("0000 88be", ethernet("0806", make([]byte, 28))), []Marks{mirror}, 0},
		{"VXLAN without its flag", ipv4(UDP, udp(4789, wrap("00000000 00000100", frame))), shut, 0},
		{"Geneve of another version", ipv4(UDP, udp(6081, wrap("4000 6558 00000100", frame))), shut, 0},
		{"TCP to VXLAN's port", ipv4(TCP, put16(tcp(ACK, "", string(wrap("08000000 00000100", frame))), 2, 4789)), shut, 0},
	}
}

func TestTunnels(t *testing.T) {
	for _, tt := range tunnelTests() {
		t.Run(tt.name, func(t *testing.T) {
			b, fault := decodeWhole(LinkRaw, tt.packet)
			var marks []Marks
			for _, r := range b.Records {
				marks = append(marks, r.Marks&(MarkCarrier|MarkMirror|MarkTunnelled))
			}
			if fault != 0 || !slices.Equal(marks, tt.marks) {
				t.Fatalf("fault %v, marks %b, want %b", fault, marks, tt.marks)
			}
			if last := b.Records[len(marks)-1]; tt.innerLen != 0 && (int(last.WireLen) != tt.innerLen || last.Time != 42) {
				t.Errorf("inner record is %+v, want WireLen %d", last, tt.innerLen)
			}
		})
	}
}

func TestBrokenTransportInsideATunnelIsReported(t *testing.T) {
	b, fault := decodeWhole(LinkRaw, ipv4(IPIP, ipv4(TCP, nil)))
	if fault != ShortTransport || len(b.Records) != 2 || b.Records[0].Marks != MarkCarrier ||
		b.Records[1].Marks != MarkTunnelled|MarkBadTransport {
		t.Errorf("fault %v, records %+v", fault, b.Records)
	}
}
