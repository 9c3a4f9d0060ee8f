package agent

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/weir/weir/internal/detect/weblog"
)

// logger follows system and web-server logs, and reports notes and request floods.
type logger struct {
	shell
	settings weblog.Settings
	changed  func()
}

func newLogger(s shell) *logger {
	l := &logger{shell: s}
	newSettings.Handle(l.inbox, func(s settings) error {
		if next := s.logs(); !reflect.DeepEqual(next, l.settings) {
			l.settings = next
			l.changed()
		}
		return nil
	})
	return l
}

func (s *settings) logs() weblog.Settings {
	return weblog.Settings{Logs: s.Logs, Local: slices.Clone(s.Local), Trusted: s.Allow.Sources}
}

func (l *logger) run() error {
	s, err := ask(&l.shell, askSettings, false)
	l.settings = s.logs()
	for whole := l.ctx; err == nil && whole.Err() == nil; {
		l.ctx, l.changed = context.WithCancel(whole)
		err = l.watch()
	}
	return err
}

// watch follows the logs until the settings change.
func (l *logger) watch() (err error) {
	l.check(restarts.Publish(l.bus, weblog.Origin))
	l.Clear(unreadable)
	s, settings := l.shell, l.settings
	stop := l.offstage(func(ctx context.Context) error {
		if err := weblog.Watch(ctx, settings, s.reportLogs); ctx.Err() == nil {
			return errors.Join(errors.New("the logs are no longer followed"), err)
		}
		return nil
	})
	defer func() { err = stop() }()
	return l.serve()
}

const unreadable = "a log cannot be read"

func (s *shell) reportLogs(r weblog.Report) {
	s.Count("lines", r.Lines)
	for _, f := range r.Findings {
		s.check(findings.Publish(s.bus, f))
	}
	for _, n := range r.Notes {
		s.check(logNotes.Publish(s.bus, logNote{n, n.Hosts}))
	}
	var err error
	if len(r.Problems) > 0 {
		err = errors.New(strings.Join(r.Problems, "; "))
	}
	s.Set(unreadable, err)
}
