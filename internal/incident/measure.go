package incident

import (
	"time"

	"github.com/weir/weir/internal/rule"
)

// MeasureState is how far a measure has come.
type MeasureState string

// The states. The last two are final.
const (
	// Observed is what would be done, in a group that weir only watches.
	Observed MeasureState = "observed"
	// Awaiting needs an operator's approval.
	Awaiting MeasureState = "awaiting"
	// Pending is wanted, and has yet to be read back from its enforcer. Reason says why, if that takes long.
	Pending MeasureState = "pending"
	InForce MeasureState = "active"
	// Paused is lifted for a moment, to see whether an attack that it hides goes on.
	Paused  MeasureState = "paused"
	Refused MeasureState = "refused"
	Lifted  MeasureState = "lifted"
)

// Over reports whether the state is final.
func (s MeasureState) Over() bool { return s == Refused || s == Lifted }

// Measure is one rule at one enforcer.
type Measure struct {
	ID string `json:"id"`
	// Incident is empty for an operator's own rule, and Actor then names the operator.
	Incident    string       `json:"incident,omitempty"`
	Actor       string       `json:"actor"`
	Groups      []string     `json:"groups,omitempty"`
	Rung        string       `json:"rung,omitempty"`
	Enforcer    string       `json:"enforcer"`
	Rule        rule.Rule    `json:"rule"`
	Description string       `json:"description"`
	State       MeasureState `json:"state"`
	// Reason says why it is refused, lifted, still pending, or weaker than the rule that was proposed.
	Reason string `json:"reason,omitempty"`
	// Dismissal is the id, its own or its incident's, by which an operator lifted it.
	Dismissal string    `json:"dismissal,omitempty"`
	Created   time.Time `json:"created"`
	Changed   time.Time `json:"changed"` // when it came into its state
	// Expires is renewed for as long as the incident needs the measure.
	Expires time.Time `json:"expires,omitzero"`
	// An enforcer upstream counts nothing.
	DroppedPackets uint64 `json:"dropped_packets"`
	DroppedBytes   uint64 `json:"dropped_bytes"`
}

// Defence is what is done about an incident.
type Defence struct {
	Mode     string    `json:"mode"`
	Measures []Measure `json:"measures"`
	// Note says what keeps the defence from working, such as a full uplink.
	Note string `json:"note,omitempty"`
}
