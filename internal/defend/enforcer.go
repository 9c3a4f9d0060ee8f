// Package defend decides what to do about attacks, within guards, and keeps the enforcers in step
// with that. Each enforcer is a package below this one.
package defend

import (
	"context"
	"net/netip"
	"time"

	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/rule"
)

// Enforcer applies rules somewhere. Its methods are called from one goroutine, and none waits
// for a network or another program for more than a moment.
type Enforcer interface {
	Traits() Traits
	// Check returns why the enforcer cannot apply a valid rule with one of its actions, or nil.
	Check(rule.Rule) error
	// Apply makes what is installed equal to the plan, whatever was there, even from an earlier
	// process. An order that stays is never out of force meanwhile, and keeps its counts. An order
	// that cannot be installed does not keep the others out: Read reports it.
	Apply(context.Context, Plan) error
	// Read returns by ID what the enforcer itself says is installed or has failed, not what it was asked for.
	Read(context.Context) (map[string]Reading, error)
	// Close lets go of the enforcer. What is installed stays until it expires.
	Close() error
}

// Visibility says what capture sees of the packets that an enforcer drops.
type Visibility uint8

// The kinds.
const (
	Seen      Visibility = iota // they are dropped after capture
	Reported                    // they are dropped before it, and the enforcer is a Reporter
	Invisible                   // they are dropped upstream
)

// Traits describe an enforcer. They never change.
type Traits struct {
	Name    string
	Actions []rule.Action
	Drops   Visibility
	// MaxRules bounds the sum of its orders' Weights.
	MaxRules int
	// PerSource is set if a rule takes a place for each of its sources, as in FlowSpec.
	PerSource bool
	// Spares are the enforcer's own sessions, such as with BGP peers. No rule may cut them.
	Spares []rule.Match
}

// Plan is all that an enforcer is to have installed.
type Plan struct {
	// Orders are valid and have passed Check. Drops come first; a packet is dropped if any order drops it.
	Orders []Order
	// Spared packets pass every order that Filters, and every SYN proxy. Each has a Dst, which may be
	// 0.0.0.0/0 or ::/0, and at most Sources, one protocol and ports.
	Spared []rule.Match
}

// Order is a rule that is to be in force.
type Order struct {
	// ID is 12 hexadecimal digits, and always names the same rule.
	ID string
	rule.Rule
	// Expires is moved on, about every minute, for as long as the order is needed.
	Expires time.Time
	// Incident is what the order answers. It is nil for an operator's own rule, and for a while after a restart.
	Incident *incident.Incident
}

// Reading is how one order stands.
type Reading struct {
	// Problem is empty if the order is in force. It may pass, as when no peer is up, unless Final is set.
	Problem string
	Final   bool
	// Packets and Bytes count what the order has dropped. They may start again from zero.
	Packets, Bytes uint64
}

// Reporter is an enforcer whose drops are Reported.
type Reporter interface {
	// Dropped shows visit a sample of the Ethernet frames that were dropped since the last call, in
	// order, each cut short and with the number that it stands for. It never waits, and may be
	// called from another goroutine than the enforcer's other methods.
	Dropped(visit func(at time.Time, frame []byte, wireLen, weight uint32))
}

// Peered is an enforcer that has sessions with routers.
type Peered interface {
	Peers(context.Context) []Peer
}

// Peer is how one session is.
type Peer struct {
	Address netip.Addr `json:"address"`
	Up      bool       `json:"up"`
	State   string     `json:"state"`
	Routes  int        `json:"routes"`
}
