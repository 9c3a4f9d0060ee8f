package accuracy

import (
	"encoding/csv"
	"fmt"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/source/scenario"
	"github.com/weir/weir/internal/traffic"
)

// The groups of trials on real traffic.
const (
	RealAttacks  = "real attacks"
	WeakAttacks  = "weak real attacks"
	RealBenign   = "real benign traffic"
	RealViews    = "real benign traffic, in part"
	RealScans    = "real scans"
	RealOverlays = "real attacks over real benign traffic"
)

// file is a row of the corpus's manifest.
type file struct {
	folder, name, path string
	victim             netip.Addr
	vectors            []string
	weak               bool
}

// noticeWillDo is true of a flood of requests, which in this corpus comes from one source.
func (f file) noticeWillDo() bool { return slices.Contains(f.vectors, "http-flood") }

func readManifest(captures string) ([]file, error) {
	in, err := os.Open(filepath.Join(captures, "MANIFEST.tsv"))
	if err != nil {
		return nil, err
	}
	defer in.Close()
	reader := csv.NewReader(in)
	reader.Comma, reader.LazyQuotes = '\t', true
	rows, err := reader.ReadAll()
	if err != nil || len(rows) == 0 {
		return nil, fmt.Errorf("read %s: no table: %w", in.Name(), err)
	}

	var columns [4]int
	for i, name := range []string{"file", "victim", "vector", "notes"} {
		if columns[i] = slices.Index(rows[0], name); columns[i] < 0 {
			return nil, fmt.Errorf("read %s: no column %q", in.Name(), name)
		}
	}
	var files []file
	for _, row := range rows[1:] {
		victim, _ := netip.ParseAddr(row[columns[1]]) // benign files have none
		files = append(files, file{
			folder: path.Dir(row[columns[0]]), name: path.Base(row[columns[0]]), path: filepath.Join(captures, row[columns[0]]),
			victim: victim, vectors: strings.Split(row[columns[2]], "+"), weak: strings.Contains(row[columns[3]], "WEAK POSITIVE"),
		})
	}
	return files, nil
}

func host(a netip.Addr) netip.Prefix { return netip.PrefixFrom(a, a.BitLen()) }

// Corpus returns a trial for each attack, benign and scan capture in the folder, and for partial
// views of the benign ones.
func Corpus(captures string) ([]Trial, error) {
	files, err := readManifest(captures)
	var trials []Trial
	for _, f := range files {
		trial := Trial{Name: f.name, Optional: f.weak, run: f.judge}
		switch {
		case f.weak:
			trial.Group = WeakAttacks
		case f.folder == "attack":
			trial.Group = RealAttacks
		case f.folder == "worm":
			trial.Group = RealScans
		case f.folder == "benign":
			trial.Group = RealBenign
			trials = append(trials, f.views()...)
		default:
			continue
		}
		trials = append(trials, trial)
	}
	return trials, err
}

func (f file) judge() (Outcome, error) {
	r, err := analyzeFile(f.path)
	if err != nil {
		return Outcome{}, err
	}
	o := outcomeOf(r)
	if f.folder == "attack" {
		o.wantOne(r, host(f.victim), f.vectors, f.noticeWillDo())
		return o, nil
	}
	o.wantNoAttack(r)
	if f.folder == "worm" && slices.ContainsFunc(r.Incidents, func(inc incident.Incident) bool { return inc.Kind != incident.Anomaly }) {
		o.fault("a scan was taken for a flood")
	}
	return o, nil
}

func (f file) views() []Trial {
	var trials []Trial
	for _, v := range []struct {
		name string
		view scenario.View
	}{
		{"inbound only", scenario.View{InboundOnly: true}},
		{"half of replies lost", scenario.View{ReplyLoss: 0.5}},
		{"half of outbound flows lost", scenario.View{OutboundLoss: 0.5, LossByFlow: true}},
		{"sampled 1:10", scenario.View{Sample: 10}},
	} {
		trials = append(trials, Trial{Group: RealViews, Name: f.name + ", " + v.name, run: func() (Outcome, error) {
			_, r, err := analyzeOverlay(scenario.OverlayOptions{Base: f.path, View: v.view, Seed: 1})
			if err != nil {
				return Outcome{}, err
			}
			o := outcomeOf(r)
			o.wantNoAttack(r)
			return o, nil
		}})
	}
	return trials
}

// ownPackets picks an attack's own packets, in the files that hold other traffic too. These
// readings are model-labelled.
var ownPackets = map[string]func(*traffic.Record) bool{
	"dns-rrsig-reflection-fragmented.pcap": func(r *traffic.Record) bool {
		return r.Proto == traffic.UDP && (r.Fragment != traffic.Whole || r.SrcPort == 53 && r.DstPort == 22)
	},
	"syn-flood-with-payload-lab.pcap": func(r *traffic.Record) bool { return r.TCPFlags == traffic.SYN && r.PayloadLen > 0 },
}

// onlyIPv6 are the benign files with no IPv4 host for an attack to be moved to.
var onlyIPv6 = []string{"web-browsing-ipv6.pcap", "quic-bulk-loopback.pcapng"}

// Overlays returns a trial for each real attack over each real benign capture. They need tcpdump.
func Overlays(captures string) ([]Trial, error) {
	files, err := readManifest(captures)
	var trials []Trial
	for _, attack := range files {
		for _, base := range files {
			if attack.folder != "attack" || attack.weak || base.folder != "benign" || slices.Contains(onlyIPv6, base.name) {
				continue
			}
			trials = append(trials,
				Trial{Group: RealOverlays, Name: attack.name + " over the middle of " + base.name, run: attack.over(base, 0)},
				Trial{Group: RealOverlays, Name: attack.name + " over the start of " + base.name, run: attack.over(base, scenario.AlreadyRunning)})
		}
	}
	return trials, err
}

func (f file) over(base file, start time.Duration) func() (Outcome, error) {
	return func() (Outcome, error) {
		overlay, r, err := analyzeOverlay(scenario.OverlayOptions{
			Base: base.path, Attack: f.path, Victim: f.victim, IsAttack: ownPackets[f.name], Start: start,
		})
		if err != nil {
			return Outcome{}, err
		}
		o := outcomeOf(r)
		err = o.scoreRules(o.wantOne(r, host(overlay.Host()), f.vectors, f.noticeWillDo()), overlay)
		return o, err
	}
}

func analyzeOverlay(options scenario.OverlayOptions) (*scenario.Overlay, *engine.Result, error) {
	overlay, err := scenario.NewOverlay(options)
	if err != nil {
		return nil, nil, err
	}
	r, _, err := analyzeGenerated(overlay, nil)
	return overlay, r, err
}
