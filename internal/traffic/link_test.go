package traffic

import (
	"strings"
	"testing"
)

func TestLinksLeadToTheSamePacket(t *testing.T) {
	v4, v6 := ipv4(UDP, udp(9, []byte("data"))), ipv6(UDP, udp(9, []byte("data")))
	tests := []struct {
		name  string
		link  Link
		frame []byte
		want  Framing
	}{
		{"Ethernet with padding", LinkEthernet, append(ethernet("0800", v4), make([]byte, 14)...), Framing{}},
		{"cooked", LinkCooked, wrap("0000 0001 0006 0200000000010000 0800", v4), Framing{}},
		{"cooked with a tag", LinkCooked, wrap("0000 0001 0006 0200000000010000 8100 0005 86dd", v6), Framing{VLANs: 1}},
		{"cooked v2", LinkCookedV2, wrap("86dd 0000 00000002 0001 00 06 0200000000010000", v6), Framing{}},
		{"raw", LinkRaw, v6, Framing{}},
		{"raw IPv4", LinkIPv4, v4, Framing{}},
		{"raw IPv6", LinkIPv6, v6, Framing{}},
		{"raw as 12", 12, v4, Framing{}},
		{"raw as 14", 14, v4, Framing{}},
		{"loopback", LinkNull, wrap("02000000", v4), Framing{}},
		{"loopback with an EtherType", LinkNull, wrap("00080000", v4), Framing{}},
		{"loopback of macOS", LinkNull, wrap("1e000000", v6), Framing{}},
		{"big-endian loopback of FreeBSD", LinkNull, wrap("0000001c", v6), Framing{}},
		{"loopback of OpenBSD", LinkLoop, wrap("00000018", v6), Framing{}},
		{"three kinds of tag", LinkEthernet, ethernet("9100 0001 88a8 0002 8100 0003 0800", v4), Framing{VLANs: 3}},
		{"MPLS", LinkEthernet, ethernet("8847 00010040 00020140", v6), Framing{MPLSLabels: 2}},
		{"pseudowire", LinkEthernet, ethernet("8847 00020140 00000000", ethernet("0800", v4)), Framing{MPLSLabels: 1}},
		{"PPPoE", LinkEthernet, ethernet("8100 0007 8864 1100 0001 0022 0021", v4), Framing{VLANs: 1, PPPoE: true}},
		{"PPPoE with a short protocol", LinkEthernet, ethernet("8864 1100 0001 0035 57", v6), Framing{PPPoE: true}},
		{"SNAP", LinkEthernet, ethernet("0028 aaaa03 000000 0800", v4), Framing{}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			b, fault := decodeWhole(tt.link, tt.frame)
			if fault != 0 || len(b.Records) != 1 || !tt.link.Supported() {
				t.Fatalf("fault %v, %d records, supported %v", fault, len(b.Records), tt.link.Supported())
			}
			r := &b.Records[0]
			if r.Framing != tt.want || string(b.Payload(r)) != "data" || int(r.WireLen) != len(tt.frame) || r.Time != 42 {
				t.Errorf("got %+v with payload %q", *r, b.Payload(r))
			}
		})
	}
}

func TestSkippedFrames(t *testing.T) {
	v4, v6 := ipv4(UDP, udp(9, nil)), ipv6(UDP, udp(9, nil))
	tests := []struct {
		name  string
		link  Link
		frame []byte
		want  string
	}{
		{"ARP", LinkEthernet, ethernet("0806", make([]byte, 28)), "not_ip"},
		{"spanning tree", LinkEthernet, ethernet("0026 424203", make([]byte, 35)), "not_ip"},
		{"LCP", LinkEthernet, ethernet("8864 1100 0001 0006 c021 09010004", nil), "not_ip"},
		{"loopback of another family", LinkNull, wrap("10000000", v4), "not_ip"},
		{"radiotap", 127, v4, "unsupported_link"},
		{"empty", LinkEthernet, nil, "truncated"},
		{"cut in a tag", LinkEthernet, ethernet("8100 00", nil), "truncated"},
		{"cut in the IPv4 destination", LinkRaw, v4[:19], "truncated"},
		{"cut in the IPv6 destination", LinkRaw, v6[:39], "truncated"},
		{"endless tags", LinkEthernet, ethernet(strings.Repeat("8100 0001", 17)+"0800", v4), "link_too_deep"},
		{"IPv6 announced as IPv4", LinkEthernet, ethernet("0800", v6), "bad_ip_version"},
		{"IPv4 announced as IPv6", LinkEthernet, ethernet("86dd", patch(v6, 0, "45")), "bad_ip_version"},
		{"header of 16 bytes", LinkRaw, patch(v4, 0, "44"), "bad_ip_header_length"},
		{"length below the header's", LinkRaw, patch(v4, 2, "0013"), "bad_ip_length"},
		{"mapped destination", LinkRaw, patch(v6, 24, "00000000 00000000 0000ffff c000020a"), "ipv6_mapped_destination"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			b, fault := decodeWhole(tt.link, tt.frame)
			var tally Tally
			tally.Add(uint32(len(tt.frame)), fault)
			if len(b.Records) != 0 || tally.Skipped()[tt.want] != 1 || len(tally.Malformed()) != 0 {
				t.Errorf("%d records, skipped %v, malformed %v; want only %s", len(b.Records), tally.Skipped(), tally.Malformed(), tt.want)
			}
		})
	}
}
