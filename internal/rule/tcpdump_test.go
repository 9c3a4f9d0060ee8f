package rule

import (
	"bytes"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/traffic"
)

func TestTcpdumpAgreesWithMatcher(t *testing.T) {
	tcpdump := testenv.Program(t, "tcpdump")
	framings := []traffic.Framing{{}, {VLANs: 2}, {VLANs: 1, MPLSLabels: 2}, {VLANs: 1, PPPoE: true}, {Extensions: 1}, {Extensions: 4}}
	for seed, framing := range framings {
		for _, ipv6 := range []bool{false, true} {
			t.Run(fmt.Sprintf("%+v ipv6=%v", framing, ipv6), func(t *testing.T) {
				d := newDice(uint64(seed), ipv6)
				packets := d.packets(2000, min(int(framing.Extensions), maxOptionHeaders))
				file := writePcap(packets, framing)
				matched := 0
				for range 50 {
					r := d.rule()
					want := matching(r, packets)
					matched += len(want)
					if got := filterPcap(t, tcpdump, file, r.Tcpdump(framing)); !slices.Equal(got, want) {
						t.Errorf("%v\n%s\ntcpdump matched %d packets, the matcher %d", r, r.Tcpdump(framing), len(got), len(want))
					}
				}
				if matched < len(packets) {
					t.Errorf("only %d matches, too few to show agreement", matched)
				}
			})
		}
	}
}

// writePcap stamps each packet with its place as the second.
func writePcap(packets []packet, f traffic.Framing) []byte {
	var file []byte
	put := func(words ...uint32) {
		for _, w := range words {
			file = be.AppendUint32(file, w)
		}
	}
	put(0xa1b2c3d4, 2<<16|4, 0, 0, 65535, 1) // version 2.4, Ethernet
	for i, p := range packets {
		frame := ethernetFrame(p.bytes, f)
		put(uint32(i), 0, uint32(len(frame)), uint32(len(frame)))
		file = append(file, frame...)
	}
	return file
}

func ethernetFrame(ip []byte, f traffic.Framing) []byte {
	etherType, pppType := uint16(0x0800), uint16(0x0021)
	if ip[0]>>4 == 6 {
		etherType, pppType = 0x86dd, 0x0057
	}
	frame := append(make([]byte, 12), bytes.Repeat([]byte{0x81, 0, 0, 7}, int(f.VLANs))...)
	switch {
	case f.PPPoE:
		frame = be.AppendUint16(append(frame, 0x88, 0x64, 0x11, 0, 0, 1), uint16(len(ip)+2))
		frame = be.AppendUint16(frame, pppType)
	case f.MPLSLabels > 0:
		frame = append(append(frame, 0x88, 0x47), bytes.Repeat([]byte{0, 1, 0, 64}, int(f.MPLSLabels))...)
		frame[len(frame)-2] = 1 // bottom of the stack
	default:
		frame = be.AppendUint16(frame, etherType)
	}
	frame = append(frame, ip...)
	return append(frame, make([]byte, max(0, 60-len(frame)))...)
}

func filterPcap(t *testing.T, tcpdump string, file []byte, filter string) []int {
	var stderr strings.Builder
	cmd := exec.Command(tcpdump, "-r", "-", "-n", "-q", "-tt", filter)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(file), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("tcpdump %q: %v: %s", filter, err, &stderr)
	}
	var places []int
	for line := range strings.Lines(string(out)) {
		var place int
		if _, err := fmt.Sscanf(line, "%d.000000 ", &place); err == nil {
			places = append(places, place)
		}
	}
	return places
}
