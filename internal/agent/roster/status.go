// Package roster supervises agents, and says how they are.
package roster

import (
	"net/netip"
	"time"
)

// Problem is something that keeps an agent from doing all of its job.
type Problem struct {
	// Summary is a fixed phrase that anyone may read, such as "the disk is full".
	Summary string    `json:"summary"`
	Detail  string    `json:"detail"`
	Since   time.Time `json:"since"`
}

// Report is how one agent is.
type Report struct {
	Role     string    `json:"role"`
	Healthy  bool      `json:"healthy"`
	Running  bool      `json:"running"`
	Restarts uint64    `json:"restarts"`
	Problems []Problem `json:"problems"`
	// Counters only grow. Their names are in snake case.
	Counters map[string]uint64 `json:"counters"`
}

// Interface is what one captured interface has delivered.
type Interface struct {
	Name    string `json:"name"`
	Up      bool   `json:"up"`
	Packets uint64 `json:"packets"`
	Bytes   uint64 `json:"bytes"`
	// Dropped counts the frames that the kernel had no room for.
	Dropped uint64 `json:"dropped"`
}

// Status is how the whole daemon is.
type Status struct {
	Started time.Time `json:"started"`
	// Source is "live", "replay" or "demo", and Finished is set once a replay has been read and judged.
	Source     string         `json:"source"`
	Finished   bool           `json:"finished"`
	Interfaces []Interface    `json:"interfaces"`
	Networks   []netip.Prefix `json:"networks"`
	// Records counts frames, and Packets and Bytes what they stand for on the wire.
	Records uint64 `json:"records"`
	Packets uint64 `json:"packets"`
	Bytes   uint64 `json:"bytes"`
	// PPS and BPS are the latest second's rates.
	PPS uint64 `json:"pps"`
	BPS uint64 `json:"bps"`
	// Baselines is the number of hosts and prefixes that have one.
	Baselines int      `json:"baselines"`
	Agents    []Report `json:"agents"`
}
