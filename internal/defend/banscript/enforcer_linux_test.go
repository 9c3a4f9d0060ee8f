package banscript

import (
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/rule"
)

const banned, unbanned = "198.51.100.1 incoming 0 ban\n", "198.51.100.1 incoming 0 unban\n"

type rig struct {
	*testing.T
	cfg Config
	dir string
}

// newRig has a script that notes its arguments in the file calls, and then runs body.
func newRig(t *testing.T, body string) rig {
	t.Parallel()
	r := rig{t, DefaultConfig(), t.TempDir()}
	r.cfg.Path = filepath.Join(r.dir, "ban $x; it.sh")
	syscall.ForkLock.RLock() // another test's child would hold the file open, and make it too busy to run
	defer syscall.ForkLock.RUnlock()
	r.check(os.WriteFile(r.cfg.Path, fmt.Appendf(nil, "#!/bin/sh\ncd '%s'\necho \"$*\" >> calls\n%s\n", r.dir, body), 0o700))
	return r
}

func (r rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r rig) apply(orders ...defend.Order) defend.Enforcer {
	e, err := Open(r.cfg, r.dir, slog.New(slog.DiscardHandler))
	r.check(err)
	r.Cleanup(func() { e.Close() })
	r.check(e.Apply(r.Context(), defend.Plan{Orders: orders}))
	return e
}

func order(dst string) defend.Order {
	r := rule.Rule{Action: rule.Blackhole, Match: rule.Match{Dst: netip.MustParsePrefix(dst)}}
	return defend.Order{ID: dst, Rule: r, Expires: time.Now().Add(time.Hour)}
}

func (r rig) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(r.dir, name)) // it may not be there yet
	return string(text)
}

// await waits until the calls so far are these, and the readings have the text.
func (r rig) await(e defend.Enforcer, calls, text string) {
	r.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		readings, err := e.Read(r.Context())
		r.check(err)
		if r.read("calls") == calls && strings.Contains(fmt.Sprint(readings), text) {
			return
		} else if time.Now().After(deadline) {
			r.Fatalf("got %q and %v, want %q and %s", r.read("calls"), readings, calls, text)
		}
	}
}

const inForce, nothing = ":{ false 0 0}", "map[]"

func TestCallsAsFastNetMonDoes(t *testing.T) {
	r := newRig(t, "cat > $4.input; cp bans.json $4.json")
	o := order("2001:db8::1/128")
	o.Incident = &incident.Incident{Direction: incident.Outbound, Vectors: []string{"syn-flood"}, Protocol: "tcp", PeakPPS: 26000, PeakBPS: 12_480_000}
	e := r.apply(o)
	r.await(e, "2001:db8::1 outgoing 26000 ban\n", inForce)
	for _, line := range []string{
		"IP: 2001:db8::1", "Attack type: syn_flood", "Peak attack power: 26000 packets per second", "Attack direction: outgoing",
		"Total outgoing traffic: 12 mbps", "Total incoming pps: 0 packets per second", "Outgoing syn tcp pps: 26000 packets per second",
	} {
		if !strings.Contains(r.read("ban.input"), line+"\n") {
			t.Errorf("%q is not in\n%s", line, r.read("ban.input"))
		}
	}
	if !strings.Contains(r.read("ban.json"), "2001:db8::1") {
		t.Error("the ban was not noted before the call")
	}
	r.check(e.Apply(t.Context(), defend.Plan{}))
	r.check(e.Close())
	if !strings.HasSuffix(r.read("calls"), "2001:db8::1 outgoing 26000 unban\n") || r.read("unban.input") != "" || strings.Contains(r.read("bans.json"), "2001") {
		t.Errorf("after the unban: %q, %s", r.read("calls"), r.read("bans.json"))
	}
}

func TestRestartNeitherRepeatsNorForgets(t *testing.T) {
	r := newRig(t, "")
	for range 2 {
		e := r.apply(order("198.51.100.1/32"))
		r.await(e, banned, inForce)
		r.check(e.Close())
	}
	r.await(r.apply(), banned+unbanned, nothing)
}

func TestUnbanWaitsForTheBan(t *testing.T) {
	r := newRig(t, "until [ -e go ]; do sleep 0.05; done; echo end >> calls")
	e := r.apply(order("198.51.100.1/32"))
	r.await(e, banned, "has not finished")
	r.check(e.Apply(t.Context(), defend.Plan{}))
	time.Sleep(200 * time.Millisecond)
	r.check(os.WriteFile(filepath.Join(r.dir, "go"), nil, 0o600))
	r.await(e, banned+"end\n"+unbanned+"end\n", nothing)
}

func TestExpiredBanIsLiftedDespiteAFailure(t *testing.T) {
	r := newRig(t, "[ $4 = ban -o -e failed ] || { touch failed; exit 1; }")
	o := order("198.51.100.1/32")
	o.Expires = time.Now().Add(2 * time.Second)
	r.await(r.apply(o), banned+unbanned+unbanned, nothing)
}

func TestFailureBecomesFinal(t *testing.T) {
	r := newRig(t, `echo "no route" >&2; exit 3`)
	r.await(r.apply(order("198.51.100.1/32")), strings.Repeat(banned, banAttempts), `exit status 3: "no route" true`)
}

func TestTimeout(t *testing.T) {
	r := newRig(t, "sleep 60")
	r.cfg.Timeout = 500 * time.Millisecond
	r.await(r.apply(order("198.51.100.1/32")), strings.Repeat(banned, banAttempts), "took more than 500ms true")
}

func TestRefusals(t *testing.T) {
	r := newRig(t, "")
	r.await(r.apply(order("198.51.100.0/24")), "", "one host")
	r.dir = filepath.Join(r.dir, "missing")
	r.await(r.apply(order("198.51.100.1/32")), "", "before making it")
	r.cfg.Path += " --flag"
	if err := r.cfg.Validate(); err == nil || !strings.HasPrefix(err.Error(), "path: ") {
		t.Errorf("got %v", err)
	}
}
