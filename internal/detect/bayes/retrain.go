package bayes

import (
	_ "embed"
	"encoding/json"
	"fmt"
)

// referenceUnits are generated units that the shipped model was not trained on. They show whether
// a retrained model has forgotten anything.
//
//go:embed reference.json
var referenceUnits []byte

const (
	// A lesson's weight doubles in each round in which it is misjudged. A play of a scenario weighs 100.
	firstWeight = 4
	rounds      = 8
	// tolerance is the further share of either class of reference units that a new model may misjudge.
	tolerance = 0.02
)

// Review is the outcome of retraining.
type Review struct {
	Candidate *Model
	// Promoted is set if the candidate passed, and Note gives the figures.
	Promoted bool
	Note     string
}

// Retrain teaches the shipped model every other lesson, and verifies the result on the rest and on
// the reference units. Starting afresh each time lets a changed verdict undo what it taught.
func Retrain(current *Model, lessons []Lesson) (Review, error) {
	var reference, taught, heldOut []Lesson
	if err := json.Unmarshal(referenceUnits, &reference); err != nil {
		return Review{}, fmt.Errorf("read the reference units: %w", err)
	}
	for i, l := range lessons {
		if i%2 == 0 {
			taught = append(taught, l)
		} else {
			heldOut = append(heldOut, l)
		}
	}
	candidate, err := Shipped()
	if err != nil {
		return Review{}, err
	}
	allowed := misjudged(candidate, reference)

	weights := make([]float64, len(taught))
	for i, l := range taught {
		weights[i] = firstWeight
		candidate.Learn(l, firstWeight)
	}
	for round := 0; round < rounds && misjudged(candidate, taught).total() > 0; round++ {
		d := New(candidate)
		var wrong []int
		for i, l := range taught {
			if d.Alerts(l.Example) != l.Attack {
				wrong = append(wrong, i)
			}
		}
		for _, i := range wrong {
			candidate.Learn(taught[i], weights[i])
			weights[i] *= 2
		}
	}

	before, after, forgotten := misjudged(current, heldOut), misjudged(candidate, heldOut), misjudged(candidate, reference)
	return Review{
		Candidate: candidate,
		Promoted:  after.total() <= before.total() && forgotten.within(allowed),
		Note: fmt.Sprintf("misjudges %d of %d held-out units, where the model in use misjudges %d; and %d of %d reference units, where the shipped model misjudges %d",
			after.total(), len(heldOut), before.total(), forgotten.total(), len(reference), allowed.total()),
	}, nil
}

// mistakes counts lessons by their label: ordinary, then attack.
type mistakes [2]struct{ wrong, of int }

func misjudged(m *Model, lessons []Lesson) (counts mistakes) {
	d := New(m)
	for _, l := range lessons {
		class := &counts[0]
		if l.Attack {
			class = &counts[1]
		}
		class.of++
		if d.Alerts(l.Example) != l.Attack {
			class.wrong++
		}
	}
	return counts
}

func (m mistakes) total() int { return m[0].wrong + m[1].wrong }

func (m mistakes) within(allowed mistakes) bool {
	for c, class := range m {
		if float64(class.wrong-allowed[c].wrong) > tolerance*float64(class.of) {
			return false
		}
	}
	return true
}
