package defend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/traffic"
)

// twin is an enforcer in memory, with another's traits.
type twin struct {
	traits  Traits
	plan    Plan
	applies int
	dropped uint64 // by each order
	problem Reading
	deaf    bool // it takes plans, and installs nothing
}

func (e *twin) Traits() Traits { return e.traits }

func (e *twin) Check(r rule.Rule) error {
	if e.traits.PerSource && len(r.BeyondFlowSpec()) > 0 {
		return errors.New("beyond FlowSpec")
	}
	return nil
}

func (e *twin) Apply(_ context.Context, p Plan) error {
	if e.applies++; !e.deaf {
		e.plan = p
	}
	return nil
}

func (e *twin) Read(context.Context) (map[string]Reading, error) {
	readings := map[string]Reading{}
	for _, o := range e.plan.Orders {
		readings[o.ID] = cmp.Or(e.problem, Reading{Packets: e.dropped})
	}
	return readings, nil
}

func (*twin) Close() error { return nil }

func kernel() *twin {
	return &twin{traits: Traits{Name: Nftables, Actions: []rule.Action{rule.Drop, rule.RateLimit, rule.SYNProxy}, MaxRules: 4}}
}

func router() *twin {
	session := rule.Match{Dst: everywhere[0], Sources: prefixes("192.0.2.254/32"), Protocols: rule.Values(traffic.TCP), SrcPorts: rule.Values(179)}
	return &twin{traits: Traits{
		Name: BGP, Actions: []rule.Action{rule.Drop, rule.RateLimit, rule.Blackhole, rule.Divert},
		Drops: Invisible, MaxRules: 100, PerSource: true, Spares: []rule.Match{session},
	}}
}

func prefixes(texts ...string) (all []netip.Prefix) {
	for _, text := range texts {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

var victim = netip.MustParsePrefix("192.0.2.10/32")

// scene is a defender on a real store, with a clock.
type scene struct {
	*Defender
	t         *testing.T
	now       time.Time
	db        *store.Store
	with      Settings
	enforcers []Enforcer
	latest    Report
}

func newScene(t *testing.T, enforcers ...Enforcer) *scene {
	db, err := store.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	s := &scene{t: t, now: time.Unix(1e9, 0), db: db, enforcers: enforcers, with: Settings{
		Networks: prefixes("192.0.2.0/25", "192.0.2.128/25", "10.0.0.0/8", "2001:db8::/32"), Limits: DefaultLimits(),
		Stance: Stance{Mode: Automatic, Ladder: DefaultLadder}, Local: prefixes("192.0.2.1/32"), ManagementPorts: []uint16{22},
	}}
	s.restart()
	return s
}

func (s *scene) restart() {
	var err error
	if s.Defender, err = New(s.t.Context(), s.with, s.enforcers, s.db, s.now); err != nil {
		s.t.Fatal(err)
	}
}

func (s *scene) edit(change func(*Settings)) {
	change(&s.with)
	s.Configure(s.with, s.now)
}

var safe = 0.0001

func proposal(action rule.Action, m rule.Match) incident.Rule {
	m.Dst = cmp.Or(m.Dst, victim)
	p := incident.Rule{Value: rule.Rule{Action: action, Match: m}, AttackShare: 1, Collateral: &safe}
	if action == rule.RateLimit {
		p.Value.LimitPPS = 100
	}
	return p
}

func fromPort(port int) incident.Rule {
	return proposal(rule.Drop, rule.Match{Protocols: rule.Values(traffic.UDP), SrcPorts: rule.Values(port)})
}

func flood(rules ...incident.Rule) incident.Incident {
	return incident.Incident{
		ID: "flood", State: incident.Active, Kind: incident.Flood, Severity: incident.Attack, Direction: incident.Inbound,
		Target: victim, Vectors: []string{"udp-flood"}, Ports: []uint16{80}, Rules: rules,
	}
}

// run lets seconds pass in which the attack is seen at pps, of which the kernel drops some.
func (s *scene) run(seconds int, pps float64, dropped uint64) {
	s.t.Helper()
	for range seconds {
		s.now = s.now.Add(time.Second)
		if len(s.enforcers) > 0 {
			s.enforcers[0].(*twin).dropped += dropped
		}
		s.Feel(victim, pps, 8000*pps, s.now)
		reports, err := s.Step(s.t.Context(), s.now)
		if err != nil {
			s.t.Fatal(err)
		}
		if len(reports) > 0 {
			s.latest = reports[len(reports)-1]
		}
	}
}

func (s *scene) follow(inc incident.Incident) {
	s.t.Helper()
	s.Follow(inc, s.now)
	s.run(1, 0, 0)
}

// want checks the measures that are not lifted, as "active nftables drop".
func (s *scene) want(want ...string) {
	s.t.Helper()
	var got, reasons []string
	for m := range s.measures {
		if m.State != incident.Lifted {
			got, reasons = append(got, fmt.Sprint(m.State, " ", m.Enforcer, " ", m.Rule.Action)), append(reasons, m.Reason)
		}
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("measures %q, want %q; reasons %q", got, want, reasons)
	}
}

func (s *scene) do(r Request) Answer {
	s.t.Helper()
	r.Actor, r.For = "operator", cmp.Or(r.For, time.Hour)
	a, _, err := s.Do(s.t.Context(), r, s.now)
	if err != nil {
		s.t.Fatal(err)
	}
	return a
}
