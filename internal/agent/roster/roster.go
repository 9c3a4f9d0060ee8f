package roster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"runtime/debug"
	"slices"
	"sync"
	"time"
)

const (
	// The pause before a restart doubles, until the agent has run for steadyAfter.
	firstPause, longestPause = 50 * time.Millisecond, 10 * time.Second
	steadyAfter              = time.Minute

	// lapse is how long a passing trouble counts against an agent's health.
	lapse = 30 * time.Second

	failed = "the agent failed"
)

// Member is one agent's health and counters. It is safe for concurrent use.
type Member struct {
	Role string
	Log  *slog.Logger

	mu       sync.Mutex
	running  bool
	restarts uint64
	problems map[string]problem // by summary
	counters map[string]uint64
}

type problem struct {
	Problem
	until time.Time // zero if it lasts until it is cleared
}

// NewMember returns a member that has yet to run.
func NewMember(role string, log *slog.Logger) *Member {
	return &Member{Role: role, Log: log.With("agent", role), problems: map[string]problem{}, counters: map[string]uint64{}}
}

// Supervise calls run until ctx ends, and again whenever it fails or panics.
func (m *Member) Supervise(ctx context.Context, run func(context.Context) error) {
	pause := firstPause
	for {
		began := time.Now()
		m.setRunning(true)
		m.Clear(failed)
		err := m.Protect(func() error { return run(ctx) })
		m.setRunning(false)
		if ctx.Err() != nil {
			return
		}
		m.fail(err)
		if time.Since(began) > steadyAfter {
			pause = firstPause
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		pause = min(2*pause, longestPause)
	}
}

// Step runs one step of an agent that works in another's goroutine. It reports false if the step
// panicked, and the agent should then start afresh.
func (m *Member) Step(step func()) bool {
	m.setRunning(true)
	err := m.Protect(func() error { step(); return nil })
	if err != nil {
		m.fail(err)
	}
	return err == nil
}

// Protect turns a panic in f into an error.
func (m *Member) Protect(f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
			m.Log.Error("panic", "value", p, "stack", string(debug.Stack()))
		}
	}()
	return f()
}

func (m *Member) fail(err error) {
	if err == nil {
		err = errors.New("it stopped")
	}
	m.Trouble(failed, err)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.restarts++
}

func (m *Member) setRunning(running bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.running = running
}

// Set raises a problem that lasts until it is cleared, or clears it if err is nil.
func (m *Member) Set(summary string, err error) {
	if err == nil {
		m.Clear(summary)
	} else {
		m.raise(summary, err, time.Time{})
	}
}

// Trouble raises a problem that passes unless it is raised again. A nil error is none.
func (m *Member) Trouble(summary string, err error) {
	if err != nil {
		m.raise(summary, err, time.Now().Add(lapse))
	}
}

// raise logs a problem only when it is new, which limits the rate.
func (m *Member) raise(summary string, err error, until time.Time) {
	m.mu.Lock()
	p, known := m.problems[summary]
	if known = known && !p.passed(); !known {
		p.Since = time.Now().UTC()
	}
	m.problems[summary] = problem{Problem{summary, err.Error(), p.Since}, until}
	m.mu.Unlock()
	if !known {
		m.Log.Warn(summary, "error", err)
	}
}

func (p problem) passed() bool { return !p.until.IsZero() && time.Now().After(p.until) }

// Clear drops a problem.
func (m *Member) Clear(summary string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.problems, summary)
}

// Count adds to a counter.
func (m *Member) Count(name string, n uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counters[name] += n
}

// Reach raises a counter to a total that is kept elsewhere.
func (m *Member) Reach(name string, total uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counters[name] = max(m.counters[name], total)
}

// Report says how the agent is.
func (m *Member) Report() Report {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := Report{Role: m.Role, Running: m.running, Restarts: m.restarts, Problems: []Problem{}, Counters: maps.Clone(m.counters)}
	for _, summary := range slices.Sorted(maps.Keys(m.problems)) {
		if p := m.problems[summary]; !p.passed() {
			r.Problems = append(r.Problems, p.Problem)
		}
	}
	r.Healthy = r.Running && len(r.Problems) == 0
	return r
}
