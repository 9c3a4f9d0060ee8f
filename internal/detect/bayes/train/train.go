package main

import (
	"math"
	"time"

	"github.com/weir/weir/internal/detect/bayes"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/meter"
	"github.com/weir/weir/internal/source/scenario"
	"github.com/weir/weir/internal/traffic"
)

// Tests and scores use seeds below firstSeed, so they never see the training traffic.
const (
	firstSeed     = 1_000_000
	framesPerPlay = 12_000
)

// views are the ways in which each scenario is played, each with a seed of its own.
var views = []scenario.Options{{}, {IPv6: true}, {InboundOnly: true}, {ReplyLoss: 0.5}, {Sample: 1000}, {InboundOnly: true, IPv6: true}}

// example is a unit and its label.
type example struct {
	unit   bayes.Unit
	attack bool
}

func (e example) lesson() bayes.Lesson {
	return bayes.Lesson{Example: e.unit.Example(), Attack: e.attack}
}

func train() (*bayes.Model, error) {
	model := bayes.NewModel()
	err := playAll(firstSeed, views, func(examples []example) {
		// Every play counts the same, however many units it has.
		for _, e := range examples {
			model.Learn(e.lesson(), 100/float64(len(examples)))
		}
	})
	return model, err
}

// reference returns a few units of each scenario that the model was not trained on.
func reference() ([]bayes.Lesson, error) {
	const perPlay = 4
	var lessons []bayes.Lesson
	err := playAll(2*firstSeed, views[:2], func(examples []example) {
		for i := range min(perPlay, len(examples)) {
			l := examples[(2*i+1)*len(examples)/(2*perPlay)].lesson()
			for f, x := range l.Features {
				l.Features[f] = math.Round(1e4*x) / 1e4 // keeps the file small
			}
			lessons = append(lessons, l)
		}
	})
	return lessons, err
}

// playAll plays each scenario in each view, with the seeds that follow the given one.
func playAll(seed uint64, views []scenario.Options, use func([]example)) error {
	for _, entry := range scenario.Catalog() {
		if entry.Benchmark || entry.Name == "demo" {
			continue
		}
		for _, options := range views {
			seed++
			options.Seed, options.Packets = seed, framesPerPlay
			if entry.Attack || entry.Surge {
				options.Start = time.Second
			}
			s, err := scenario.New(entry.Name, options)
			if err != nil {
				return err
			}
			use(examplesOf(s, bayes.DefaultUnitSize, entry.Attack))
		}
	}
	return nil
}

// examplesOf returns the units that a scenario's own hosts and its victims receive. Of an attack
// it returns only those that are mostly the flood, and of an attack on an application none.
func examplesOf(s *scenario.Scenario, size int, attack bool) []example {
	var examples []example
	for _, run := range receivedBy(s) {
		hostile := run.hostile
		for _, u := range bayes.Units(run.packets, size) {
			n := 0
			for _, p := range u {
				if hostile[p.Time] && p.Verdict.Signal.Doubtful() && !onConnections.Has(p.Verdict.Signal) {
					n++
				}
			}
			if flood := n > len(u)/2; flood == attack {
				examples = append(examples, example{u, flood})
			}
		}
	}
	return examples
}

var onConnections = flow.SetOf(flow.Handshake, flow.HTTPRequest, flow.Trickle, flow.ClosedWindow)

// inbox is what one address received, and the times at which attack packets came.
type inbox struct {
	packets []meter.Observation
	hostile map[int64]bool
}

func receivedBy(s *scenario.Scenario) []*inbox {
	flows := flow.NewTable(flow.NewHasher(1), 1)
	byAddress := map[traffic.Addr]*inbox{}
	var inboxes []*inbox
	var batch traffic.Batch
	for frame := range s.Frames {
		batch.Reset()
		batch.DecodeFrame(traffic.LinkEthernet, frame.Time, frame.Data, uint32(frame.WireLen))
		if len(batch.Records) == 0 {
			continue
		}
		r := &batch.Records[0]
		var verdict [1]flow.Verdict
		flows.Track(&batch, batch.Records[:1], r.Time, make([]flow.Key, 1), verdict[:])
		if !frame.Attack && !isOwn(s, r.Dst) {
			continue
		}
		in := byAddress[r.Dst]
		if in == nil {
			in = &inbox{hostile: map[int64]bool{}}
			byAddress[r.Dst], inboxes = in, append(inboxes, in)
		}
		in.packets = append(in.packets, meter.Observation{Record: *r, Verdict: verdict[0]})
		if frame.Attack {
			in.hostile[r.Time] = true
		}
	}
	return inboxes
}

func isOwn(s *scenario.Scenario, a traffic.Addr) bool {
	for _, network := range s.Networks() {
		if network.Contains(a.Netip()) {
			return true
		}
	}
	return false
}
