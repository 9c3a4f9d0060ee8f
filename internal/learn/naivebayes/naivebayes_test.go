package naivebayes

import (
	"math"
	"testing"
)

func wantClose(t *testing.T, what string, got, want float64) {
	t.Helper()
	if math.Abs(got-want) > 1e-4 {
		t.Errorf("%s is %.5f, want %.4f", what, got, want)
	}
}

func TestCounts(t *testing.T) {
	m := NewCounts(3)
	for kind, n := range [][2]float64{{10, 85}, {80, 10}, {10, 5}} {
		m.Learn(Negative, kind, n[0])
		m.Learn(Positive, kind, n[1])
	}
	w := m.Weights()
	wantClose(t, "log-odds", PriorLogOdds(0.1)+15*w[0]+8*w[1]+2*w[2], 11.4649)
}

func TestGaussian(t *testing.T) {
	g := NewGaussian(2)
	for _, x := range [][]float64{{0.1, 0.3}, {0.2, 0.5}, {0.3, 0.4}} {
		g.Learn(Negative, x, 1)
	}
	for _, x := range [][]float64{{0.5, 0.6}, {0.7, 0.9}, {0.9, 0.9}} {
		g.Learn(Positive, x, 1)
	}
	logOdds := PriorLogOdds(0.1) + g.Term(0, 0.45) + g.Term(1, 0.6)
	wantClose(t, "log-odds", logOdds, 2.0759)
	wantClose(t, "posterior", Probability(logOdds), 0.8885)
}

func TestFeatureThatNeverVariedStaysFinite(t *testing.T) {
	g := NewGaussian(1)
	g.Learn(Negative, []float64{0}, 1)
	g.Learn(Positive, []float64{1}, 1)
	wantClose(t, "term", g.Term(0, 1), 5000)
}
