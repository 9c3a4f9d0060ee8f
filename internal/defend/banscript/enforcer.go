package banscript

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"path/filepath"
	"sync"
	"time"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/defend/memo"
	"github.com/weir/weir/internal/rule"
)

const (
	maxBans  = 256 // those that still await their unban count too
	maxCalls = 4   // at once
	// closeGrace is how long Close lets the calls that are due go on.
	closeGrace = 2 * time.Second
)

// ban is what the file has of a host for which the script may have been called.
type ban struct {
	Order     string `json:"order"`
	Direction string `json:"direction"`
	PPS       uint64 `json:"pps"`
	// Confirmed holds from the end of a ban that succeeded to the start of the unban.
	Confirmed bool `json:"confirmed"`
}

// enforcer has a goroutine for each host that is banned or is to be, which keeps its calls in order.
type enforcer struct {
	cfg     Config
	log     *slog.Logger
	file    memo.File
	calls   chan struct{}
	closing context.Context
	close   context.CancelFunc
	killed  context.Context
	kill    context.CancelFunc
	workers sync.WaitGroup

	mu      sync.Mutex // not held during a call
	bans    map[netip.Addr]ban
	hosts   map[netip.Addr]*host
	refused map[string]defend.Reading
}

// Open returns the enforcer. It calls the script for nothing before the first Apply.
func Open(cfg Config, dataDir string, log *slog.Logger) (defend.Enforcer, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	if !cfg.Enabled() {
		return nil, errors.New("path: is not set")
	}
	e := &enforcer{
		cfg: cfg, log: log, file: memo.File{Path: filepath.Join(dataDir, "bans.json"), Version: 1},
		calls: make(chan struct{}, maxCalls), hosts: map[netip.Addr]*host{},
	}
	if err := e.file.Load(&e.bans); err != nil {
		return nil, err
	}
	if e.bans == nil {
		e.bans = map[netip.Addr]ban{}
	}
	e.closing, e.close = context.WithCancel(context.Background())
	e.killed, e.kill = context.WithCancel(context.Background())
	return e, nil
}

func (e *enforcer) Traits() defend.Traits {
	return defend.Traits{Name: defend.BanScript, Actions: []rule.Action{rule.Blackhole}, Drops: defend.Invisible, MaxRules: maxBans}
}

func (e *enforcer) Check(r rule.Rule) error {
	switch {
	case r.Action != rule.Blackhole:
		return fmt.Errorf("a ban script has no action %s", r.Action)
	case !r.Dst.IsSingleIP():
		return fmt.Errorf("a ban script takes one host, not %v", r.Dst)
	}
	return nil
}

func (e *enforcer) Apply(_ context.Context, plan defend.Plan) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	for addr := range e.bans {
		e.host(addr)
	}
	for _, h := range e.hosts {
		h.expires = time.Time{}
		select {
		case h.changed <- struct{}{}:
		default:
		}
	}
	e.refused = map[string]defend.Reading{}
	for _, o := range plan.Orders {
		if err := e.Check(o.Rule); err != nil {
			e.refused[o.ID] = defend.Reading{Problem: err.Error(), Final: true}
		} else if e.hosts[o.Dst.Addr()] == nil && len(e.hosts) >= maxBans {
			e.refused[o.ID] = defend.Reading{Problem: fmt.Sprintf("%d hosts are banned already", maxBans)}
		} else {
			h := e.host(o.Dst.Addr())
			h.expires = o.Expires
			h.wanted, h.details = describe(o)
		}
	}
	return nil
}

// host returns the host with this address, and starts its goroutine if it is new.
func (e *enforcer) host(addr netip.Addr) *host {
	if e.hosts[addr] == nil {
		h := &host{addr: addr, changed: make(chan struct{}, 1)}
		e.hosts[addr] = h
		e.workers.Go(func() { e.tend(h) })
	}
	return e.hosts[addr]
}

// Read also has the bans that are no longer wanted, for as long as their unban fails.
func (e *enforcer) Read(context.Context) (map[string]defend.Reading, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	readings := map[string]defend.Reading{}
	maps.Copy(readings, e.refused)
	for addr, h := range e.hosts {
		switch b := e.bans[addr]; {
		case !h.isWanted():
			if h.problem != "" && !h.banning {
				readings[b.Order] = defend.Reading{Problem: h.problem}
			}
		case b.Confirmed:
			readings[h.wanted.Order] = defend.Reading{}
		default:
			readings[h.wanted.Order] = defend.Reading{Problem: cmp.Or(h.problem, "the script has not finished"), Final: h.gaveUp()}
		}
	}
	return readings, nil
}

func (e *enforcer) Close() error {
	e.close()
	defer e.kill()
	defer time.AfterFunc(closeGrace, e.kill).Stop()
	e.workers.Wait()
	return nil
}
