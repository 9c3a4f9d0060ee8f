package bayes

import (
	_ "embed"
	"encoding/json"
	"fmt"

	"github.com/weir/weir/internal/learn/naivebayes"
)

//go:generate go run ./train

//go:embed model.json
var shipped []byte

// modelFormat changes whenever the packet types or the features do.
const modelFormat = 1

// Model is a count model of packet types and a Gaussian model of unit features.
type Model struct {
	Format   int                  `json:"format"`
	Counts   naivebayes.Counts    `json:"counts"`
	Gaussian *naivebayes.Gaussian `json:"gaussian"`
}

// NewModel returns a model that has learned nothing.
func NewModel() *Model {
	return &Model{modelFormat, naivebayes.NewCounts(packetTypes), naivebayes.NewGaussian(featureCount)}
}

// Shipped returns the built-in model, which was trained on generated traffic.
func Shipped() (*Model, error) { return ParseModel(nil) }

// ParseModel reads a model's JSON. No text stands for the shipped model.
func ParseModel(text []byte) (*Model, error) {
	if len(text) == 0 {
		text = shipped
	}
	m := NewModel()
	if err := json.Unmarshal(text, m); err != nil {
		return nil, fmt.Errorf("read the Bayes model: %w", err)
	}
	if m.Format != modelFormat {
		return nil, fmt.Errorf("the Bayes model has format %d, and this weir reads format %d", m.Format, modelFormat)
	}
	return m, nil
}

// Learn adds an example with the given weight.
func (m *Model) Learn(l Lesson, weight float64) {
	class := naivebayes.Negative
	if l.Attack {
		class = naivebayes.Positive
	}
	for _, t := range l.Types {
		m.Counts.Learn(class, int(t), weight)
	}
	m.Gaussian.Learn(class, l.Features[:], weight)
}

// Lesson is an example and its label.
type Lesson struct {
	Example
	Attack bool `json:"attack"`
}

type storedExamples struct {
	Format   int       `json:"format"`
	Examples []Example `json:"examples"`
}

// MarshalExamples returns examples in the form in which they are stored.
func MarshalExamples(examples []Example) ([]byte, error) {
	return json.Marshal(storedExamples{modelFormat, examples})
}

// ParseExamples undoes MarshalExamples.
func ParseExamples(text []byte) ([]Example, error) {
	var stored storedExamples
	if err := json.Unmarshal(text, &stored); err != nil {
		return nil, fmt.Errorf("read training examples: %w", err)
	}
	if stored.Format != modelFormat {
		return nil, fmt.Errorf("the training examples have format %d, and this weir reads format %d", stored.Format, modelFormat)
	}
	return stored.Examples, nil
}
