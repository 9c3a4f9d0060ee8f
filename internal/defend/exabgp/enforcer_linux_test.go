package exabgp

// Package bgp has the tests with ExaBGP itself, beside its routers.

import (
	"bufio"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/rule"
)

const hole = "route 198.51.100.1/32 next-hop 192.0.2.1 community [ 65535:666 65535:65281 ]"

type rig struct {
	*testing.T
	cfg Config
	dir string
}

func (r rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func newRig(t *testing.T) rig {
	t.Parallel()
	r := rig{t, DefaultConfig(), t.TempDir()}
	r.cfg.Pipe, r.cfg.Announce = r.fifo("in"), []string{"flowspec", "blackhole"}
	return r
}

func (r rig) fifo(name string) string {
	path := filepath.Join(r.dir, name)
	r.check(syscall.Mkfifo(path, 0o600))
	return path
}

func (r rig) apply(plan defend.Plan) defend.Enforcer {
	e, err := Open(r.cfg, r.dir, slog.New(slog.DiscardHandler))
	r.check(err)
	r.Cleanup(func() { e.Close() })
	r.check(e.Apply(r.Context(), plan))
	return e
}

func planOf(action rule.Action, life time.Duration) defend.Plan {
	r := rule.Rule{Action: action, Match: rule.Match{Dst: netip.MustParsePrefix("198.51.100.1/32")}}
	return defend.Plan{Orders: []defend.Order{{ID: "id", Rule: r, Expires: time.Now().Add(life)}}}
}

// listen opens a pipe as ExaBGP does.
func (r rig) listen(path string) (f *os.File, expect func(lines ...string)) {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	r.check(err)
	r.Cleanup(func() { f.Close() })
	r.check(f.SetReadDeadline(time.Now().Add(30 * time.Second)))
	scanner := bufio.NewScanner(f)
	return f, func(lines ...string) {
		r.Helper()
		for _, want := range lines {
			if !scanner.Scan() || scanner.Text() != want {
				r.Fatalf("read %q (%v), want %q", scanner.Text(), scanner.Err(), want)
			}
		}
	}
}

// await waits for a problem that has this text, or for none.
func (r rig) await(e defend.Enforcer, problem string) {
	r.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		readings, err := e.Read(r.Context())
		r.check(err)
		if got, ok := readings["id"]; ok && strings.Contains(got.Problem, problem) && (got.Problem == "") == (problem == "") {
			return
		} else if time.Now().After(deadline) {
			r.Fatalf("the readings are %v, want %q", readings, problem)
		}
	}
}

func TestReaderComesAndGoes(t *testing.T) {
	r := newRig(t)
	e := r.apply(planOf(rule.Blackhole, time.Hour))
	for range 2 {
		r.await(e, "nothing reads")
		f, expect := r.listen(r.cfg.Pipe)
		expect("announce " + hole)
		r.await(e, "")
		f.Close()
	}
}

func TestExpiredOrderIsWithdrawn(t *testing.T) {
	r := newRig(t)
	_, expect := r.listen(r.cfg.Pipe)
	r.apply(planOf(rule.Blackhole, 2*time.Second))
	expect("announce "+hole, "withdraw "+hole)
}

func TestOrphansAreWithdrawnSparingLast(t *testing.T) {
	const (
		accept = "flow route { match { destination 198.51.100.1/32; protocol =6; } then { accept; } }"
		drop   = "flow route { match { destination 198.51.100.1/32; } then { discard; } }"
	)
	r := newRig(t)
	_, expect := r.listen(r.cfg.Pipe)
	plan := planOf(rule.Drop, time.Hour)
	plan.Spared = []rule.Match{{Dst: netip.MustParsePrefix("0.0.0.0/0"), Protocols: rule.Values(6)}}
	e := r.apply(plan)
	expect("announce "+accept, "announce "+drop)
	r.check(e.Close())
	r.apply(planOf(rule.Blackhole, time.Hour))
	expect("withdraw "+drop, "withdraw "+accept, "announce "+hole)
}

func TestOnlyItsOwnAnswerCounts(t *testing.T) {
	r := newRig(t)
	r.cfg.AnswerPipe = r.fifo("out")
	_, expect := r.listen(r.cfg.Pipe)
	answers, _ := r.listen(r.cfg.AnswerPipe)
	e := r.apply(planOf(rule.Blackhole, time.Hour))
	for _, c := range [][2]string{{"done\ndone\nexabgp 4\ndone\nerror\n", "answered with an error"}, {"exabgp 4\ndone\ndone\n", ""}} {
		expect("version")
		_, err := answers.WriteString(c[0])
		r.check(err)
		expect("announce " + hole)
		r.await(e, c[1])
		r.check(e.Apply(t.Context(), planOf(rule.Blackhole, time.Hour)))
	}
}

func TestBadFiles(t *testing.T) {
	r := newRig(t)
	unwritable := r
	unwritable.dir = filepath.Join(r.dir, "missing")
	r.listen(r.cfg.Pipe)
	r.await(unwritable.apply(planOf(rule.Blackhole, time.Hour)), "before announcing")

	r.cfg.Pipe = filepath.Join(r.dir, "plain")
	r.check(os.WriteFile(r.cfg.Pipe, nil, 0o600))
	e := r.apply(planOf(rule.Blackhole, time.Hour))
	r.await(e, "not a named pipe")
	r.check(e.Close())

	for _, text := range []string{"{", `{"version":2}`, `{"version":1,"entries":{"k":"route\nshutdown"}}`} {
		r.check(os.WriteFile(filepath.Join(r.dir, "exabgp.json"), []byte(text), 0o600))
		if _, err := Open(r.cfg, r.dir, slog.Default()); err == nil || !strings.Contains(err.Error(), "exabgp.json") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
