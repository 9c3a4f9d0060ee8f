package cli

import (
	"context"
	"encoding/json"
	"errors"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/agent/roster"
	"github.com/weir/weir/internal/api"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/store"
)

// troubledDaemon is a daemon in memory, with a full disk and a bad config.
type troubledDaemon struct{ *store.Store }

func (troubledDaemon) Status(context.Context) (roster.Status, error) {
	return roster.Status{Source: "live", PPS: 1200, Interfaces: []roster.Interface{{Name: "eth0", Up: true, Dropped: 7}}, Agents: []roster.Report{
		{Role: "monitor", Healthy: true, Running: true},
		{Role: "archivist", Running: true, Problems: []roster.Problem{{Summary: "the disk is full", Detail: "store traffic"}}},
	}}, nil
}
func (troubledDaemon) Events(context.Context) <-chan incident.Event { return nil }
func (troubledDaemon) Judged(context.Context, string)               {}
func (troubledDaemon) Reload(context.Context) error                 { return errors.New("weir.yaml:3: unknown key") }
func (troubledDaemon) Groups() []string                             { return []string{"web"} }
func (troubledDaemon) TestAlert(context.Context, string) error      { return nil }

// serveHistory serves two attacks from dir until stop is called.
func serveHistory(t *testing.T, dir string) (address string, stop func()) {
	unlock, lockErr := store.Lock(dir)
	s, openErr := store.Open(dir)
	token, tokenErr := api.AdminToken(dir)
	if err := errors.Join(lockErr, openErr, tokenErr); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(api.New(s, troubledDaemon{s}, token))
	ctx, start, target := t.Context(), time.Now().Add(-time.Hour), netip.MustParsePrefix("192.0.2.10/32")
	_, err := s.AddModel(ctx, []byte("model"), true, "from 2 verdicts")
	for _, id := range []string{"abc1", "abd2"} {
		_, recordErr := s.Record(ctx, incident.Event{Revision: 1, Incident: incident.Incident{
			ID: id, State: incident.Active, Severity: incident.Attack, Vectors: []string{"syn-flood"}, Target: target,
			Start: start, Detected: start, End: start.Add(time.Second), Counted: "packets", Packets: 1000,
		}}, false)
		err = errors.Join(err, recordErr)
	}
	err = errors.Join(err, api.WriteEndpoint(dir, api.Endpoint{URL: server.URL}), s.AppendCapture(ctx, "abc1", []byte("frames")),
		s.AddTraffic(ctx, []store.Rollup{{Time: start, Packets: 5555}, {Time: start, Target: target, Packets: 4444}}))
	err = errors.Join(err, s.SaveMeasures(ctx, []incident.Measure{{ID: "e1", Incident: "abc1", State: incident.Awaiting}}))
	if err != nil {
		t.Fatal(err)
	}
	return server.URL, func() {
		server.Close()
		s.Close()
		unlock()
	}
}

func TestClientCommands(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data ?#%")
	t.Chdir(t.TempDir())
	address, stop := serveHistory(t, dir)
	where := []string{"--data-dir", dir}
	expect := func(status int, line string, parts ...string) string {
		t.Helper()
		var stdout, stderr strings.Builder
		got := Run(append(strings.Fields(line), where...), nil, &stdout, &stderr)
		output := stdout.String() + stderr.String()
		t.Logf("weir %s\n%s", line, output)
		if got != status {
			t.Errorf("weir %s: status %d, want %d", line, got, status)
		}
		for _, part := range parts {
			if !strings.Contains(output, part) {
				t.Errorf("weir %s does not say %q", line, part)
			}
		}
		return stdout.String()
	}

	expect(0, "status", "1,200 packets/s", "7 dropped", "abd2  syn-flood on 192.0.2.10", "1 of 2 healthy", "archivist: the disk is full")
	expect(0, "incidents --since 1d --target 192.0.2.0/24 --limit 1", "abd2", "--cursor")
	expect(0, "incidents --since 5m", "No incidents")
	expect(2, "incidents --state sleeping", "the choices are")
	expect(2, "incidents --since 999999d", "how long ago")
	expect(1, "incidents ab", "several ids")
	expect(1, "incidents x", "no incident")
	expect(0, "verdict abc false-alarm --note drill", "Recorded false-alarm")
	expect(2, "verdict abc maybe", "attack and false-alarm")
	expect(0, "incidents abc", "Verdict   false-alarm")
	expect(0, "incidents abc --capture -", "frames")
	expect(0, "incidents abc --capture a.pcapng", "Saved")
	expect(1, "incidents abc --capture a.pcapng", "exists")
	expect(1, "incidents abd --capture b.pcapng", "not found")
	if saved, _ := os.ReadFile("a.pcapng"); string(saved) != "frames" {
		t.Errorf("saved %q", saved)
	}
	if _, err := os.Stat("b.pcapng"); err == nil {
		t.Error("a failed download left a file")
	}
	expect(0, "stats --by vector", "syn-flood  2", "2,000")
	expect(0, "stats --traffic", "5,555")
	expect(0, "stats --traffic --by target --since 7d", "4,444")
	expect(2, "stats --traffic --by source", "time or target")
	expect(0, "model", "from 2 verdicts")
	expect(0, "model rollback", "shipped model is active")
	expect(1, "reload", "weir.yaml:3: unknown key")
	expect(0, "alert-test ops", "Sent")
	expect(1, "token create shop --group=", "needs a host group")
	expect(1, "token create a/b", "name: ")
	t.Setenv("WEIR_TOKEN", expect(0, "token create grafana"))
	expect(0, "token list", "grafana  read-only")
	expect(0, "audit", "false-alarm: drill")
	for _, line := range []string{"status", "incidents", "incidents abc", "stats", "token list", "audit", "model", "backup saved.db"} {
		if !json.Valid([]byte(expect(0, line+" --format json"))) {
			t.Errorf("weir %s gives no JSON", line)
		}
	}
	expect(1, "backup saved.db", "exists")
	expect(1, "restore saved.db", "another weir")

	where = []string{"--url", address}
	expect(0, "incidents", "abc1")
	expect(1, "verdict abc attack", "read-only")
	where = []string{"--data-dir", dir}
	expect(0, "token revoke grafana", "Revoked")
	stop()
	expect(1, "status", "no daemon is running")
	expect(0, "restore saved.db", "weir.db.replaced-")
}

func FuzzParseMoment(f *testing.F) {
	for _, seed := range []string{"7d", "90m", "2026-05-01", "2026-05-01T12:00:00+02:00", "-1d"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if moment, err := parseMoment(text); err == nil {
			if _, err := time.Parse(time.RFC3339, moment); err != nil {
				t.Errorf("%q gives %q: %v", text, moment, err)
			}
		}
	})
}
