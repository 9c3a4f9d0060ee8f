package agent

import (
	"context"
	"time"

	"github.com/weir/weir/internal/agent/bus"
	"github.com/weir/weir/internal/agent/roster"
	"github.com/weir/weir/internal/store"
)

// shell is what every agent has: its health, the bus and an inbox. An agent handles one message at
// a time, so its state needs no lock.
type shell struct {
	*roster.Member
	bus   *bus.Bus
	inbox *bus.Inbox
	// ctx is that of the agent's present run.
	ctx context.Context
}

// agent is one of the eleven. run starts from nothing, and may be called again after it fails.
type agent interface {
	base() *shell
	run() error
}

func (s *shell) base() *shell { return s }

func supervise(ctx context.Context, a agent) {
	a.base().Supervise(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		a.base().ctx = ctx
		return a.run()
	})
}

// serve handles messages until the run ends.
func (s *shell) serve() error { return s.serveAnd(nil, nil) }

// serveAnd also calls onAlarm each time that the alarm rings.
func (s *shell) serveAnd(alarm <-chan time.Time, onAlarm func()) error {
	for {
		select {
		case <-s.ctx.Done():
			return nil
		case m := <-s.inbox.Messages:
			s.handle(m)
		case <-alarm:
			onAlarm()
		}
	}
}

// serveWaiting handles the messages that have come, and waits for no more.
func (s *shell) serveWaiting() {
	for len(s.inbox.Messages) > 0 {
		s.handle(<-s.inbox.Messages)
	}
}

func (s *shell) handle(m bus.Message) {
	s.Count("messages", 1)
	s.check(s.inbox.Handle(m))
}

// check counts an error that the agent can carry on after, and shows it in its health.
func (s *shell) check(err error) {
	switch {
	case err == nil || s.ctx.Err() != nil:
		return
	case store.DiskFull(err):
		s.Trouble("the disk is full", err)
	default:
		s.Trouble("some work failed", err)
	}
	s.Count("errors", 1)
}

func ask[Q, A any](s *shell, q bus.Query[Q, A], question Q) (A, error) {
	ctx, cancel := context.WithTimeout(s.ctx, patience)
	defer cancel()
	return q.Ask(ctx, s.bus, question)
}

// offstage runs f beside the agent, whose run ends if f returns or panics. The result stops f, and
// returns its error.
func (s *shell) offstage(f func(context.Context) error) (stop func() error) {
	ctx, cancel := context.WithCancel(s.ctx)
	s.ctx = ctx
	done := make(chan error, 1)
	go func() {
		done <- s.Protect(func() error { return f(ctx) })
		cancel()
	}()
	return func() error {
		cancel()
		return <-done
	}
}
