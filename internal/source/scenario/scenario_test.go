package scenario

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket/pcapgo"
)

var reserved = []netip.Prefix{
	netip.MustParsePrefix("198.18.0.0/15"), netip.MustParsePrefix("198.51.100.0/24"),
	netip.MustParsePrefix("100.64.0.0/10"), netip.MustParsePrefix("240.0.0.0/4"),
	netip.MustParsePrefix("2001:db8::/32"), netip.MustParsePrefix("3fff::/20"),
}

func TestEveryScenarioIsWellFormedAndMatchesItsTruth(t *testing.T) {
	for i, e := range Catalog() {
		for j, ipv6 := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/ipv6=%v", e.Name, ipv6), func(t *testing.T) {
				frames, truth := collect(mustNew(t, e.Name, small(e, uint64(2*i+j), ipv6)))
				if len(frames) < 300 {
					t.Fatalf("only %d frames", len(frames))
				}
				previous := Epoch
				for _, f := range frames {
					if f.Frame.Time < previous {
						t.Fatalf("time steps back from %d to %d", previous, f.Frame.Time)
					}
					previous = f.Frame.Time
					if n := len(f.Data); n != f.Frame.WireLen || n > ethernetLen+mtu || n != max(shortestFrame, ethernetLen+int(f.IPLen)) {
						t.Fatalf("frame of %d bytes has wire length %d and IP length %d", n, f.Frame.WireLen, f.IPLen)
					}
					for _, a := range checkWithGopacket(t, f.Data) {
						if !within(reserved, a) || !e.Benchmark && a.Is6() != ipv6 {
							t.Fatalf("address %v", a)
						}
					}
					if !within(truth.Networks, f.Src.Netip()) && !within(truth.Networks, f.Dst.Netip()) {
						t.Fatalf("%v > %v does not touch %v", f.Src, f.Dst, truth.Networks)
					}
				}
				checkTruth(t, frames, truth, e.Attack)
			})
		}
	}
}

func checkTruth(t *testing.T, frames []seen, truth Truth, attacked bool) {
	t.Helper()
	size := 0
	for _, f := range frames {
		size += f.Frame.WireLen
	}
	if truth.Packets != int64(len(frames)) || truth.Bytes != int64(size) {
		t.Errorf("truth has %d packets and %d bytes, frames have %d and %d", truth.Packets, truth.Bytes, len(frames), size)
	}
	own := slices.DeleteFunc(slices.Clone(frames), func(f seen) bool { return !f.Attack })
	if (len(own) > 0) != attacked || (len(truth.Attacks) == 1) != attacked {
		t.Fatalf("%d attack frames and attacks %+v", len(own), truth.Attacks)
	}
	for _, a := range truth.Attacks {
		if a.Packets != int64(len(own)) || a.Start.UnixNano() != own[0].Frame.Time || a.End.UnixNano() != own[len(own)-1].Frame.Time {
			t.Errorf("attack %+v does not match its %d frames", a, len(own))
		}
		if n := count(own, func(f *seen) bool {
			return !a.Target.Contains(f.Dst.Netip()) || a.Source.IsValid() && !a.Source.Contains(f.Src.Netip())
		}); n > 0 {
			t.Errorf("%d attack frames are outside %v > %v", n, a.Source, a.Target)
		}
	}
}

func pcapOf(t *testing.T, c Capture, only Part) ([]byte, Truth) {
	t.Helper()
	var b bytes.Buffer
	truth, err := c.WritePcap(&b, only)
	if err != nil {
		t.Fatal(err)
	}
	return b.Bytes(), truth
}

func TestSameSeedSameBytes(t *testing.T) {
	for _, e := range Catalog() {
		s := mustNew(t, e.Name, small(e, 1, false))
		first, _ := pcapOf(t, s, All)
		if again, _ := pcapOf(t, s, All); !bytes.Equal(first, again) {
			t.Errorf("%s: a second playing differs", e.Name)
		}
		if other, _ := pcapOf(t, mustNew(t, e.Name, small(e, 2, false)), All); bytes.Equal(first, other) {
			t.Errorf("%s: another seed gives the same bytes", e.Name)
		}
	}
}

