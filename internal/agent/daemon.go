// Package agent is the daemon: eleven agents that talk over a bus. Each is a thin shell around a
// domain package, has one file, and is restarted if it fails.
package agent

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/weir/weir/internal/agent/bus"
	"github.com/weir/weir/internal/agent/roster"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/source/live"
	"github.com/weir/weir/internal/store"
)

// Options say what a daemon runs on.
type Options struct {
	Config config.Config
	// Reload reads the configuration again.
	Reload func() (config.Config, error)
	// Replay takes the place of the interfaces, and ReplayName says in the status what it is.
	Replay     *live.Replay
	ReplayName string
	// Log has Level as its level.
	Log   *slog.Logger
	Level *slog.LevelVar
}

// Daemon is the agents of one machine.
type Daemon struct {
	Store *store.Store

	started time.Time
	kind    string
	bus     *bus.Bus
	shells  []shell
	monitor *monitor
	admin   *admin
	others  []agent
	closers []func()
}

// reserveBytes of the disk are set aside, so that a daemon can start when the rest is full.
const reserveBytes = 2 << 20

// New opens the source and the data folder, so that what is wrong with them shows at once. It starts no agent.
func New(o Options) (_ *Daemon, err error) {
	d := &Daemon{started: time.Now().UTC(), kind: o.ReplayName}
	defer func() {
		if err != nil {
			d.Close()
		}
	}()
	first, err := resolve(o.Config, o.Replay != nil)
	if err != nil {
		return nil, err
	}
	// Live, a seed that nobody knows keeps packets from being aimed at one bucket of a table.
	var source live.Source = o.Replay
	seed := uint64(engine.DefaultSeed)
	if o.Replay == nil {
		c := first.capture()
		if source, err = live.Open(c.Interfaces, c.Promiscuous, first.Capture); err != nil {
			return nil, err
		}
		d.kind, seed = "live", rand.Uint64()
	}
	d.closers = append(d.closers, func() { source.Close() })
	if err := d.openFolder(first.DataDir, o.Log); err != nil {
		return nil, err
	}

	enforcers, err := d.openEnforcers(&first.Config, source, o.Log)
	if err != nil {
		return nil, err
	}

	hire := func(role string) shell {
		s := shell{Member: roster.NewMember(role, o.Log), bus: d.bus, inbox: d.bus.NewInbox(), ctx: context.Background()}
		d.shells = append(d.shells, s)
		return s
	}
	d.monitor = newMonitor(hire("monitor"), source, seed, newExtractor(hire("extractor"), source))
	d.others = []agent{
		newParser(hire("parser")), newDetector(hire("detector")), newModeler(hire("modeler"), d.Store),
		newTuner(hire("tuner"), &o, first), newTrainer(hire("trainer"), d.Store), newDefender(hire("defender"), d.Store, enforcers),
		newLogger(hire("logger")), newArchivist(hire("archivist"), d.Store),
	}
	d.admin = newAdmin(hire("admin"), d.Store, first)
	d.others = append(d.others, d.admin)
	for _, s := range d.shells {
		err = errors.Join(err, s.inbox.Err())
	}
	return d, err
}

func (d *Daemon) openFolder(dir string, log *slog.Logger) error {
	unlock, err := store.Lock(dir)
	if err != nil {
		return err
	}
	d.closers = append(d.closers, unlock)
	reserve := filepath.Join(dir, "reserve")
	_ = os.Remove(reserve) // there is none the first time
	if d.Store, err = store.Open(dir); err != nil {
		return err
	}
	d.closers = append(d.closers, func() { d.Store.Close() })
	if d.bus, err = bus.Start(filepath.Join(dir, "bus"), log); err != nil {
		return err
	}
	d.closers = append(d.closers, d.bus.Close)
	return nil
}

// Run runs the agents until ctx ends. The monitor stops first, so that the others can store its last words.
func (d *Daemon) Run(ctx context.Context) {
	// On a full disk this takes back what starting has left, which is all that can be done.
	_ = os.WriteFile(filepath.Join(d.admin.settings.Load().DataDir, "reserve"), make([]byte, reserveBytes), 0o600)

	var others sync.WaitGroup
	othersCtx, stopOthers := context.WithCancel(context.WithoutCancel(ctx))
	for _, a := range d.others {
		others.Go(func() { supervise(othersCtx, a) })
	}
	supervise(ctx, d.monitor)
	stopOthers()
	others.Wait()
}

// Close releases what New opened.
func (d *Daemon) Close() {
	for i := len(d.closers) - 1; i >= 0; i-- {
		d.closers[i]()
	}
}
