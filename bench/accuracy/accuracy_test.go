package accuracy

import (
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testenv"
)

func wantRight(t *testing.T, trials []Trial, groups ...string) {
	t.Helper()
	var chosen []Trial
	for _, trial := range trials {
		if !trial.Optional && (groups == nil || slices.Contains(groups, trial.Group)) {
			chosen = append(chosen, trial)
		}
	}
	if len(chosen) == 0 {
		t.Fatal("no trials")
	}
	for _, o := range RunAll(chosen) {
		if !right(o) {
			t.Errorf("%s: %s; found %s", o.Name, strings.Join(o.Faults, "; "), o.Found)
		}
	}
}

// regressionSeed is one of the seeds that the detectors are tuned on. The scores use others.
const regressionSeed = 3

func TestSyntheticTraffic(t *testing.T) {
	wantRight(t, Synthetic(regressionSeed), SyntheticBenign, SyntheticAttacks)
}

func TestRulesForSyntheticAttacks(t *testing.T) {
	testenv.Program(t, "tcpdump")
	wantRight(t, Synthetic(regressionSeed), SyntheticRules)
}

func TestCorpus(t *testing.T) {
	trials, err := Corpus(testenv.Captures(t))
	if err != nil {
		t.Fatal(err)
	}
	wantRight(t, trials)
}

func TestRulesForRealAttacks(t *testing.T) {
	testenv.Program(t, "tcpdump")
	trials, err := Overlays(testenv.Captures(t))
	if err != nil {
		t.Fatal(err)
	}
	wantRight(t, trials)
}
