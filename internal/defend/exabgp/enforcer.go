package exabgp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/defend/bgp/route"
	"github.com/weir/weir/internal/defend/memo"
	"github.com/weir/weir/internal/rule"
)

// closeGrace is how long Close lets the last changes take.
const closeGrace = time.Second

// enforcer hands its plan to a writer, which has a goroutine of its own.
type enforcer struct {
	settings route.Settings
	changed  chan struct{} // Close closes it
	done     chan struct{}
	cancel   context.CancelFunc
	close    sync.Once

	mu      sync.Mutex
	plan    defend.Plan
	table   route.Table
	out     map[route.Key]route.Route // what the present reader has taken
	problem string
}

// Open returns the enforcer. It writes nothing to the pipe before the first Apply.
func Open(cfg Config, dataDir string, log *slog.Logger) (defend.Enforcer, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	if !cfg.Enabled() {
		return nil, errors.New("pipe: is not set")
	}
	e := &enforcer{settings: cfg.settings(), changed: make(chan struct{}, 1), done: make(chan struct{}), out: map[route.Key]route.Route{}}
	w := &writer{enforcer: e, cfg: cfg, log: log, file: memo.File{Path: filepath.Join(dataDir, "exabgp.json"), Version: 1}}
	if err := w.file.Load(&w.announced); err != nil {
		return nil, err
	}
	for _, text := range w.announced {
		if strings.ContainsFunc(text, unicode.IsControl) {
			return nil, fmt.Errorf("%s is damaged: %.60q is no route", w.file.Path, text)
		}
	}
	var ctx context.Context
	ctx, e.cancel = context.WithCancel(context.Background())
	go w.run(ctx)
	return e, nil
}

func (e *enforcer) Traits() defend.Traits {
	return defend.Traits{Name: defend.ExaBGP, Actions: route.Actions(e.settings), Drops: defend.Invisible, MaxRules: e.settings.Limit(), PerSource: true}
}

func (e *enforcer) Check(r rule.Rule) error { return e.settings.Check(r) }

func (e *enforcer) Apply(_ context.Context, plan defend.Plan) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.plan = defend.Plan{Orders: slices.Clone(plan.Orders), Spared: slices.Clone(plan.Spared)}
	e.table = e.settings.Build(e.plan, e.table, time.Now())
	select {
	case e.changed <- struct{}{}:
	default:
	}
	return nil
}

// current returns the table without the orders that have expired.
func (e *enforcer) current() route.Table {
	e.mu.Lock()
	defer e.mu.Unlock()
	if now := time.Now(); !e.table.Until.IsZero() && !now.Before(e.table.Until) {
		e.table = e.settings.Build(e.plan, e.table, now)
	}
	return e.table
}

func (e *enforcer) Read(context.Context) (map[string]defend.Reading, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.table.Readings(e.out, func(route.Route) string { return cmp.Or(e.problem, "ExaBGP has not taken it yet") }), nil
}

func (e *enforcer) Close() error {
	e.close.Do(func() {
		close(e.changed)
		defer time.AfterFunc(closeGrace, e.cancel).Stop()
		<-e.done
		e.cancel()
	})
	return nil
}
