package bayes

import (
	_ "embed"
	"encoding/json"
	"fmt"

	"github.com/weir/weir/internal/learn/naivebayes"
)

//go:generate go run ./train -o model.json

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
func Shipped() (*Model, error) {
	m := NewModel()
	if err := json.Unmarshal(shipped, m); err != nil {
		return nil, fmt.Errorf("read the built-in Bayes model: %w", err)
	}
	return m, nil
}

// Learn adds a unit with the given weight.
func (m *Model) Learn(u Unit, attack bool, weight float64) {
	class := naivebayes.Negative
	if attack {
		class = naivebayes.Positive
	}
	for i := range u {
		m.Counts.Learn(class, typeOf(&u[i]), weight)
	}
	features := u.features()
	m.Gaussian.Learn(class, features[:], weight)
}
