package main

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/internal/detect/bayes"
	"github.com/weir/weir/internal/source/scenario"
)

func shipped(t *testing.T) *bayes.Model {
	t.Helper()
	m, err := bayes.Shipped()
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func numbers(m *bayes.Model) []float64 {
	all := slices.Concat(m.Counts[:]...)
	for _, class := range m.Gaussian {
		all = slices.Concat(all, class.Sums, class.Squares, []float64{class.N, float64(m.Format)})
	}
	return all
}

func TestShippedModelIsWhatTrainingGives(t *testing.T) {
	fresh, err := train()
	if err != nil {
		t.Fatal(err)
	}
	// Processors round differently, which can move a generated packet.
	near := func(a, b float64) bool { return math.Abs(a-b) <= 0.02*max(a, b)+5 }
	if !slices.EqualFunc(numbers(fresh), numbers(shipped(t)), near) {
		t.Error("the model is out of date: run go generate ./internal/detect/bayes")
	}
}

// The method's authors planted six attacks and caught them all, with no false alert, from N = 25.
func TestSixPlantedAttacks(t *testing.T) {
	detector := bayes.New(shipped(t))
	for _, size := range []int{25, 40} {
		for i, name := range []string{"syn-flood", "udp-flood", "icmp-flood", "synack-reflection", "ntp-reflection", "dns-reflection"} {
			s, err := scenario.New(name, scenario.Options{Seed: uint64(i + 1), Length: time.Second, Duration: 21 * time.Second})
			if err != nil {
				t.Fatal(err)
			}
			if alerts(detector, examplesOf(s, size, true)) == 0 {
				t.Errorf("N = %d: %s was missed", size, name)
			}
			peace := slices.DeleteFunc(examplesOf(s, size, false), func(e example) bool {
				return e.unit[len(e.unit)-1].Time >= scenario.Epoch+int64(s.Options().Start)
			})
			if n := alerts(detector, peace); n > 0 || len(peace) < 50 {
				t.Errorf("N = %d: %d false alerts in %d units before %s", size, n, len(peace), name)
			}
		}
	}
}

func alerts(d *bayes.Detector, examples []example) int {
	n := 0
	for end := bayes.Window; end <= len(examples); end++ {
		window := slices.Clone(examples[end-bayes.Window : end])
		if len(slices.DeleteFunc(window, func(e example) bool { return !d.Alerts(e.unit.Example()) })) >= bayes.Needed {
			n++
		}
	}
	return n
}
