package ruletest

import (
	"bytes"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/weir/weir/internal/traffic"
)

// Pcap returns a capture file that stamps each packet with its place as the second.
func Pcap(packets []Packet, f traffic.Framing) []byte {
	var file []byte
	put := func(words ...uint32) {
		for _, w := range words {
			file = be.AppendUint32(file, w)
		}
	}
	put(0xa1b2c3d4, 2<<16|4, 0, 0, 65535, 1) // version 2.4, Ethernet
	for i, p := range packets {
		frame := Frame(p.Bytes, f)
		put(uint32(i), 0, uint32(len(frame)), uint32(len(frame)))
		file = append(file, frame...)
	}
	return file
}

// Frame puts an IP packet in a padded Ethernet frame.
func Frame(ip []byte, f traffic.Framing) []byte {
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

// Tcpdump returns the places of the packets in a Pcap that the program accepts with this filter.
func Tcpdump(t *testing.T, tcpdump string, file []byte, filter string) []int {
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
