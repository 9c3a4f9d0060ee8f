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
	prior   = 0.1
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
	gaussian    *naivebayes.Gaussian
	typeWeights []float64
}

// New returns a detector that uses the model as it is now.
func New(m *Model) *Detector { return &Detector{m.Gaussian, m.Counts.Weights()} }

// Score is a unit's log-odds, term by term.
type Score struct {
	types    [packetTypes]float64
	features [featureCount]float64
}

// Alerts reports whether the unit's posterior is above the threshold. The two models are
// averaged. Packets are not independent, so the posterior is a score and not a true probability.
func (d *Detector) Alerts(u Unit) bool { return d.score(u, new(Score)) }

// score adds the unit's terms to sum, and reports whether the unit alerts.
func (d *Detector) score(u Unit, sum *Score) bool {
	var both float64
	for i := range u {
		t := typeOf(&u[i])
		sum.types[t] += d.typeWeights[t]
		both += d.typeWeights[t]
	}
	for i, x := range u.features() {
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
	units := Units(c.Suspect.Run, UnitSize)
	units = units[max(len(units)-Window, 0):]
	var sum Score
	alerts := 0
	for _, u := range units {
		if d.score(u, &sum) {
			alerts++
		}
	}

	switch {
	case alerts >= Needed:
		if audit {
			c.Kind, c.NoticeOnly, c.Vectors = incident.Anomaly, true, []string{"unusual-packets"}
		}
		c.Add(name, weightFor, "%d of %d runs of %d packets look like an attack, most of all for %s and %s",
			alerts, len(units), UnitSize, typeName(largest(sum.types[:])), featureNames[largest(sum.features[:])])
	case alerts == 0 && len(units) == Window && !audit:
		c.Add(name, weightAgainst, "none of %d runs of %d packets looks like an attack", Window, UnitSize)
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
