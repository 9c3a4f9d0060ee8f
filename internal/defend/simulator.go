package defend

import (
	"context"
	"maps"

	"github.com/weir/weir/internal/rule"
)

// Simulator is an enforcer that touches nothing, for replays and the demo. Its counts are
// estimates: each rule's share of the attack's measured rate.
type Simulator struct{ installed map[string]Reading }

// NewSimulator returns one with nothing installed.
func NewSimulator() *Simulator { return &Simulator{map[string]Reading{}} }

// Traits implements Enforcer.
func (*Simulator) Traits() Traits {
	return Traits{Name: Simulated, Actions: []rule.Action{rule.Drop, rule.RateLimit, rule.SYNProxy, rule.Blackhole}, Drops: Seen, MaxRules: 1000}
}

// Check implements Enforcer.
func (*Simulator) Check(rule.Rule) error { return nil }

// Apply implements Enforcer.
func (s *Simulator) Apply(_ context.Context, plan Plan) error {
	before := s.installed
	s.installed = map[string]Reading{}
	for _, o := range plan.Orders {
		s.installed[o.ID] = before[o.ID]
	}
	return nil
}

// Read implements Enforcer.
func (s *Simulator) Read(context.Context) (map[string]Reading, error) {
	return maps.Clone(s.installed), nil
}

// Close implements Enforcer.
func (*Simulator) Close() error { return nil }

func (s *Simulator) drop(id string, packets, bytes float64) {
	if r, ok := s.installed[id]; ok {
		s.installed[id] = Reading{Packets: r.Packets + uint64(packets), Bytes: r.Bytes + uint64(bytes)}
	}
}
