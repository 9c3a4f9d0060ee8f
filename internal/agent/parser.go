package agent

import (
	"github.com/weir/weir/internal/detect/bayes"
)

// parser turns samples into data units and their features.
type parser struct {
	shell
	unitSize int
}

func newParser(s shell) *parser {
	p := &parser{shell: s}
	newSettings.Handle(p.inbox, func(s settings) error { p.unitSize = s.Detection.UnitSize; return nil })
	samples.Handle(p.inbox, p.parse)
	return p
}

func (p *parser) run() error {
	s, err := ask(&p.shell, askSettings, false)
	if err != nil {
		return err
	}
	p.unitSize = s.Detection.UnitSize
	return p.serve()
}

func (p *parser) parse(run sampleRun) error {
	set := exampleSet{Incident: run.Incident}
	for _, unit := range bayes.Units(run.Packets, p.unitSize) {
		// A verdict on the incident says nothing of a unit that is mostly other traffic.
		if run.Incident == "" || unit.Mostly(run.Signals) {
			set.Examples = append(set.Examples, unit.Example())
		}
	}
	if len(set.Examples) == 0 {
		return nil
	}
	p.Count("units", uint64(len(set.Examples)))
	return examples.Publish(p.bus, set)
}
