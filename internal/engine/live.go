package engine

import (
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/gaissmai/bart"

	"github.com/weir/weir/internal/detect"
	"github.com/weir/weir/internal/detect/bayes"
	"github.com/weir/weir/internal/detect/judge"
	"github.com/weir/weir/internal/detect/threshold"
	"github.com/weir/weir/internal/meter"
	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/source/live"
	"github.com/weir/weir/internal/traffic"
)

// Settings are what can be changed while a Live engine runs.
type Settings struct {
	Networks, Trusted []netip.Prefix
	UnitSize          int
	// Tuning applies to the targets that no prefix of Tunings holds.
	Tuning     detect.Tuning
	Tunings    map[netip.Prefix]detect.Tuning
	Thresholds []threshold.Set
}

// Live is the pipeline of Analyze for a source with no end. It works in rounds, and between them
// its owner may use the parts. It is not safe for concurrent use.
type Live struct {
	pipeline

	source     live.Source
	lanes      []lane
	loads      []*meter.Load
	thresholds *threshold.Watch
	bystander  bystander
	floods     map[string][]rule.Match // by finding
	started    bool
	skew       time.Duration
}

// lane follows the flows of one share of the traffic.
type lane struct {
	intake   *meter.Intake
	batch    traffic.Batch
	drained  bool // in this round
	panicked any
}

// NewLive returns an engine that has seen nothing.
func NewLive(source live.Source, s Settings, seed uint64) (*Live, error) {
	cfg := meter.Config{Seed: seed, Intakes: source.Lanes()}
	p, err := newPipeline(cfg)
	if err != nil {
		return nil, err
	}
	p.Judge.Follow()
	e := &Live{pipeline: p, source: source, thresholds: threshold.New(nil, p.Meter.IsOwn, p.Meter.IsTrusted)}
	e.floods = map[string][]rule.Match{}
	e.Configure(s)
	e.Meter.Reserve(s.Networks)
	for i := range source.Lanes() {
		e.lanes, e.loads = append(e.lanes, lane{intake: meter.NewIntake(cfg)}), append(e.loads, meter.NewLoad())
		e.lanes[i].intake.Reserve()
	}
	return e, nil
}

// Configure applies settings. Flows, baselines and open incidents stay.
func (e *Live) Configure(s Settings) {
	e.Bayes.UnitSize, e.bystander.length = s.UnitSize, bayes.Window*s.UnitSize
	e.Meter.Configure(meter.Config{Networks: s.Networks, Trusted: s.Trusted, RunLength: bayes.Window * s.UnitSize})
	e.thresholds.SetRules(s.Thresholds)

	tunings := new(bart.Table[detect.Tuning])
	for prefix, tuning := range s.Tunings {
		tunings.Insert(prefix, tuning)
	}
	e.Judge.Networks, e.Judge.Tuning = s.Networks, func(target netip.Prefix) detect.Tuning {
		if tuning, ok := tunings.LookupPrefix(target); ok {
			return tuning
		}
		return s.Tuning
	}
}

// Round takes in the frames of the source's latest round.
func (e *Live) Round(r live.Round) {
	for i := range e.lanes {
		if e.lanes[i].drained = false; r.Until != 0 && !e.started {
			// The lanes' clocks agree if they start together, before any frame.
			e.lanes[i].intake.Advance(r.Until-int64(30*time.Minute), e.loads[i])
		}
	}
	e.started = true
	// A load at a time keeps the memory fixed, however much the rings hold.
	for slices.ContainsFunc(e.lanes, func(l lane) bool { return !l.drained }) {
		if r.Heavy && len(e.lanes) > 1 {
			e.fillAtOnce(r)
		} else {
			for i := range e.lanes {
				e.fill(i, r)
			}
		}
		meter.Merge(e.loads, func(l *meter.Load) {
			e.Meter.Observe(l)
			e.thresholds.Observe(l)
			e.bystander.observe(l, e.Meter, e.Judge)
		})
	}
	if (r.Skew - e.skew).Abs() > time.Duration(meter.TickLength) {
		e.skew = r.Skew
		e.Meter.Calendar.Set(e.Meter.Now(), time.Unix(0, r.Until).Add(r.Skew))
	}
}

// fill tops up a lane's load.
func (e *Live) fill(i int, r live.Round) {
	l, load := &e.lanes[i], e.loads[i]
	if l.drained {
		return
	}
	for load.Compact(); !load.Full(); l.intake.Take(&l.batch, load) {
		if l.drained = !e.source.Read(i, &l.batch); l.drained {
			if r.Until != 0 {
				l.intake.Advance(r.Until, load)
			}
			return
		}
	}
}

// fillAtOnce gives each lane a goroutine, and passes a panic on to the caller's.
func (e *Live) fillAtOnce(r live.Round) {
	var group sync.WaitGroup
	for i := range e.lanes {
		group.Go(func() {
			defer func() { e.lanes[i].panicked = recover() }()
			e.fill(i, r)
		})
	}
	group.Wait()
	for i := range e.lanes {
		if p := e.lanes[i].panicked; p != nil {
			panic(p)
		}
	}
}

// Reports returns what the judge and the operator's thresholds have found since the last call.
func (e *Live) Reports() []judge.Report {
	reports := e.Judge.Reports()
	for _, r := range reports {
		e.followFloods(r)
	}
	for _, f := range e.thresholds.Findings(e.Meter.Calendar.Wall) {
		reports = append(reports, judge.Report{Finding: f})
	}
	return reports
}

// QuietRun now and then returns consecutive packets to one own host, from a time with no incident.
func (e *Live) QuietRun() []meter.Observation { return e.bystander.take() }

// Finish ends all incidents, at the end of a replay.
func (e *Live) Finish() {
	e.Judge.Finish()
	e.thresholds.Finish()
}

// Limits counts the times that a full table made detection less sure.
func (e *Live) Limits() map[string]uint64 {
	h := e.Meter.Health()
	limits := map[string]uint64{
		"foreign_packets": h.Foreign, "evicted_targets": h.EvictedTargets, "refused_targets": h.RefusedTargets,
		"unexamined_suspicions": h.Unexamined + e.thresholds.Refused,
	}
	for i := range e.lanes {
		limits["displaced_flows"] += e.lanes[i].intake.Flows.Displaced
	}
	return limits
}
