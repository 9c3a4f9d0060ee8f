// Package change weighs a burst against its target's baseline.
package change

import (
	"github.com/weir/weir/internal/detect"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/meter"
)

const (
	name = "change"
	// weight is too little for an attack by itself: volume alone is a notice.
	weight = 3
	// A rise that stage 1 has not seen again for this many seconds is over.
	stale = 1.5
	// usualZ is the number of deviations within which a rate is nothing new.
	usualZ = 1
	// minProbes is enough to say who is sending.
	minProbes = 20
)

// Detector is the change detector.
type Detector struct{}

// Examine says how a vector's rate compares with the usual. With no vector, it reports a
// sustained rise as an anomaly.
func (Detector) Examine(c *detect.Case) {
	if c.Kind == "" {
		reportRise(c)
		return
	}
	usual, source := c.Suspect.Usual(c.Burst.Signal)
	rate := c.Rate()
	switch {
	case source == meter.NoBaseline:
		c.Add(name, 0, "no baseline: the traffic was like this from the start of the input")
	case c.Surge():
		c.Add(name, weight, "%s %s a second, against %s", incident.Count(rate), c.Burst.Signal, usually(usual.Rate()))
	case source == meter.Established && usual.Z(rate) < usualZ:
		c.Add(name, -weight, "%s %s a second is usual for this target", incident.Count(rate), c.Burst.Signal)
	}
}

func reportRise(c *detect.Case) {
	rise := c.Burst.Change
	if rise == nil || meter.Seconds(c.Now-rise.At) > stale || len(c.Burst.Probes) < minProbes {
		return
	}
	c.Kind, c.NoticeOnly = incident.Anomaly, true
	c.Vectors = append(c.Vectors, "surge")
	switch rise.Unit {
	case meter.Bits:
		c.Add(name, weight, "traffic rose to %s, against a usual %s", incident.Bits(rise.Rate), incident.Bits(rise.Usual))
	case meter.Flows:
		c.Add(name, weight, "new flows rose to %s a second, against %s", incident.Count(rise.Rate), usually(rise.Usual))
	default:
		c.Add(name, weight, "%s rose to %s a second, against %s", c.Burst.Signal, incident.Count(rise.Rate), usually(rise.Usual))
	}
}

func usually(rate float64) string {
	if rate < 1 {
		return "almost none before"
	}
	return "a usual " + incident.Count(rate)
}
