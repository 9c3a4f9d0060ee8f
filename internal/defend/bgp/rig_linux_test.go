package bgp

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/testenv"
)

// The enforcer runs in a process of its own, so that all its goroutines are in a namespace and it can be killed.
const childVariable = "WEIR_TEST_SPEAKER"

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) == "" {
		os.Exit(m.Run())
	}
	if err := serve(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

type request struct {
	Apply bool
	Plan  defend.Plan
}

type reply struct {
	Readings map[string]defend.Reading
	Peers    []defend.Peer
}

func serve() error {
	ctx, in, out := context.Background(), gob.NewDecoder(os.Stdin), gob.NewEncoder(os.Stdout)
	var cfg Config
	if err := in.Decode(&cfg); err != nil {
		return err
	}
	e, err := Open(cfg, "", slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug})))
	for err == nil {
		var r request
		if in.Decode(&r) != nil {
			return e.Close()
		}
		if r.Apply {
			err = e.Apply(ctx, r.Plan)
		}
		readings, failure := e.Read(ctx)
		err = errors.Join(err, failure, out.Encode(reply{readings, e.(defend.Peered).Peers(ctx)}))
	}
	return err
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually waits until complaint has none.
func eventually(t *testing.T, complaint func() string) {
	t.Helper()
	for deadline := time.Now().Add(40 * time.Second); ; time.Sleep(100 * time.Millisecond) {
		if text := complaint(); text == "" {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(text)
		}
	}
}

// lab is weir's namespace, Near, and that of the routers, Far.
type lab struct {
	*testing.T
	*testenv.Pair
}

var addr, prefix = netip.MustParseAddr, netip.MustParsePrefix

func newLab(t *testing.T) lab {
	testenv.Program(t, "bird")
	t.Parallel()
	l := lab{t, testenv.Namespaces(t)}
	check(t, l.Near.IP("addr add 10.0.0.1/24 dev veth0", "addr add fd00::1/64 dev veth0 nodad"))
	check(t, l.Far.IP("addr add 10.0.0.2/24 dev veth0", "addr add 10.0.0.3/24 dev veth0", "addr add fd00::2/64 dev veth0 nodad"))
	return l
}

// start runs a command until the test ends, and returns the file of its messages.
func (l lab) start(cmd *exec.Cmd) string {
	log, err := os.Create(filepath.Join(l.TempDir(), "log"))
	check(l.T, err)
	defer log.Close()
	if cmd.Stderr = log; cmd.Stdout == nil {
		cmd.Stdout = log
	}
	check(l.T, cmd.Start())
	l.Cleanup(func() {
		kill(cmd)
		if l.Failed() {
			l.Logf("%s:\n%.3000s", cmd.Args[3], l.read(log.Name()))
		}
	})
	return log.Name()
}

func (l lab) read(path string) string {
	text, err := os.ReadFile(path)
	check(l.T, err)
	return string(text)
}

func kill(cmd *exec.Cmd) {
	_ = cmd.Process.Kill() // it may have ended
	_ = cmd.Wait()
}

type speaker struct {
	lab
	cmd   *exec.Cmd
	log   string
	stdin io.Closer
	in    *gob.Encoder
	out   *gob.Decoder
}

func config(peers ...Peer) Config {
	cfg := DefaultConfig()
	cfg.LocalAS, cfg.RouterID, cfg.Peers = 64512, addr("10.0.0.1"), peers
	cfg.Divert.NextHopIPv4, cfg.Divert.NextHopIPv6 = addr("10.9.9.9"), addr("fd09::9")
	return cfg
}

func (l lab) speaker(cfg Config) *speaker {
	cmd := l.Near.Command(os.Args[0])
	cmd.Env = append(os.Environ(), childVariable+"=1")
	stdin, err := cmd.StdinPipe()
	check(l.T, err)
	stdout, err := cmd.StdoutPipe()
	check(l.T, err)
	s := &speaker{l, cmd, l.start(cmd), stdin, gob.NewEncoder(stdin), gob.NewDecoder(stdout)}
	check(l.T, s.in.Encode(cfg))
	return s
}

func (s *speaker) ask(r request) (answer reply) {
	check(s.T, s.in.Encode(r))
	check(s.T, s.out.Decode(&answer))
	return answer
}

func (s *speaker) apply(plan defend.Plan) reply { return s.ask(request{true, plan}) }

func (s *speaker) close() {
	s.stdin.Close()
	check(s.T, s.cmd.Wait())
}

func (s *speaker) awaitInForce(plan defend.Plan) {
	s.Helper()
	eventually(s.T, func() string { return notInForce(plan, s.ask(request{}).Readings) })
}

func notInForce(plan defend.Plan, readings map[string]defend.Reading) string {
	for _, o := range plan.Orders {
		if r, ok := readings[o.ID]; !ok || r.Problem != "" {
			return fmt.Sprintf("%v is not in force: %+v", o.Rule, r)
		}
	}
	return ""
}

func planOf(rules ...rule.Rule) (plan defend.Plan) {
	for _, r := range rules {
		plan.Orders = append(plan.Orders, defend.Order{ID: r.ID(), Rule: r, Expires: time.Now().Add(time.Hour)})
	}
	return plan
}

type bird struct {
	lab
	dir string
	cmd *exec.Cmd
	log string
}

const allChannels = `ipv4 { import all; export all; next hop address 10.0.0.2; }; ipv6 { import all; export all; next hop address fd00::2; };
	flow4 { import all; export none; }; flow6 { import all; export none; };`

// bird starts a router with one session, and routes of its own that it sends.
func (l lab) bird(session string, ownRoutes ...string) *bird {
	b := &bird{lab: l, dir: l.TempDir()}
	conf := `router id 10.0.0.2; log stderr all; flow4 table flows4; flow6 table flows6; protocol device {}
		protocol static { ipv4; ` + strings.Join(ownRoutes, "\n") + ` }
		protocol bgp weir { passive; strict bind; graceful restart; error wait time 1, 1; debug { states, routes, events }; ` + session + " }\n"
	check(l.T, os.WriteFile(filepath.Join(b.dir, "conf"), []byte(conf), 0o600))
	b.start()
	return b
}

func (b *bird) start() {
	b.cmd = b.Far.Command("bird", "-f", "-c", "conf", "-s", "ctl")
	b.cmd.Dir = b.dir
	b.log = b.lab.start(b.cmd)
}

func (b *bird) ask(command string) string {
	cmd := exec.Command("birdc", "-s", "ctl", command)
	cmd.Dir = b.dir
	out, _ := cmd.CombinedOutput() // it fails until BIRD is up
	return string(out)
}

// routes returns weir's routes in order, each on a line with the attributes that matter.
func (b *bird) routes() (routes []string) {
	for line := range strings.Lines(b.ask("show route table all protocol weir all")) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		switch net, _, isRoute := strings.Cut(line, " [weir "); {
		case isRoute:
			routes = append(routes, strings.TrimSpace(strings.TrimSuffix(strings.TrimSuffix(net, "unreachable"), "unicast")))
		case name == "BGP.next_hop" || strings.HasSuffix(name, "community"):
			routes[len(routes)-1] += strings.TrimRight(value, " ")
		}
	}
	slices.Sort(routes)
	return routes
}

func (b *bird) await(want ...string) {
	b.Helper()
	want = slices.Sorted(slices.Values(want))
	eventually(b.T, func() string {
		if got := b.routes(); !slices.Equal(got, want) {
			return fmt.Sprintf("BIRD has\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
		return ""
	})
}
