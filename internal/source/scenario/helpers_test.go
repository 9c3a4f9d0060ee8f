package scenario

import (
	"bytes"
	"net/netip"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"github.com/weir/weir/internal/traffic"
)

func mustNew(tb testing.TB, name string, o Options) *Scenario {
	tb.Helper()
	s, err := New(name, o)
	if err != nil {
		tb.Fatal(err)
	}
	return s
}

// small returns options under which the entry has a few thousand packets.
func small(e Entry, seed uint64, ipv6 bool) Options {
	o := Options{Seed: seed, IPv6: ipv6, Duration: 3 * time.Second, Background: 400}
	if e.Attack || e.Surge {
		o.Start, o.Rate = time.Second, 500
	}
	if e.Benchmark {
		o = Options{Seed: seed, Packets: 2000}
	}
	return o
}

// seen is a frame that a test keeps, with its outer packet.
type seen struct {
	Frame
	traffic.Record
}

func keep(frames *[]seen) func(Frame) bool {
	var b traffic.Batch
	return func(f Frame) bool {
		b.Reset()
		f.Data = bytes.Clone(f.Data)
		s := seen{Frame: f}
		if !b.DecodeFrame(traffic.LinkEthernet, f.Time, f.Data, uint32(f.WireLen)).Skips() {
			s.Record = b.Records[0]
		}
		*frames = append(*frames, s)
		return true
	}
}

func collect(s *Scenario) (frames []seen, truth Truth) {
	truth = s.Play(All, keep(&frames))
	return frames, truth
}

func count(frames []seen, match func(*seen) bool) (n int) {
	for i := range frames {
		if match(&frames[i]) {
			n++
		}
	}
	return n
}

func within(networks []netip.Prefix, a netip.Addr) bool {
	for _, p := range networks {
		if p.Contains(a) {
			return true
		}
	}
	return false
}

func wantNear(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if got < want*(1-tolerance) || got > want*(1+tolerance) {
		t.Errorf("%s = %.4g, want %.4g within %.0f%%", what, got, want, 100*tolerance)
	}
}

// checkWithGopacket fails unless gopacket reads the frame and agrees with its checksums. It
// returns the addresses of all IP headers.
func checkWithGopacket(t *testing.T, frame []byte) (addresses []netip.Addr) {
	t.Helper()
	p := gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.NoCopy)
	var network gopacket.NetworkLayer
	for _, l := range p.Layers() {
		if n, ok := l.(gopacket.NetworkLayer); ok {
			network = n
			for _, end := range [2]gopacket.Endpoint{n.NetworkFlow().Src(), n.NetworkFlow().Dst()} {
				a, _ := netip.AddrFromSlice(end.Raw())
				addresses = append(addresses, a)
			}
		}
		if c, ok := l.(interface {
			SetNetworkLayerForChecksum(gopacket.NetworkLayer) error
		}); ok {
			if err := c.SetNetworkLayerForChecksum(network); err != nil {
				t.Fatal(err)
			}
		}
		if c, ok := l.(gopacket.LayerWithChecksum); ok {
			// gopacket does not know that UDP writes a checksum of zero as all ones.
			if err, r := c.VerifyChecksum(); err != nil || !r.Valid && r.Actual+r.Correct != 0xffff {
				t.Fatalf("%v checksum %+v, error %v, in\n%v", l.LayerType(), r, err, p.Dump())
			}
		}
		// gopacket guesses at payloads by port, and a random port can mislead it.
		if udp, ok := l.(*layers.UDP); ok && (udp.DstPort != vxlanPort || udp.SrcPort < 49152) {
			if int(udp.Length) != len(network.LayerPayload()) {
				t.Fatalf("wrong UDP length in\n%v", p.Dump())
			}
			if udp.SrcPort == portDNS || udp.DstPort == portDNS {
				if err := new(layers.DNS).DecodeFromBytes(udp.Payload, gopacket.NilDecodeFeedback); err != nil {
					t.Fatalf("%v in\n%v", err, p.Dump())
				}
			}
			return addresses
		}
	}
	if p.ErrorLayer() != nil || p.Metadata().Truncated {
		t.Fatalf("gopacket cannot read\n%v", p.Dump())
	}
	return addresses
}
