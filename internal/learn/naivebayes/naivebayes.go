// Package naivebayes has two-class naive Bayes models for counts and for real-valued features.
// Both are sums over their examples, so they can keep learning after they are saved.
package naivebayes

import "math"

// Class is a label.
type Class int

// The classes. Log-odds are those of Positive.
const (
	Negative Class = iota
	Positive
)

// PriorLogOdds returns the log-odds of a probability.
func PriorLogOdds(p float64) float64 { return math.Log(p / (1 - p)) }

// Probability is the inverse of PriorLogOdds.
func Probability(logOdds float64) float64 { return 1 / (1 + math.Exp(-logOdds)) }

// Counts is a multinomial model with add-one smoothing: how often each type occurs in each class.
type Counts [2][]float64

// NewCounts returns an empty model of that many types.
func NewCounts(types int) Counts { return Counts{make([]float64, types), make([]float64, types)} }

// Learn adds n occurrences of a type.
func (m Counts) Learn(c Class, kind int, n float64) { m[c][kind] += n }

// Weights returns what one occurrence of each type adds to the log-odds.
func (m Counts) Weights() []float64 {
	var totals [2]float64
	for c, counts := range m {
		totals[c] = float64(len(counts))
		for _, n := range counts {
			totals[c] += n
		}
	}
	weights := make([]float64, len(m[Positive]))
	for k := range weights {
		weights[k] = math.Log((m[Positive][k] + 1) / totals[Positive] * totals[Negative] / (m[Negative][k] + 1))
	}
	return weights
}

// minVariance keeps a feature that never varied in training from deciding everything.
const minVariance = 1e-4

// Moments are the sums from which a class's means and variances follow.
type Moments struct {
	N       float64   `json:"n"`
	Sums    []float64 `json:"sums"`
	Squares []float64 `json:"squares"`
}

func (m *Moments) logDensity(feature int, x float64) float64 {
	mean := m.Sums[feature] / m.N
	variance := max(m.Squares[feature]/m.N-mean*mean, minVariance)
	return -(math.Log(variance) + (x-mean)*(x-mean)/variance) / 2
}

// Gaussian models each feature of each class as a normal distribution.
type Gaussian [2]Moments

// NewGaussian returns an empty model of that many features.
func NewGaussian(features int) *Gaussian {
	var g Gaussian
	for c := range g {
		g[c] = Moments{Sums: make([]float64, features), Squares: make([]float64, features)}
	}
	return &g
}

// Learn adds an example with the given weight.
func (g *Gaussian) Learn(c Class, features []float64, weight float64) {
	m := &g[c]
	m.N += weight
	for i, x := range features {
		m.Sums[i] += weight * x
		m.Squares[i] += weight * x * x
	}
}

// Term returns what one feature's value adds to the log-odds. Both classes must have examples.
func (g *Gaussian) Term(feature int, x float64) float64 {
	return g[Positive].logDensity(feature, x) - g[Negative].logDensity(feature, x)
}
