package cli

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"sync"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir/weir/internal/agent"
	"github.com/weir/weir/internal/api"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/source/live"
)

// daemonJob is what `weir run` and `weir demo` have in common.
type daemonJob struct {
	configPath string
	flags      config.Flags
	// frames, if set, are played instead of the interfaces' traffic.
	frames live.Frames
	pace   live.Pace
	kind   string
	// ready is called before the agents start.
	ready func(ctx context.Context, d *agent.Daemon)
}

func (j *daemonJob) register(flags *pflag.FlagSet) {
	flags.StringVar(&j.flags.DataDir, "data-dir", "", "`folder` of the history and the admin token (default: "+config.Default().DataDir+"; for a replay or the demo, a temporary one)")
	flags.StringVar(&j.flags.Listen, "listen", "", "`address` of the API (default: "+config.Default().API.Listen+")")
}

// The daemon's heap is nearly all fixed tables, so collecting often costs little. Each lane has buffers of its own.
const (
	daemonGCPercent          = 30
	daemonMemory, laneMemory = 114 << 20, 3 << 20
)

func (j *daemonJob) run(cmd *cobra.Command) error {
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	defer signal.Stop(hangUps)

	if j.frames != nil && j.flags.DataDir == "" { // a recording stays out of the real history
		dir, err := os.MkdirTemp("", "weir-"+j.kind+"-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		j.flags.DataDir = dir
	}
	d, log, err := j.open(cmd)
	if err != nil {
		return err
	}
	defer d.Close()
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(daemonGCPercent)
		debug.SetMemoryLimit(daemonMemory + laneMemory*int64(d.Lanes()))
	}
	cfg := d.Config()
	token, err := api.AdminToken(cfg.DataDir)
	if err != nil {
		return err
	}
	server, err := api.Listen(cfg.DataDir, cfg.API)
	if err != nil {
		return err
	}
	control := reloadingTLS{d, server}

	status, _ := d.Status(ctx)
	var networks any = status.Networks
	if len(status.Networks) == 0 {
		networks = "any destination"
	}
	log.Info("weir is running", "source", status.Source, "interfaces", cfg.Interfaces, "networks", networks, "api", server.URL, "data_dir", cfg.DataDir)
	if j.ready != nil {
		j.ready(ctx, d)
	}
	var parts sync.WaitGroup
	parts.Go(func() { d.Run(ctx) })
	parts.Go(func() { reloadOn(ctx, hangUps, control, log) })
	err = server.Serve(ctx, api.New(d.Store, control, token), log)
	stop()
	parts.Wait()
	return err
}

func (j *daemonJob) open(cmd *cobra.Command) (*agent.Daemon, *slog.Logger, error) {
	o := agent.Options{Level: new(slog.LevelVar), ReplayName: j.kind}
	o.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: o.Level}))
	o.Reload = func() (config.Config, error) { return config.Load(j.configPath, j.flags) }
	var err error
	if o.Config, err = o.Reload(); err != nil {
		return nil, nil, err
	}
	o.Level.Set(o.Config.LogLevel)
	if j.frames != nil {
		o.Replay = live.NewReplay(j.frames, j.pace, o.Config.Capture)
	}
	d, err := agent.New(o)
	return d, o.Log, err
}

// reloadingTLS is a daemon whose reload renews the API's certificate too.
type reloadingTLS struct {
	*agent.Daemon
	server *api.Server
}

func (r reloadingTLS) Reload(ctx context.Context) error {
	if err := r.Daemon.Reload(ctx); err != nil {
		return err
	}
	return r.server.Renew(r.Config().API)
}

func reloadOn(ctx context.Context, hangUps <-chan os.Signal, d reloadingTLS, log *slog.Logger) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangUps:
		}
		outcome := "applied"
		if err := d.Reload(ctx); err != nil {
			outcome = fmt.Sprint("refused: ", err)
			log.Error("the old config stays in force", "error", err)
		}
		if err := d.Store.Audit(ctx, "SIGHUP", "reload", "config", outcome); err != nil {
			log.Warn("the reload is not in the audit trail", "error", err)
		}
	}
}
