package bgp

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/defend/bgp/route"
	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/traffic"
)

// upkeep is the longest between two looks at the sessions.
const upkeep = time.Minute

type enforcer struct {
	cfg Config
	log *slog.Logger

	mu       sync.Mutex // the timer's goroutine shares all below
	sessions []*session
	plan     defend.Plan
	timer    *time.Timer
}

// Open returns an enforcer that is also a defend.Peered. It contacts no peer before the first
// Apply. It keeps nothing on disk, since a new session replaces all that an old one announced.
func Open(cfg Config, _ string, log *slog.Logger) (defend.Enforcer, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	if !cfg.Enabled() {
		return nil, errors.New("peers: there are none")
	}
	e := &enforcer{cfg: cfg, log: log}
	for _, p := range cfg.Peers {
		s, err := newSession(context.Background(), cfg, p, log)
		if err != nil {
			return nil, errors.Join(err, e.Close())
		}
		e.sessions = append(e.sessions, s)
	}
	return e, nil
}

func (e *enforcer) Traits() defend.Traits {
	t := defend.Traits{Name: defend.BGP, Drops: defend.Invisible, PerSource: true}
	var all []route.Settings
	for _, p := range e.cfg.Peers {
		all = append(all, e.cfg.settings(p))
		t.MaxRules = max(t.MaxRules, e.cfg.settings(p).Limit())
		t.Spares = append(t.Spares, p.spares()...)
	}
	t.Actions = route.Actions(all...)
	return t
}

// spares are the two directions of the session, which is always weir's connection to the peer's port.
func (p Peer) spares() []rule.Match {
	host := func(a netip.Addr) netip.Prefix { return netip.PrefixFrom(a, a.BitLen()) }
	tcp, port := rule.Values(traffic.TCP), rule.Values(p.port())
	local := netip.PrefixFrom(p.Address, 0).Masked()
	if p.LocalAddress.IsValid() {
		local = host(p.LocalAddress)
	}
	return []rule.Match{
		{Dst: local, Sources: []netip.Prefix{host(p.Address)}, Protocols: tcp, SrcPorts: port},
		{Dst: host(p.Address), Protocols: tcp, DstPorts: port},
	}
}

// Check passes a rule that at least one peer can be sent.
func (e *enforcer) Check(r rule.Rule) error {
	refusal := fmt.Errorf("no BGP peer is sent the action %s", r.Action)
	for _, p := range e.cfg.Peers {
		if settings := e.cfg.settings(p); settings.Takes(r.Action) {
			if refusal = settings.Check(r); refusal == nil {
				break
			}
		}
	}
	return refusal
}

func (e *enforcer) Apply(ctx context.Context, plan defend.Plan) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.plan = defend.Plan{Orders: slices.Clone(plan.Orders), Spared: slices.Clone(plan.Spared)}
	return e.update(ctx)
}

// update brings the sessions in step with the plan, and comes back when an order expires.
func (e *enforcer) update(ctx context.Context) error {
	var problems []error
	wait := upkeep
	for _, s := range e.sessions {
		err := s.update(e.plan)
		if s.started {
			err = errors.Join(err, s.revive(ctx))
		} else {
			err = errors.Join(err, s.start(ctx, e.cfg))
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("peer %v: %w", s.Address, err))
		}
		if !s.table.Until.IsZero() {
			wait = min(wait, time.Until(s.table.Until))
		}
	}
	e.stopTimer()
	if len(e.sessions) > 0 {
		e.timer = time.AfterFunc(wait, e.wake)
	}
	return errors.Join(problems...)
}

func (e *enforcer) wake() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.update(context.Background()); err != nil {
		e.log.Error("cannot update the BGP routes", "error", err)
	}
}

func (e *enforcer) stopTimer() {
	if e.timer != nil {
		e.timer.Stop()
	}
}

// Read takes an order to be in force if any peer is sent all of its routes.
func (e *enforcer) Read(ctx context.Context) (map[string]defend.Reading, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	all := map[string]defend.Reading{}
	for _, s := range e.sessions {
		readings, err := s.read(ctx)
		if err != nil {
			return nil, fmt.Errorf("peer %v: %w", s.Address, err)
		}
		for id, r := range readings {
			earlier, seen := all[id]
			problem := fmt.Sprintf("peer %v: %s", s.Address, r.Problem)
			switch {
			case r.Problem == "":
				all[id] = r
			case !seen:
				all[id] = defend.Reading{Problem: problem, Final: r.Final}
			case earlier.Problem != "":
				all[id] = defend.Reading{Problem: earlier.Problem + "; " + problem, Final: earlier.Final && r.Final}
			}
		}
	}
	return all, nil
}

func (e *enforcer) Peers(ctx context.Context) []defend.Peer {
	e.mu.Lock()
	defer e.mu.Unlock()
	var peers []defend.Peer
	for _, s := range e.sessions {
		state, out, err := s.outgoing(ctx)
		if err != nil {
			state = err.Error()
		}
		peers = append(peers, defend.Peer{Address: s.Address, Up: state == established, State: state, Routes: len(out)})
	}
	return peers
}

func (e *enforcer) Close() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.stopTimer()
	var problems []error
	for _, s := range e.sessions {
		problems = append(problems, s.close())
	}
	e.sessions = nil
	return errors.Join(problems...)
}
