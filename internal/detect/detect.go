// Package detect is stage 2's common ground: the case that detectors add evidence to, and ways to
// summarise its probes. Each detector is a package below this one, and so is the judge.
package detect

import (
	"fmt"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/meter"
)

// Detector adds evidence to cases. Detectors run in a fixed order, and each sees what those
// before it found. Most calls should end at a cheap test.
type Detector interface {
	Examine(c *Case)
}

// Tuning is the operator's settings for one target.
type Tuning struct {
	// Strictness multiplies the floors that an attack must pass.
	Strictness float64
	// Prior is the chance that a unit of packets is an attack, before it has been looked at.
	Prior float64
}

// DefaultTuning is right for nearly every target.
var DefaultTuning = Tuning{Strictness: 1, Prior: 0.1}

// Case is one look at one burst.
type Case struct {
	Tuning
	Suspect *meter.Suspect
	Burst   *meter.Burst
	Now     int64
	Moment  meter.Moment

	// Kind is set by the first detector that finds something to report.
	Kind     incident.Kind
	Vectors  []string
	Evidence []incident.Evidence
	// Companions are signals that come with these vectors, and belong to the same attack.
	Companions flow.Set
	// Preludes are signals that this attack raises as it sets itself up, and are then no vector.
	Preludes flow.Set
	// Member tells the attack's probes from others of the same signal. Nil takes them all.
	Member func(*meter.Probe) bool
	// SourcesProven is set when the sources finished handshakes, and so are not spoofed.
	SourcesProven bool
	// NoticeOnly is set when legitimate traffic can look just the same, whatever the weights.
	NoticeOnly bool

	probes  Probes
	studied bool
}

// Add records a piece of evidence.
func (c *Case) Add(detector string, weight float64, format string, args ...any) {
	c.Evidence = append(c.Evidence, incident.Evidence{Detector: detector, Weight: weight, Text: fmt.Sprintf(format, args...)})
}

// Score is the sum of the evidence.
func (c *Case) Score() float64 {
	var sum float64
	for _, e := range c.Evidence {
		sum += e.Weight
	}
	return sum
}

// Age is the time since the burst's onset, in seconds.
func (c *Case) Age() float64 { return meter.Seconds(c.Now - c.Burst.Onset) }

// Rate is the burst's packets a second. A short window is spread over a tenth of a second, so
// that a clump of packets is not taken for a rate.
func (c *Case) Rate() float64 { return float64(c.Burst.Packets) / max(c.Burst.Span(), 0.1) }

// A rate is a surge when it is both surgeZ deviations and surgeFactor times over the baseline.
const (
	surgeZ      = 4
	surgeFactor = 2.5
)

// Surge reports whether there is a baseline and the burst is far above it.
func (c *Case) Surge() bool {
	usual, source := c.Suspect.Usual(c.Burst.Signal)
	return source != meter.NoBaseline && usual.Z(c.Rate()) >= surgeZ && c.Rate() >= surgeFactor*usual.Rate()
}

// Excess is the share of the burst that the target's own baseline does not account for. With no
// such baseline it is zero.
func (c *Case) Excess() float64 {
	usual, source := c.Suspect.Usual(c.Burst.Signal)
	if source < meter.Young {
		return 0
	}
	return max(1-usual.Rate()/c.Rate(), 0)
}

// maxProbes bounds the work of one look.
const maxProbes = 256

// Probes returns an even selection of the burst's probes. Asking for them counts as a close
// look, which the judge does not repeat until the window has grown.
func (c *Case) Probes() Probes {
	if !c.studied {
		c.studied = true
		all := c.Burst.Probes
		c.probes = make(Probes, min(len(all), maxProbes))
		for i := range c.probes {
			// The offset keeps a sender that takes turns from falling in step with the selection.
			from, to := i*len(all)/len(c.probes), (i+1)*len(all)/len(c.probes)
			c.probes[i] = &all[from+int(uint32(i)*0x9e3779b1>>16)%(to-from)]
		}
	}
	return c.probes
}

// Studied reports whether any detector asked for the probes.
func (c *Case) Studied() bool { return c.studied }
