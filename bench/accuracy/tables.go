package accuracy

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/incident"
)

var groups = []string{RealAttacks, WeakAttacks, RealBenign, RealViews, RealScans, RealOverlays, SyntheticBenign, SyntheticAttacks, SyntheticRules}

// WriteTables prints the outcomes as Markdown.
func WriteTables(w io.Writer, outcomes []Outcome) {
	byGroup := map[string][]Outcome{}
	for _, o := range outcomes {
		byGroup[o.Group] = append(byGroup[o.Group], o)
	}

	fmt.Fprint(w, "| Trials | Right | With a notice |\n|---|---|---|\n")
	for _, group := range groups {
		if in := byGroup[group]; len(in) > 0 {
			fmt.Fprintf(w, "| %s | %d of %d | %d |\n", group, count(in, right), len(in), count(in, func(o Outcome) bool { return o.Notices > 0 }))
		}
	}
	writeAttacks(w, "Real attack", byGroup[RealAttacks])
	writeAttacks(w, "Weak real attack", byGroup[WeakAttacks])
	writeRules(w, "Real attack over real benign traffic", byGroup[RealOverlays], " over ")
	writeRules(w, "Synthetic attack", byGroup[SyntheticRules], ",")
	writeDelays(w, byGroup[SyntheticAttacks])
}

func right(o Outcome) bool { return len(o.Faults) == 0 }

func count(outcomes []Outcome, test func(Outcome) bool) int {
	n := 0
	for _, o := range outcomes {
		if test(o) {
			n++
		}
	}
	return n
}

func writeAttacks(w io.Writer, title string, outcomes []Outcome) {
	if len(outcomes) == 0 {
		return
	}
	fmt.Fprintf(w, "\n| %s | Found | Detected after |\n|---|---|---|\n", title)
	for _, o := range outcomes {
		after := ""
		if right(o) {
			after = incident.Duration(o.Detected.Seconds())
		}
		fmt.Fprintf(w, "| %s | %s | %s |\n", o.Name, o.Found, after)
	}
}

// writeRules gives the worst figures of each attack, whose name ends at the separator.
func writeRules(w io.Writer, title string, outcomes []Outcome, separator string) {
	byAttack := map[string][]Outcome{}
	for _, o := range outcomes {
		name, _, _ := strings.Cut(o.Name, separator)
		byAttack[name] = append(byAttack[name], o)
	}
	if len(byAttack) == 0 {
		return
	}
	fmt.Fprintf(w, "\n| %s | Right | Least of the attack matched | Most legitimate dropped | With a rate limit | Most legitimate under a limit |\n|---|---|---|---|---|---|\n", title)
	for _, name := range slices.Sorted(maps.Keys(byAttack)) {
		in, worst, limits := byAttack[name], RuleScore{Attack: 1}, 0
		for _, o := range in {
			if s := o.Rules; s != nil {
				worst.Attack, worst.Dropped, worst.Limited = min(worst.Attack, s.Attack), max(worst.Dropped, s.Dropped), max(worst.Limited, s.Limited)
				if s.RateLimit {
					limits++
				}
			}
		}
		fmt.Fprintf(w, "| %s | %d of %d | %s | %s | %d | %s |\n", name, count(in, right), len(in),
			incident.Percent(worst.Attack), incident.Percent(worst.Dropped), limits, incident.Percent(worst.Limited))
	}
}

func writeDelays(w io.Writer, outcomes []Outcome) {
	var delays []time.Duration
	for _, o := range outcomes {
		if o.Delay != nil {
			delays = append(delays, max(*o.Delay, 0))
		}
	}
	if len(delays) == 0 {
		return
	}
	slices.Sort(delays)
	inTime, _ := slices.BinarySearch(delays, MaxDelay+1)
	fmt.Fprintf(w, "\n| Synthetic floods that reach 10,000 packets/s | Detected within %v | Median | Slowest |\n|---|---|---|---|\n| %d | %d | %s | %s |\n",
		MaxDelay, len(delays), inTime, incident.Duration(delays[len(delays)/2].Seconds()), incident.Duration(delays[len(delays)-1].Seconds()))
}
