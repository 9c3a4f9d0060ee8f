package agent

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/weir/weir/internal/agent/roster"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/source/capture"
	"github.com/weir/weir/internal/source/live"
	"github.com/weir/weir/internal/source/scenario"
	"github.com/weir/weir/internal/store"
)

// rig is a daemon on a replay, with its config file.
type rig struct {
	*Daemon
	t   *testing.T
	dir string
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func generate(t *testing.T, name string, o scenario.Options) (path string, truth scenario.Truth) {
	t.Helper()
	s, err := scenario.New(name, o)
	check(t, err)
	var pcap bytes.Buffer
	truth, err = s.WritePcap(&pcap, scenario.All)
	check(t, err)
	path = filepath.Join(t.TempDir(), name+".pcap")
	check(t, os.WriteFile(path, pcap.Bytes(), 0o600))
	return path, truth
}

func open(t *testing.T, path string) *capture.Reader {
	t.Helper()
	reader, err := capture.Open([]string{path}, nil)
	check(t, err)
	t.Cleanup(func() { reader.Close() })
	return reader
}

// newRig returns a daemon that has yet to start.
func newRig(t *testing.T, frames live.Frames, yaml string) *rig {
	t.Helper()
	r := &rig{t: t, dir: t.TempDir()}
	r.write(yaml)
	o := Options{
		Reload: func() (config.Config, error) {
			return config.Load(filepath.Join(r.dir, "weir.yaml"), config.Flags{DataDir: filepath.Join(r.dir, "data")})
		},
		Replay: live.NewReplay(frames, live.Pace{}, live.DefaultConfig()), ReplayName: "replay",
		Log: slog.New(slog.NewTextHandler(t.Output(), nil)), Level: new(slog.LevelVar),
	}
	var err error
	o.Config, err = o.Reload()
	check(t, err)
	r.Daemon, err = New(o)
	check(t, err)
	t.Cleanup(r.Close)
	return r
}

func (r *rig) write(yaml string) {
	check(r.t, os.WriteFile(filepath.Join(r.dir, "weir.yaml"), []byte("# a test\n"+yaml), 0o600))
}

func (r *rig) start() *rig {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() { r.Run(ctx); close(done) }()
	r.t.Cleanup(func() { cancel(); <-done })
	return r
}

func (r *rig) waitFor(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting for %s; status: %+v", what, r.status())
		}
	}
}

func (r *rig) status() roster.Status {
	s, err := r.Status(r.t.Context())
	check(r.t, err)
	return s
}

func (r *rig) agent(role string) roster.Report {
	for _, a := range r.status().Agents {
		if a.Role == role {
			return a
		}
	}
	r.t.Fatalf("there is no %s", role)
	return roster.Report{}
}

// finish waits for the replay to end, and returns its incidents.
func (r *rig) finish() []incident.Incident {
	r.t.Helper()
	r.waitFor("the replay", func() bool { return r.status().Finished })
	incidents, _, err := r.Store.Incidents(r.t.Context(), store.Filter{}, "", 1000)
	check(r.t, err)
	return incidents
}

// watched calls before ahead of each frame.
type watched struct {
	live.Frames
	before func(capture.Frame)
}

func (g watched) NextFrame() (capture.Frame, error) {
	f, err := g.Frames.NextFrame()
	g.before(f)
	return f, err
}
