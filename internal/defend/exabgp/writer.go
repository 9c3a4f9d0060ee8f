package exabgp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"time"

	"github.com/weir/weir/internal/defend/bgp/route"
	"github.com/weir/weir/internal/defend/memo"
)

const (
	retry = 2 * time.Second
	// refresh is how often all is announced again, for an ExaBGP that restarted behind a relay.
	refresh = time.Minute
)

// writer keeps ExaBGP in step with the table. Only its goroutine changes the enforcer's out and problem.
type writer struct {
	*enforcer
	cfg  Config
	log  *slog.Logger
	file memo.File
	pipe *pipe
	// announced is what the file says: every route that ExaBGP may have, as it was described.
	announced map[route.Key]string
	refreshed time.Time
}

func (w *writer) run(ctx context.Context) {
	defer close(w.done)
	defer w.hangUp()
	for _, open := <-w.changed; open; {
		table := w.current()
		err := w.sync(ctx, table)
		w.report(err)

		wait := refresh - time.Since(w.refreshed)
		if len(w.announced)+len(table.Routes) == 0 {
			wait = refresh
		} else if err != nil && !errors.Is(err, errRefused) {
			wait = retry
		}
		if !table.Until.IsZero() {
			wait = min(wait, time.Until(table.Until))
		}
		var gone chan struct{}
		if w.pipe != nil {
			gone = w.pipe.gone
		}
		select {
		case _, open = <-w.changed:
		case <-gone:
			w.hangUp()
		case <-time.After(wait):
		}
	}
}

// hangUp forgets what the reader took: the next one may know nothing.
func (w *writer) hangUp() {
	if w.pipe != nil {
		w.pipe.commands.Close()
		w.pipe = nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	clear(w.out)
}

func (w *writer) report(err error) {
	var problem string
	if err != nil {
		problem = err.Error()
	}
	if problem != "" && problem != w.problem {
		w.log.Warn("cannot update ExaBGP's routes", "error", err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.problem = problem
}

func (w *writer) sync(ctx context.Context, table route.Table) error {
	unsaved := w.remember(table)
	if time.Since(w.refreshed) >= refresh || w.pipe == nil {
		w.refreshed = time.Now()
		return cmp.Or(w.send(ctx, table, nil), unsaved)
	}
	return cmp.Or(w.send(ctx, table, w.out), unsaved)
}

// remember adds the table's routes to the file. Only what is in there is ever announced.
func (w *writer) remember(table route.Table) error {
	all := map[route.Key]string{}
	maps.Copy(all, w.announced)
	for key, r := range table.Routes {
		text, err := describe(r)
		if err != nil {
			return err
		}
		all[key] = text
	}
	if maps.Equal(all, w.announced) {
		return nil
	}
	if err := w.file.Save(all); err != nil {
		return fmt.Errorf("note the routes before announcing them: %w", err)
	}
	w.announced = all
	return nil
}

// steps takes ExaBGP to have what is known, and whatever the file lists to be in need of withdrawal.
func (w *writer) steps(table route.Table, known map[route.Key]route.Route) []route.Step {
	there := map[route.Key]route.Route{}
	for key, text := range w.announced {
		r := known[key]
		if _, wanted := table.Routes[key]; !wanted && strings.Contains(text, "accept;") {
			r.Action = route.Accept
		}
		there[key] = r
	}
	return table.Steps(there)
}

func (w *writer) send(ctx context.Context, table route.Table, known map[route.Key]route.Route) (err error) {
	steps := w.steps(table, known)
	if len(steps) == 0 {
		return nil
	}
	if w.pipe == nil {
		if w.pipe, err = openPipe(w.cfg.Pipe); err != nil {
			return err
		}
	}
	t, err := w.pipe.begin(ctx, w.cfg.AnswerPipe)
	if err != nil {
		w.hangUp()
		return err
	}
	defer t.end()
	before := len(w.announced)
	var refusal error
	var unspared bool
	for _, step := range steps {
		r := table.Routes[step.Key]
		if unspared && r.Filters() {
			continue
		}
		if err = w.take(t, step, r); errors.Is(err, errRefused) {
			refusal, err, unspared = err, nil, unspared || r.Action == route.Accept
		} else if err != nil {
			w.hangUp()
			break
		}
	}
	if len(w.announced) < before {
		err = cmp.Or(err, w.file.Save(w.announced))
	}
	return cmp.Or(err, refusal)
}

func (w *writer) take(t *talk, step route.Step, r route.Route) (err error) {
	text, noted := w.announced[step.Key]
	switch {
	case !noted:
		return nil
	case step.Announce:
		if text, err = describe(r); err == nil {
			err = t.send("announce " + text)
		}
	default:
		if err = t.send("withdraw " + text); err == nil {
			delete(w.announced, step.Key)
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.out, step.Key)
	if step.Announce && err == nil {
		w.out[step.Key] = r
	}
	return err
}