func TestPcapHoldsTheFramesOfItsPart(t *testing.T) {
	s := mustNew(t, "multi-vector", Options{Duration: 2 * time.Second, Rate: 3000, SnapLen: 96})
	frames, whole := collect(s)
	for _, part := range []Part{All, AttackOnly, LegitimateOnly} {
		file, truth := pcapOf(t, s, part)
		r, err := pcapgo.NewReader(bytes.NewReader(file))
		if err != nil {
			t.Fatal(err)
		}
		n := int64(0)
		for _, f := range frames {
			if part == AttackOnly && !f.Attack || part == LegitimateOnly && f.Attack {
				continue
			}
			n++
			data, info, err := r.ReadPacketData()
			if err != nil || len(data) > 96 || !bytes.Equal(data, f.Data) || info.Length != f.Frame.WireLen || info.Timestamp.UnixNano() != f.Frame.Time {
				t.Fatalf("part %d, frame %d: read %+v, error %v", part, n, info, err)
			}
		}
		if _, _, err := r.ReadPacketData(); err == nil || truth.Packets != n || !reflect.DeepEqual(truth.Attacks, whole.Attacks) {
			t.Errorf("part %d has %d frames, then error %v, and truth %+v", part, n, err, truth)
		}
		var back Truth
		if text, err := json.Marshal(truth); err != nil || json.Unmarshal(text, &back) != nil || !reflect.DeepEqual(back, truth) {
			t.Errorf("truth %+v came back from JSON as %+v, error %v", truth, back, err)
		}
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.ErrUnsupported }

func TestWriteErrorStopsTheRun(t *testing.T) {
	_, err := mustNew(t, "web", Options{Duration: longestDuration}).WritePcap(fullDisk{}, All)
	if !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("error = %v, want the writer's", err)
	}
}

func TestAbsurdOptions(t *testing.T) {
	for _, c := range []struct {
		name string
		o    Options
		want string
	}{
		{"smurf", Options{}, `unknown scenario "smurf"`},
		{"web", Options{Duration: -1}, "duration"},
		{"web", Options{Rate: 5}, "no attack or surge"},
		{"web", Options{Background: NoBackground}, "nothing but background"},
		{"web", Options{Background: math.NaN()}, "packets/s"},
		{"web", Options{Sample: -1}, "sample"},
		{"web", Options{ReplyLoss: 50}, "between 0 and 1"},
		{"web", Options{SnapLen: 3}, "snap length"},
		{"web", Options{Packets: -1}, "packets"},
		{"syn-flood", Options{Rate: -5}, "packets/s"},
		{"syn-flood", Options{Rate: math.Inf(1)}, "packets/s"},
		{"syn-flood", Options{Start: time.Minute, Duration: time.Second}, "not before the end"},
		{"slow-read", Options{Rate: 1e6}, "exhaustion"},
		{"http-flood", Options{FixedTuple: true}, "five-tuple"},
		{"bench-syn", Options{IPv6: true}, "own IP versions"},
	} {
		if _, err := New(c.name, c.o); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("New(%q, %+v) = %v, want an error with %q", c.name, c.o, err, c.want)
		}
	}
}

func BenchmarkFrames(b *testing.B) {
	for _, c := range []struct {
		name string
		o    Options
	}{{"demo", Options{}}, {"busy", Options{}}, {"busy", Options{Sample: 1000}}, {"bench-mixed", Options{Packets: 500_000}}} {
		b.Run(fmt.Sprintf("%s/sample=%d", c.name, c.o.Sample), func(b *testing.B) {
			s, frames := mustNew(b, c.name, c.o), 0
			for b.Loop() {
				for range s.Frames {
					frames++
				}
			}
			b.ReportMetric(float64(frames)/b.Elapsed().Seconds(), "packets/s")
		})
	}
}
