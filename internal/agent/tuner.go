package agent

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"time"

	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/detect"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/source/live"
)

// addressPause is how often the interfaces' addresses are looked up.
const addressPause = 5 * time.Second

// tuner owns the settings. It applies the operator's edits, and follows the interfaces' addresses.
type tuner struct {
	shell
	load      func() (config.Config, error)
	level     *slog.LevelVar
	replaying bool
	current   settings // outlives a restart, since the file may have been broken meanwhile
}

func newTuner(s shell, o *Options, first settings) *tuner {
	t := &tuner{shell: s, load: o.Reload, level: o.Level, replaying: o.Replay != nil, current: first}
	askSettings.Serve(t.inbox, func(reload bool) (settings, error) {
		var err error
		if reload {
			err = t.reload()
			t.Set("the config file was refused", err)
		}
		return t.current, err
	})
	return t
}

func (t *tuner) run() error {
	ticker := time.NewTicker(addressPause)
	defer ticker.Stop()
	return t.serveAnd(ticker.C, func() {
		// An interface that is down or gone may have no address for a while. Its old ones stay.
		if s, err := resolve(t.current.Config, t.replaying); err == nil && (len(s.Local) > 0 || len(t.current.Local) == 0) && !slices.Equal(s.Machine, t.current.Machine) {
			t.Log.Info("this machine's addresses have changed", "watched", s.Local)
			t.check(t.adopt(s))
		}
	})
}

func (t *tuner) reload() error {
	cfg, err := t.load()
	if err != nil {
		return err
	}
	if key := needsRestart(&t.current.Config, &cfg); key != "" {
		return fmt.Errorf("%s cannot change while weir runs: put it back, or restart", key)
	}
	s, err := resolve(cfg, t.replaying)
	if err != nil {
		return err
	}
	if !t.replaying {
		if _, err := ask(&t.shell, askCapture, s.capture()); err != nil {
			return err
		}
	}
	t.Count("reloads", 1)
	t.Log.Info("reloaded the config")
	return t.adopt(s)
}

func (t *tuner) adopt(s settings) error {
	t.current = s
	t.level.Set(s.LogLevel)
	return newSettings.Publish(t.bus, s)
}

func needsRestart(old, edited *config.Config) (key string) {
	switch {
	case old.DataDir != edited.DataDir:
		return "data_dir"
	case old.API.Listen != edited.API.Listen:
		return "api.listen"
	case (old.API.TLSCert == "") != (edited.API.TLSCert == ""):
		return "whether api.tls_cert is set"
	case old.Capture != edited.Capture:
		return "capture"
	case !old.SameEnforcers(edited):
		return "an enforcer's section of defence"
	default:
		return ""
	}
}

// ErrNoInterface says that there is nothing to watch.
var ErrNoInterface = errors.New("no interface to watch: give --interface NAME, or set interfaces in the config file")

// resolve fills in what a configuration leaves to the machine.
func resolve(cfg config.Config, replaying bool) (s settings, err error) {
	s = settings{Config: cfg, Own: cfg.Networks}
	if replaying {
		s.Logs.Auto = false // this machine's logs say nothing of a recording
		return s, nil
	}
	if len(cfg.Interfaces) == 0 {
		return s, ErrNoInterface
	}
	if s.Machine, err = live.AllAddresses(); err != nil {
		return s, err
	}
	if s.Local, err = live.Addresses(cfg.Interfaces); len(s.Own) == 0 && len(s.Local) > 0 {
		s.Own = slices.Clone(s.Local)
		for _, g := range cfg.Groups {
			s.Own = append(s.Own, g.Networks...)
		}
	}
	return s, err
}

// capture is promiscuous unless the machine only watches itself.
func (s *settings) capture() captureSettings {
	return captureSettings{s.Interfaces, len(s.Local) == 0 || !slices.Equal(s.Own, s.Local)}
}

func (s *settings) defence() defend.Settings {
	d := s.DefenceSettings()
	d.Networks, d.Local = s.Own, s.Machine
	return d
}

func (s *settings) engine() engine.Settings {
	e := engine.Settings{
		Networks: s.Own, Trusted: s.Allow.Sources, UnitSize: s.Detection.UnitSize, Thresholds: s.ThresholdSets(),
		Tuning:  detect.Tuning{Strictness: s.Detection.Sensitivity.FloorScale(), Prior: s.Detection.Prior},
		Tunings: map[netip.Prefix]detect.Tuning{},
	}
	for _, g := range s.Groups {
		for _, network := range g.Networks {
			e.Tunings[network] = detect.Tuning{Strictness: g.Sensitivity.FloorScale(), Prior: g.Prior}
		}
	}
	return e
}
