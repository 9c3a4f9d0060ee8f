package accuracy

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/source/scenario"
)

// The groups of trials on generated traffic.
const (
	SyntheticBenign  = "synthetic benign traffic"
	SyntheticAttacks = "synthetic attacks"
	SyntheticRules   = "synthetic attacks, rules"
)

type variant struct {
	name    string
	options scenario.Options
}

var benignVariants = []variant{
	{"whole", scenario.Options{}},
	{"inbound only", scenario.Options{InboundOnly: true}},
	{"sampled 1:1,000", scenario.Options{Sample: 1000}},
	{"sampled and inbound only", scenario.Options{Sample: 1000, InboundOnly: true}},
	{"half of replies lost", scenario.Options{ReplyLoss: 0.5}},
	{"half of outbound flows lost", scenario.Options{OutboundLoss: 0.5, LossByFlow: true}},
	{"headers only", scenario.Options{SnapLen: 96, InboundOnly: true}},
}

var attackVariants = []variant{
	{"after peacetime", scenario.Options{}},
	{"inbound only", scenario.Options{InboundOnly: true}},
	{"already running", scenario.Options{Start: scenario.AlreadyRunning}},
	{"alone and inbound only", scenario.Options{Start: scenario.AlreadyRunning, Background: scenario.NoBackground, InboundOnly: true}},
	{"one five-tuple", scenario.Options{FixedTuple: true}},
	{"one five-tuple, already running", scenario.Options{FixedTuple: true, Start: scenario.AlreadyRunning, InboundOnly: true}},
}

// Synthetic returns a trial for each scenario in each of its variants, with one seed. Variants
// take turns at IPv6 and at naming the own networks. Trials of rules need tcpdump.
func Synthetic(seed uint64) []Trial {
	var trials []Trial
	for _, entry := range scenario.Catalog() {
		group, variants := SyntheticBenign, benignVariants
		if entry.Attack {
			group, variants = SyntheticAttacks, attackVariants
		}
		for i, v := range variants {
			outbound := entry.Name == "outbound-flood"
			if entry.Benchmark || v.options.FixedTuple && !entry.FixedTuple || outbound && v.options.InboundOnly {
				continue
			}
			turn := seed + uint64(i)
			v.options.Seed, v.options.IPv6 = seed*100+uint64(i), turn%2 == 0
			p := play{entry.Name, v.options, outbound || turn%4 < 2}
			name := fmt.Sprintf("%s, %s, seed %d, IPv6 %t, networks %t", entry.Name, v.name, v.options.Seed, v.options.IPv6, p.nameNetworks)
			trials = append(trials, Trial{Group: group, Name: name, run: func() (Outcome, error) { return p.judge(false) }})
			if entry.Attack && i == 0 {
				trials = append(trials, Trial{Group: SyntheticRules, Name: name, run: func() (Outcome, error) { return p.judge(true) }})
			}
		}
	}
	return trials
}

type play struct {
	scenario     string
	options      scenario.Options
	nameNetworks bool
}

func (p play) judge(rules bool) (Outcome, error) {
	s, err := scenario.New(p.scenario, p.options)
	if err != nil {
		return Outcome{}, err
	}
	var networks []netip.Prefix
	if p.nameNetworks {
		networks = s.Networks()
	}
	r, truth, err := analyzeGenerated(s, networks)
	if err != nil {
		return Outcome{}, err
	}
	o := outcomeOf(r)
	if len(truth.Attacks) == 0 {
		o.wantNoAttack(r)
		return o, nil
	}

	want := truth.Attacks[0]
	inc := o.wantOne(r, want.Target, want.Vectors, false)
	if rules {
		err = o.scoreRules(inc, s)
		return o, err
	}
	if inc != nil {
		o.checkDetails(inc, want)
	}
	return o, nil
}

func (o *Outcome) checkDetails(inc *incident.Incident, want scenario.Attack) {
	o.Detected = inc.Detected.Sub(want.Start)
	if string(inc.Kind) != want.Kind {
		o.fault("kind %s, want %s", inc.Kind, want.Kind)
	}
	if want.Source.IsValid() && !want.Source.Overlaps(inc.Source) {
		o.fault("source %s, want %s", inc.Source, want.Source)
	}
	if want.Kind == scenario.KindFlood {
		length := want.End.Sub(want.Start)
		if off := inc.Start.Sub(want.Start).Abs() + inc.End.Sub(want.End).Abs(); off > length/4 {
			o.fault("the start and end are off by %v in %v", off, length)
		}
		// Of a flood of requests, weir counts the requests alone.
		if ratio := float64(inc.Packets) / float64(want.Packets); (ratio < 0.8 || ratio > 1.2) && !slices.Contains(want.Vectors, "http-flood") {
			o.fault("%d packets, want %d", inc.Packets, want.Packets)
		}
	}
	if !want.Reaches10k.IsZero() && want.Kind == scenario.KindFlood {
		delay := inc.Detected.Sub(want.Reaches10k)
		if o.Delay = &delay; delay > MaxDelay {
			o.fault("detected %v after reaching 10,000 packets/s", delay)
		}
	}
}
