package agent

import (
	"slices"

	"github.com/weir/weir/internal/detect/bayes"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/store"
)

// latestRuns of packets make a training set: as many with verdicts, and from quiet periods.
const latestRuns = 200

// modeler keeps the examples of incidents and quiet periods, and labels them by the operator's verdicts.
type modeler struct {
	shell
	store *store.Store
}

func newModeler(s shell, db *store.Store) *modeler {
	m := &modeler{s, db}
	examples.Handle(m.inbox, m.keep)
	verdicts.Handle(m.inbox, m.buildLessons)
	return m
}

func (m *modeler) run() error { return m.serve() }

func (m *modeler) keep(set exampleSet) error {
	blob, err := bayes.MarshalExamples(set.Examples)
	if err != nil {
		return err
	}
	m.Count("examples", uint64(len(set.Examples)))
	return m.store.SaveExamples(m.ctx, set.Incident, blob)
}

func (m *modeler) buildLessons(judged string) error {
	rows, err := m.store.LabelledExamples(m.ctx, latestRuns)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(rows, func(row store.Examples) bool { return row.Incident == judged }) {
		m.Log.Info("the incident has no packets that the model judges, so there is nothing to learn", "id", judged)
		return nil
	}
	var set []bayes.Lesson
	for _, row := range rows {
		units, err := bayes.ParseExamples(row.Blob)
		m.check(err)
		for _, e := range units {
			set = append(set, bayes.Lesson{Example: e, Attack: row.Verdict == incident.RealAttack})
		}
	}
	m.Count("training_sets", 1)
	return lessons.Publish(m.bus, set)
}
