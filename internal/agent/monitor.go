package agent

import (
	"context"
	"errors"
	"io"
	"net/netip"
	"time"

	"github.com/weir/weir/internal/agent/bus"
	"github.com/weir/weir/internal/detect/bayes"
	"github.com/weir/weir/internal/detect/judge"
	"github.com/weir/weir/internal/detect/threshold"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/meter"
	"github.com/weir/weir/internal/source/live"
)

// monitor runs the engine on the source, and publishes what it finds.
type monitor struct {
	shell
	source    live.Source
	capture   *live.Capture // the source, unless it is a replay
	seed      uint64
	extractor *extractor

	engine *engine.Live
	digest digest
	// mined brings the outcome of the defender's job. It is nil while there is none.
	mined chan proposal
}

func newMonitor(s shell, source live.Source, seed uint64, x *extractor) *monitor {
	m := &monitor{shell: s, source: source, seed: seed, extractor: x}
	m.capture, _ = source.(*live.Capture)
	newSettings.Handle(m.inbox, func(s settings) error { m.engine.Configure(s.engine()); return nil })
	models.Handle(m.inbox, m.useModel)
	askCapture.Serve(m.inbox, func(c captureSettings) (bus.None, error) {
		return bus.None{}, m.capture.SetInterfaces(c.Interfaces, c.Promiscuous)
	})
	return m
}

func (m *monitor) replaying() bool { return m.capture == nil }

func (m *monitor) run() error {
	if err := m.start(); err != nil {
		return err
	}
	for {
		round, err := m.source.Next(m.ctx)
		switch {
		case m.ctx.Err() != nil:
			return m.stop()
		case err != nil && m.replaying():
			return m.finish(err)
		case err != nil:
			return err
		}
		m.serveWaiting()
		if len(m.mined) > 0 {
			m.adopt(<-m.mined)
		}
		m.engine.Round(round)
		m.report()
		if !m.replaying() && (m.mined != nil || m.engine.Meter.Expectant() || m.engine.Judge.Pressing()) {
			m.capture.Hurry()
		}
		if time.Since(m.digest.sentAt) >= time.Second || len(m.digest.traffic) > maxDigest {
			m.summarise(baselinesAtOnce)
		}
	}
}

func (m *monitor) start() error {
	s, err := ask(&m.shell, askSettings, false)
	if err != nil {
		return err
	}
	if m.engine, err = engine.NewLive(m.source, s.engine(), m.seed); err != nil {
		return err
	}
	if !m.replaying() {
		m.capture.Shed(nil) // an engine that failed may have left some
	}
	m.digest, m.mined = newDigest(), nil
	m.engine.Meter.OnSecond = func(s *meter.Second) { m.digest.add(s) }
	for _, origin := range []string{judge.Origin, threshold.Origin} {
		m.check(restarts.Publish(m.bus, origin))
	}

	// Detection needs neither the stored model nor the baselines, so it starts without them if it must.
	model, err := ask(&m.shell, askModel, bus.None{})
	if err == nil {
		err = m.useModel(model)
	}
	m.check(err)
	if !m.replaying() {
		m.check(m.restoreBaselines())
	}
	m.summarise(0)
	return nil
}

func (m *monitor) useModel(body []byte) error {
	model, err := bayes.ParseModel(body)
	if err == nil {
		m.engine.Bayes.Use(model)
	}
	return err
}

func (m *monitor) restoreBaselines() error {
	for after := (netip.Prefix{}); ; {
		page, err := ask(&m.shell, askBaselines, after)
		for target, data := range page.Baselines {
			m.check(m.engine.Meter.RestoreBaseline(target, data))
		}
		m.Count("baselines_restored", uint64(len(page.Baselines)))
		if after = page.Next; err != nil || !after.IsValid() {
			return err
		}
	}
}

// report publishes the round's findings. A replay waits for the other agents, where live traffic cannot.
func (m *monitor) report() {
	reports := m.engine.Reports()
	for _, r := range reports {
		m.check(findings.Publish(m.bus, r.Finding))
	}
	if len(reports) > 0 {
		m.Count("findings", uint64(len(reports)))
	}
	for m.sendMiningJob() && m.replaying() {
		m.adopt(<-m.mined)
	}
	if len(reports) > 0 && m.replaying() {
		_, err := ask(&m.shell, askDetectorFlush, bus.None{})
		m.check(err)
	}
	m.extractor.step(reports, m.engine.QuietRun(), m.engine.Meter.Now())
}

// sendMiningJob gives the defender its next job, if it is idle and there is one.
func (m *monitor) sendMiningJob() bool {
	if m.mined != nil {
		return false
	}
	key, problem, ok := m.engine.Judge.NextProblem()
	if ok {
		m.mined = make(chan proposal, 1)
		go func(s shell, outcome chan<- proposal) {
			rules, err := ask(&s, askRules, problem)
			s.check(err)
			outcome <- proposal{key, rules}
		}(m.shell, m.mined)
	}
	return ok
}

// adopt passes on the defender's rules, with those that the finding had.
func (m *monitor) adopt(p proposal) {
	m.mined, p.Rules = nil, m.engine.Judge.Adopt(p.Key, p.Rules)
	if len(p.Rules) > 0 {
		m.engine.Shed(p.Key, p.Rules)
		m.check(proposals.Publish(m.bus, p))
	}
}

// finish ends a replay, and says so once all is stored.
func (m *monitor) finish(cause error) error {
	if !errors.Is(cause, io.EOF) {
		m.Set("the replay broke off", cause)
	}
	m.engine.Finish()
	m.report()
	m.summarise(0)
	_, err := ask(&m.shell, askArchivistFlush, bus.None{})
	m.check(err)
	m.digest.finished = true
	m.summarise(0)
	m.Log.Info("the replay is finished", "records", m.source.Totals().Records)
	return m.serve()
}

// stop saves what has been learned. Incidents stay active, for the next daemon to carry on or end.
func (m *monitor) stop() error {
	m.ctx, m.digest.exportedAt, m.digest.stopping = context.WithoutCancel(m.ctx), time.Time{}, true
	for m.summarise(baselinesAtOnce) {
		m.digest.exportedAt = time.Time{}
	}
	_, err := ask(&m.shell, askArchivistFlush, bus.None{})
	m.check(err)
	return nil
}
