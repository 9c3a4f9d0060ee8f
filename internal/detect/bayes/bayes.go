// Package bayes classifies units of consecutive packets with naive Bayes. Its model was trained
// on other traffic than the user's, so it tips close cases and never makes an attack by itself.
package bayes

import (
	"github.com/weir/weir/internal/detect"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/learn/naivebayes"
)

const (
	name    = "bayes"
	alertAt = 0.99 // a unit's posterior

	weightFor, weightAgainst = 1, -0.5
	// auditRate is the packet rate from which an alert with no other evidence is worth a notice.
	auditRate = 1000
)

// The detector speaks when Needed of the last Window units alert.
const (
	Needed = 3
	Window = 5
)

// Detector is the Bayes detector.
type Detector struct {
	// UnitSize is the number of packets in a unit. A suspect's run should hold Window of them.
	UnitSize int

	gaussian    *naivebayes.Gaussian
	typeWeights []float64
}

// New returns a detector that uses the model as it is now.
func New(m *Model) *Detector {
	d := &Detector{UnitSize: DefaultUnitSize}
	d.Use(m)
	return d
}

// Use replaces the detector's model.
func (d *Detector) Use(m *Model) { d.gaussian, d.typeWeights = m.Gaussian, m.Counts.Weights() }

// Score is a unit's log-odds, term by term.
type Score struct {
	types    [packetTypes]float64
	features [featureCount]float64
}

// Alerts reports whether the example's posterior is above the threshold. The two models are
// averaged. Packets are not independent, so the posterior is a score and not a true probability.
func (d *Detector) Alerts(e Example) bool { return d.score(e, detect.DefaultTuning.Prior, new(Score)) }

// score adds the example's terms to sum, and reports whether it alerts.
func (d *Detector) score(e Example, prior float64, sum *Score) bool {
	var both float64
	for _, t := range e.Types {
		sum.types[t] += d.typeWeights[t]
		both += d.typeWeights[t]
	}
	for i, x := range e.Features {
		term := d.gaussian.Term(i, x)
		sum.features[i] += term
		both += term
	}
	return naivebayes.Probability(naivebayes.PriorLogOdds(prior)+both/2) > alertAt
}

// Examine gives a second opinion on a flood, and the only one on a burst picked for audit.
// Attacks on an application are left alone: their packets are those of real connections.
func (d *Detector) Examine(c *detect.Case) {
	audit := c.Kind == "" && c.Burst.Audit && c.Rate() >= auditRate && c.Burst.Signal.Doubtful()
	if !audit && (c.Kind != incident.Flood || c.SourcesProven) {
		return
	}
	units := Units(c.Suspect.Run, d.UnitSize)
	units = units[max(len(units)-Window, 0):]
	var sum Score
	alerts := 0
	for _, u := range units {
		if d.score(u.Example(), c.Prior, &sum) {
			alerts++
		}
	}

	switch {
	case alerts >= Needed:
		if audit {
			c.Kind, c.NoticeOnly, c.Vectors = incident.Anomaly, true, []string{"unusual-packets"}
		}
		c.Add(name, weightFor, "%d of %d runs of %d packets look like an attack, most of all for %s and %s",
			alerts, len(units), d.UnitSize, typeName(largest(sum.types[:])), featureNames[largest(sum.features[:])])
	case alerts == 0 && len(units) == Window && !audit:
		c.Add(name, weightAgainst, "none of %d runs of %d packets looks like an attack", Window, d.UnitSize)
	}
}

func largest(terms []float64) int {
	best := 0
	for i, term := range terms {
		if term > terms[best] {
			best = i
		}
	}
	return best
}
