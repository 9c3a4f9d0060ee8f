package scenario

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/traffic"
)

func saved(t *testing.T, name string, o Options) (string, Truth) {
	t.Helper()
	path := filepath.Join(t.TempDir(), name+".pcap")
	truth, err := Save(t.Context(), path, mustNew(t, name, o), All)
	if err != nil {
		t.Fatal(err)
	}
	return path, truth
}

// savedAsRawIP writes a scenario with another link type, and a year earlier.
func savedAsRawIP(t *testing.T, s *Scenario) (string, Truth) {
	t.Helper()
	var b bytes.Buffer
	w := pcapgo.NewWriter(&b)
	err := w.WriteFileHeader(65535, layers.LinkTypeRaw)
	truth := s.Play(All, func(f Frame) bool {
		ip := f.Data[ethernetLen:]
		err = errors.Join(err, w.WritePacket(gopacket.CaptureInfo{Timestamp: utc(f.Time).AddDate(-1, 0, 0), CaptureLength: len(ip), Length: len(ip)}, ip))
		return true
	})
	path := filepath.Join(t.TempDir(), "raw.pcap")
	if err = errors.Join(err, os.WriteFile(path, b.Bytes(), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path, truth
}

func played(t *testing.T, o OverlayOptions) (frames []seen, truth Truth) {
	t.Helper()
	v, err := NewOverlay(o)
	if err == nil {
		truth, err = v.Play(All, keep(&frames))
	}
	if err != nil {
		t.Fatal(err)
	}
	return frames, truth
}

func TestOverlayMovesTheAttackToTheBase(t *testing.T) {
	for _, name := range []string{"syn-flood", "dns-reflection", "udp-flood"} {
		for _, ipv6 := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/ipv6=%v", name, ipv6), func(t *testing.T) {
				base, baseTruth := saved(t, "web", Options{Seed: 1, IPv6: ipv6, Duration: 2 * time.Second})
				attack, attackTruth := savedAsRawIP(t, mustNew(t, name, Options{Seed: 2, IPv6: ipv6, Start: AlreadyRunning, Packets: 2000, Background: NoBackground}))
				frames, truth := played(t, OverlayOptions{Base: base, Attack: attack, Start: time.Second})
				checkTruth(t, frames, truth, true)

				a, old := truth.Attacks[0], attackTruth.Attacks[0]
				if a.Target != hostPrefix(newWorld(1, ipv6, 0).victim.addr) || a.Packets != old.Packets || !a.Start.Equal(baseTruth.Start.Add(time.Second)) {
					t.Errorf("attack %+v came from %+v", a, old)
				}
				if truth.Packets != baseTruth.Packets+attackTruth.Packets || truth.Bytes != baseTruth.Bytes+attackTruth.Bytes {
					t.Errorf("%d packets and %d bytes are not the sum of the inputs'", truth.Packets, truth.Bytes)
				}
				for i, f := range frames {
					checkWithGopacket(t, f.Data)
					if bytes.Contains(f.Data, old.Target.Addr().AsSlice()) {
						t.Fatalf("frame %d still names the old victim", i)
					}
					if i > 0 && f.Frame.Time < frames[i-1].Frame.Time {
						t.Fatalf("frame %d is out of order", i)
					}
				}
			})
		}
	}
}

func TestOverlayLeavesOutWhatIsNotTheAttack(t *testing.T) {
	base, baseTruth := saved(t, "dns-server", Options{Duration: time.Second})
	attack, want := saved(t, "gre-flood", Options{Seed: 1, Duration: time.Second, Rate: 3000})
	_, truth := played(t, OverlayOptions{Base: base, Attack: attack, IsAttack: func(r *traffic.Record) bool { return r.Proto == traffic.GRE }})
	if a := truth.Attacks[0]; a.Packets != want.Attacks[0].Packets || a.Start.Sub(baseTruth.Start).Round(100*time.Millisecond) != 500*time.Millisecond {
		t.Errorf("attack %+v, want %d packets from half way", a, want.Attacks[0].Packets)
	}
}

func TestViewsOfARecordedCapture(t *testing.T) {
	base, _ := saved(t, "dns-server", Options{Duration: 5 * time.Second})
	full, _ := played(t, OverlayOptions{Base: base})
	for _, c := range []struct {
		view             View
		queries, answers float64
	}{
		{View{ReplyLoss: 0.5}, 1, 0.5},
		{View{ReplyLoss: 0.5, LossByFlow: true}, 1, 0.5},
		{View{Sample: 4}, 0.25, 0.25},
	} {
		got, _ := played(t, OverlayOptions{Base: base, View: c.view})
		wantNear(t, "queries kept", float64(count(got, isQuery))/float64(count(full, isQuery)), c.queries, 0.1)
		wantNear(t, "answers kept", float64(count(got, isAnswer))/float64(count(full, isAnswer)), c.answers, 0.1)
	}
	got, truth := played(t, OverlayOptions{Base: base, View: View{InboundOnly: true}})
	inbound := func(f *seen) bool { return within(truth.Networks, f.Dst.Netip()) }
	if want := count(full, inbound); len(got) != want || count(got, inbound) != want || want == 0 {
		t.Errorf("inbound only kept %d frames, want %d", len(got), want)
	}
}

func TestOverlayOfRealCaptures(t *testing.T) {
	attacks, _ := filepath.Glob(filepath.Join(testenv.Captures(t), "attack", "*.pcap*"))
	if len(attacks) == 0 {
		t.Fatal("the corpus has no attacks")
	}
	base, _ := saved(t, "web", Options{Duration: time.Second})
	for _, attack := range attacks {
		frames, truth := played(t, OverlayOptions{Base: base, Attack: attack})
		checkTruth(t, frames, truth, true)
	}
}

func TestOverlayErrors(t *testing.T) {
	v4, _ := saved(t, "web", Options{Packets: 100})
	v6, _ := saved(t, "web", Options{Packets: 100, IPv6: true})
	for want, o := range map[string]OverlayOptions{
		"needs a base":         {},
		"need an attack":       {Base: v4, Start: time.Second},
		"not a regular file":   {Base: t.TempDir()},
		"attack's IP version":  {Base: v4, Attack: v6},
		"host's IP version":    {Base: v4, Attack: v6, Host: netip.MustParseAddr("192.0.2.1")},
		"no packets to":        {Base: v4, Attack: v4, Victim: netip.MustParseAddr("192.0.2.1")},
		"differ in IP version": {Base: v4, Attack: v6, Victim: netip.MustParseAddr("2001:db8::1"), Host: netip.MustParseAddr("192.0.2.1")},
		"unknown kind":         {Base: v4, Attack: v4, Kind: "storm"},
	} {
		if _, err := NewOverlay(o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("NewOverlay(%+v) = %v, want an error with %q", o, err, want)
		}
	}
}

func TestSaveLeavesOldFilesWhenItFails(t *testing.T) {
	path, _ := saved(t, "web", Options{Packets: 100})
	before, _ := os.ReadFile(path)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	s := mustNew(t, "resolver", Options{})
	if _, err := Save(cancelled, path, s, All); !errors.Is(err, context.Canceled) {
		t.Errorf("interrupted: error = %v", err)
	}
	if _, err := Save(t.Context(), path, s, All, filepath.Dir(path)+"/./web.pcap"); err == nil {
		t.Error("an input was overwritten")
	}
	after, _ := os.ReadFile(path)
	if files, _ := os.ReadDir(filepath.Dir(path)); len(files) != 2 || !bytes.Equal(before, after) {
		t.Errorf("the folder holds %v, and the capture has %d bytes for its %d", files, len(after), len(before))
	}
}
