package defend

import (
	"time"

	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/rule"
)

// MaxBlock is the longest that an operator's rule may last.
const MaxBlock = 30 * 24 * time.Hour

// Command is what an operator asks of the defender.
type Command string

// The commands.
const (
	// Block applies Rule For so long, through Enforcer or the first that can.
	Block Command = "block"
	// Unblock lifts the measure ID, or all of the incident ID, and keeps them from coming back for that incident.
	Unblock Command = "unblock"
	// Grant applies the measure ID, or all of the incident ID, that await approval or are only observed.
	Grant Command = "approve"
	// Halt lifts everything, and takes no further measure by itself until Resume.
	Halt   Command = "halt"
	Resume Command = "resume"
	// Show changes nothing.
	Show Command = "show"
)

// Request is a command and what it needs.
type Request struct {
	Command  Command       `json:"command"`
	Actor    string        `json:"actor"`
	ID       string        `json:"id,omitempty"`
	Rule     *rule.Rule    `json:"rule,omitempty"`
	For      time.Duration `json:"for,omitempty"`
	Enforcer string        `json:"enforcer,omitempty"`
}

// Answer is the outcome of a request.
type Answer struct {
	// Refusal names the reason why nothing was done, and Unknown is set if that is the ID.
	Refusal string `json:"refusal,omitempty"`
	Unknown bool   `json:"unknown,omitempty"`
	// Measures are those that the command changed or, for Show, all that are not lifted.
	Measures []incident.Measure `json:"measures"`
	Status   Status             `json:"status"`
}

// Status is how the defence is.
type Status struct {
	// Mode is that of the hosts in no group.
	Mode      Mode             `json:"mode"`
	Halted    bool             `json:"halted"`
	Enforcers []EnforcerStatus `json:"enforcers"`
}

// EnforcerStatus is how one enforcer is.
type EnforcerStatus struct {
	Name string `json:"name"`
	// Rules are those in force, and the counts are of all since the daemon started.
	Rules          int    `json:"rules"`
	DroppedPackets uint64 `json:"dropped_packets"`
	DroppedBytes   uint64 `json:"dropped_bytes"`
	Problem        string `json:"problem,omitempty"`
	Peers          []Peer `json:"peers,omitempty"`
}
