// Package engine puts the pipeline together: source, meter, detectors and judge.
package engine

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/weir/weir/internal/detect/bayes"
	"github.com/weir/weir/internal/detect/change"
	"github.com/weir/weir/internal/detect/judge"
	"github.com/weir/weir/internal/detect/shape"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/meter"
	"github.com/weir/weir/internal/source/capture"
	"github.com/weir/weir/internal/traffic"
)

// DefaultSeed keys the hashes and the sampling, unless the user gives another.
const DefaultSeed = 1

// Source yields records in the order of their arrival.
type Source interface {
	// Read refills the batch, or returns io.EOF.
	Read(*traffic.Batch) error
	// Totals is complete once Read has returned io.EOF.
	Totals() capture.Totals
}

// Result is what an analysis found. Its JSON form is part of weir's public interface.
type Result struct {
	Records   uint64            `json:"records"`
	Packets   uint64            `json:"packets"`
	Bytes     uint64            `json:"bytes"`
	Skipped   map[string]uint64 `json:"skipped"`
	Malformed map[string]uint64 `json:"malformed"`
	// Start and End are the first and last timestamps of IP packets, if there were any.
	Start     time.Time           `json:"start,omitzero"`
	End       time.Time           `json:"end,omitzero"`
	Networks  []netip.Prefix      `json:"networks"`
	Seed      uint64              `json:"seed"`
	Warnings  []string            `json:"warnings"`
	Incidents []incident.Incident `json:"incidents"`
}

// Attacks returns the number of incidents that are attacks. They come first.
func (r *Result) Attacks() int {
	n := 0
	for n < len(r.Incidents) && r.Incidents[n].Severity == incident.Attack {
		n++
	}
	return n
}

// pipeline is all that follows the intake.
type pipeline struct {
	Meter *meter.Meter
	Bayes *bayes.Detector
	Judge *judge.Judge
}

func newPipeline(cfg meter.Config) (pipeline, error) {
	model, err := bayes.Shipped()
	if err != nil {
		return pipeline{}, err
	}
	p := pipeline{Bayes: bayes.New(model)}
	p.Judge, p.Meter = judge.New(cfg, shape.Detector{}, change.Detector{}, p.Bayes)
	return p, nil
}

// Analyze runs a source to its end. One goroutine reads, decodes and follows flows while another
// counts and detects. Records keep their order, so the result does not depend on the number of cores.
func Analyze(ctx context.Context, source Source, cfg meter.Config) (*Result, error) {
	p, err := newPipeline(cfg)
	if err != nil {
		return nil, err
	}
	j, m, intake := p.Judge, p.Meter, meter.NewIntake(cfg)
	if err := pump(ctx, source, intake, m); err != nil {
		return nil, err
	}
	j.Finish()
	incidents := j.Incidents()

	totals := source.Totals()
	result := &Result{
		Records: totals.Frames, Packets: totals.Frames, Bytes: totals.Bytes,
		Skipped: orEmpty(totals.Skipped), Malformed: orEmpty(totals.Malformed),
		Start: m.Calendar.Began(), End: m.Calendar.Wall(m.Now()),
		Networks: append([]netip.Prefix{}, cfg.Networks...), Seed: cfg.Seed,
		Warnings:  append(append([]string{}, totals.Warnings...), warnings(intake, m, j, totals.Frames)...),
		Incidents: append([]incident.Incident{}, incidents...),
	}
	return result, nil
}

func orEmpty(counts map[string]uint64) map[string]uint64 {
	if counts == nil {
		return map[string]uint64{}
	}
	return counts
}

// warnings says where the result is less sure than it looks.
func warnings(in *meter.Intake, m *meter.Meter, j *judge.Judge, frames uint64) []string {
	var lines []string
	warn := func(when bool, n uint64, format string) {
		if when {
			lines = append(lines, fmt.Sprintf(format, incident.Count(float64(n))))
		}
	}
	h := m.Health()
	warn(in.Records == 0 && frames > 0, frames, "none of the %s frames holds an IP packet, so nothing was examined")
	warn(h.Foreign > in.Records/10, h.Foreign, "%s packets are neither to nor from the own networks, so a flood among them is only a notice: check --networks")
	warn(in.Records > 100 && in.Clock.Elapsed() == 0, in.Records, "all %s packets have the same timestamp, so no rate can be judged")
	warn(in.Clock.Steps > 0, in.Clock.Steps, "timestamps step back (%s times), so that traffic was taken in the order of the file")
	warn(in.Clock.Outliers > 0, in.Clock.Outliers, "%s timestamps are far from their neighbours' and were ignored")
	warn(in.Flows.Displaced > in.Records/100, in.Flows.Displaced, "there were too many flows to follow, and %s were forgotten early")
	warn(h.RefusedTargets > 0, meter.MaxTargets, "more than %s addresses were busy at once, so the lighter ones were judged only as part of their prefixes")
	warn(h.Unexamined > 0, meter.MaxSuspects, "more than %s targets looked suspicious at once, so the slower ones were not examined")
	warn(j.Omitted > 0, j.Omitted, "%s further incidents are not listed")
	return lines
}
