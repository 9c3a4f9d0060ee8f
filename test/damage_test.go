package test

import (
	"bytes"
	"maps"
	"strings"
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
)

func TestCutFileGivesResultsAndAWarning(t *testing.T) {
	c := generate(t, floodAlone)
	content := c.content(t)
	cut := content[:len(content)-7]
	for name, o := range map[string]outcome{
		"file": analyzeJSON(t, save(t, cut)),
		"pipe": pipe(t, cut, "analyze", "--format", "json", "-"),
	} {
		r := decode[report](t, o)
		r.wantOneAttack(t, c.target())
		if r.Packets != c.Packets-1 || len(r.Warnings) != 1 {
			t.Fatalf("%s: want %d packets and a warning, got %d and %q", name, c.Packets-1, r.Packets, r.Warnings)
		}
		wantText(t, o.stderr, "warning: "+r.Warnings[0])
	}
	if o := weir(t, "analyze", save(t, cut)); !strings.Contains(o.stderr, "warning") || strings.Contains(o.stdout, "warning") {
		t.Errorf("want the warning on standard error alone, got %v", o)
	}
}

func TestUnreadableInputIsAnErrorAndNoVerdict(t *testing.T) {
	c := generate(t, floodAlone)
	for name, bad := range map[string]struct {
		content []byte
		reason  string
	}{
		"empty":             {nil, "empty"},
		"text":              {[]byte("time,source,destination\n0.1,192.0.2.1,192.0.2.2\n"), "text"},
		"zeros":             {make([]byte, 4096), "pcap"},
		"cut in the header": {c.content(t)[:10], "header"},
		"802.11":            {encode(t, layers.LinkTypeIEEE802_11, c.frames(t)), "link type"},
	} {
		t.Run(name, func(t *testing.T) {
			path := save(t, bad.content)
			for _, o := range []outcome{
				weir(t, "analyze", path), analyzeJSON(t, path), weir(t, "analyze", c.path, path), pipe(t, bad.content, "analyze", "-"),
			} {
				// The path holds the test's name, and so perhaps the reason.
				if o.status != 1 || o.stdout != "" || !strings.Contains(strings.ReplaceAll(o.stderr, path, ""), bad.reason) {
					t.Errorf("want status 1, no report and %q, got %v", bad.reason, o)
				}
			}
		})
	}
}

func TestCaptureWithNoPacketsIsWarnedOf(t *testing.T) {
	o := analyzeJSON(t, saveFrames(t, nil))
	conform(t, "", decode[any](t, o), reportSchema)
	wantText(t, o.stderr, "warning", "no packets")
}

func TestBadPacketsAreCountedByReason(t *testing.T) {
	const ip, transport = 14, 34 // offsets in the frame
	tcp := serialize(t, ethernet(layers.EthernetTypeIPv4), ipv4(layers.IPProtocolTCP), &layers.TCP{SrcPort: 1024, DstPort: 80, ACK: true})
	udp := serialize(t, ethernet(layers.EthernetTypeIPv4), ipv4(layers.IPProtocolUDP), &layers.UDP{SrcPort: 1024, DstPort: 1025})
	with := func(data []byte, offset int, value byte) []byte {
		data = bytes.Clone(data)
		data[offset] = value
		return data
	}
	c := generate(t, floodAlone)
	frames := c.frames(t)
	// Each reason gets a count of its own, so that no two can be swapped.
	skipped, malformed := map[string]int{}, map[string]int{}
	for i, bad := range []struct {
		tally  map[string]int
		reason string
		data   []byte
	}{
		{skipped, "not_ip", serialize(t, ethernet(layers.EthernetTypeARP), gopacket.Payload{0})},
		{skipped, "truncated", tcp[:ip+10]},
		{skipped, "bad_ip_version", with(tcp, ip, 0x55)},
		{skipped, "bad_ip_header_length", with(tcp, ip, 0x43)},
		{skipped, "bad_ip_length", with(tcp, ip+3, 10)},
		{malformed, "short_transport_header", with(tcp, ip+3, 24)},
		{malformed, "bad_tcp_offset", with(tcp, transport+12, 0x20)},
		{malformed, "bad_udp_length", with(udp, transport+5, 3)},
	} {
		bad.tally[bad.reason] = i + 1
		for range i + 1 {
			frames = append(frames, frame{at: c.Attacks[0].End, data: bad.data})
		}
	}
	path := saveFrames(t, frames)
	r := analyze(t, path)
	r.wantOneAttack(t, c.target())
	if !maps.Equal(r.Skipped, skipped) || !maps.Equal(r.Malformed, malformed) || r.Packets != len(frames) {
		t.Errorf("of %d packets, skipped %v and malformed %v\nwant %d, %v and %v", r.Packets, r.Skipped, r.Malformed, len(frames), skipped, malformed)
	}
	wantText(t, weir(t, "analyze", path).stdout, "Skipped", "1 not_ip", "Malformed", "8 bad_udp_length")
}
