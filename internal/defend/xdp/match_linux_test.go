package xdp

import (
	"bytes"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/rule/ruletest"
	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/traffic"
)

// shouldDrop judges the outermost record that the decoder makes of a frame.
func shouldDrop(plan defend.Plan, frame []byte) bool {
	var b traffic.Batch
	if b.DecodeFrame(traffic.LinkEthernet, 0, frame, 0); len(b.Records) == 0 {
		return false
	}
	s := traffic.Sample{Record: b.Records[0]}
	copy(s.Head[:], b.Payload(&s.Record))
	return slices.ContainsFunc(plan.Orders, func(o defend.Order) bool { return o.Matches(&s) }) &&
		!slices.ContainsFunc(plan.Spared, func(m rule.Match) bool { return m.Matches(&s) })
}

func TestProgramAgreesWithDecoderOnDamagedFrames(t *testing.T) {
	r := newRig(t)
	framings := []traffic.Framing{{}, {}, {VLANs: 1}, {VLANs: 2}, {VLANs: 16}, {VLANs: 17}, {VLANs: 1, MPLSLabels: 2}, {PPPoE: true}}
	dropped, tried := 0, 0
	for seed := range uint64(60) {
		d := ruletest.NewDice(seed, seed%2 == 0)
		var plan defend.Plan
		for size := []int{1, 3, 50}[seed%3]; len(plan.Orders) < size; {
			if m := d.Rule().Match; size < 50 || len(m.Protocols) > 0 && m.Reads() != 0 {
				plan.Orders = append(plan.Orders, planOf(rule.Rule{Match: m, Action: rule.Drop}).Orders...)
			}
		}
		for range d.IntN(len(plan.Orders)) {
			plan.Spared = append(plan.Spared, d.Rule().Match)
		}
		r.apply(plan)
		for _, p := range d.Packets(2000, []int{0, 2, 14}[d.IntN(3)]) {
			frame := ruletest.Frame(p.Bytes, framings[d.IntN(len(framings))])
			for range d.IntN(4) {
				frame[12+d.IntN(len(frame)-12)] = []byte{0, 0, 1, 6, 44, 51, 0xff, byte(d.Uint32())}[d.IntN(8)]
			}
			if d.IntN(4) == 0 {
				frame = frame[:max(14, len(frame)-d.IntN(40))]
			}
			want := shouldDrop(plan, frame)
			if r.drops(frame, 1) != want {
				t.Fatalf("seed %d: dropping %x should be %v under %v", seed, frame, want, plan)
			}
			if tried++; want {
				dropped++
			}
		}
	}
	if dropped < tried/20 {
		t.Errorf("only %d of %d frames were dropped, too few to show agreement", dropped, tried)
	}
}

func TestManyNestedPrefixes(t *testing.T) {
	r := newRig(t)
	for _, base := range []string{"198.18.0.0", "255.255.0.0", "2001:db8::"} {
		d := ruletest.NewDice(1, false)
		address := func() netip.Addr {
			b := netip.MustParseAddr(base).AsSlice()
			b[len(b)-2], b[len(b)-1] = byte(d.Uint32()), byte(d.Uint32())
			a, _ := netip.AddrFromSlice(b)
			return a
		}
		prefixes := func(n, widest int) (out []netip.Prefix) {
			for range n {
				a := address()
				out = append(out, netip.PrefixFrom(a, a.BitLen()-d.IntN(widest)))
			}
			return out
		}
		var rules []rule.Rule
		for _, dst := range prefixes(900, 8) {
			rules = append(rules, rule.Rule{Action: rule.Drop, Match: rule.Match{Dst: dst, Except: prefixes(1, 17)}})
		}
		all := netip.PrefixFrom(address(), 0)
		plan := planOf(append(rules, rule.Rule{Action: rule.Drop, Match: rule.Match{Dst: all, Sources: prefixes(1024, 9), Except: prefixes(1024, 7)}})...)
		r.apply(plan)
		for i := range 3000 {
			p := probe(traffic.UDP, address().String(), address().String())
			if i%10 == 0 && all.Addr().Is6() {
				p.Src = netip.MustParseAddrPort("[::ffff:192.0.2.1]:1")
			}
			if want := shouldDrop(plan, p.Frame()); r.drops(p.Frame(), 1) != want {
				t.Fatalf("dropping %+v should be %v", p, want)
			}
		}
	}
}

func TestWhatDoesNotFitIsRefused(t *testing.T) {
	r := newRig(t)
	ranges, elsewhere := dropIt, dropIt
	for i := range maxRanges + 1 {
		must(t, r.Check(ranges))
		ranges.Length = append(ranges.Length, rule.Values(100-2*i)...)
	}
	elsewhere.Ingress = "eth9"
	for want, refused := range map[string]rule.Rule{"32 ranges of lengths": ranges, "eth9": elsewhere, "blackhole": {Action: rule.Blackhole}} {
		if err := r.Check(refused); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v, want one about %q", err, want)
		}
	}

	var rules []rule.Rule
	for a := netip.MustParseAddr("198.18.0.0"); len(rules) < 130; {
		big := dropIt
		for range rule.MaxSources {
			a = a.Next().Next()
			big.Sources = append(big.Sources, netip.PrefixFrom(a, 32))
		}
		rules = append(rules, big)
	}
	plan := planOf(append(rules, dropIt)...)
	r.apply(plan)
	readings := r.read()
	if readings[plan.Orders[99].ID].Problem != "" || !strings.Contains(readings[plan.Orders[129].ID].Problem, "full") || !r.drops(flood, 1) {
		t.Errorf("want 100 large orders and the small one in force, and the last large one refused: %v", readings)
	}
}

func TestObjectIsCurrent(t *testing.T) {
	version, err := exec.Command(testenv.Program(t, "clang"), "--version").Output()
	must(t, err)
	if !bytes.Contains(version, []byte("version 14.")) {
		t.Skip("the object is made with clang 14")
	}
	directive, err := os.ReadFile("generate.go")
	must(t, err)
	dir := t.TempDir()
	_, command, _ := strings.Cut(string(directive), "go:generate go ")
	args := slices.Insert(strings.Fields(command), 2, "-go-package", "xdp", "-output-dir", dir)
	if out, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for _, name := range []string{"bpf_bpfel.o", "bpf_bpfeb.o", "bpf_bpfel.go", "bpf_bpfeb.go"} {
		committed, _ := os.ReadFile(name)
		if made, err := os.ReadFile(filepath.Join(dir, name)); err != nil || !bytes.Equal(made, committed) {
			t.Errorf("%s is not current: run go generate", name)
		}
	}
}
