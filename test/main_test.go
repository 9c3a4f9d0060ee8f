// Package test builds weir once and uses it as a person or a script would.
package test

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	_ "github.com/weir/weir/internal/cli" // so that a change to weir discards cached test results
)

// hangAfter is far beyond any honest run, even on a busy machine.
const hangAfter = time.Minute

var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "weir-test-")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "weir.exe") // Windows needs the suffix, and no other system minds
	build := exec.Command("go", "build", "-o", binary, "../cmd/weir")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		log.Panicf("build weir: %v\n%s", err, out)
	}
	if err := flag.Set("test.parallel", "5"); err != nil { // the daemon's tests mostly wait
		log.Panic(err)
	}
	m.Run()
}

// outcome is what a run of weir shows to its user.
type outcome struct {
	status         int
	stdout, stderr string
}

func (o outcome) String() string {
	return fmt.Sprintf("status %d\nstdout: %.3000s\nstderr: %.1000s", o.status, o.stdout, o.stderr)
}

func command(t *testing.T, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), hangAfter)
	t.Cleanup(cancel)
	return exec.CommandContext(ctx, binary, args...)
}

func run(t *testing.T, cmd *exec.Cmd) outcome {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil || !cmd.ProcessState.Exited() {
		t.Fatalf("weir %q hung, was killed or did not start: %v", cmd.Args[1:], err)
	}
	return outcome{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func weir(t *testing.T, args ...string) outcome {
	t.Helper()
	return run(t, command(t, args...))
}

// pipe runs weir with input on a pipe.
func pipe(t *testing.T, input []byte, args ...string) outcome {
	t.Helper()
	cmd := command(t, args...)
	cmd.Stdin = bytes.NewReader(input)
	return run(t, cmd)
}

// report is the JSON as a script reads it. It shares no type with weir, so a renamed field shows.
type report struct {
	Records, Packets, Bytes int
	Skipped, Malformed      map[string]int
	Networks, Warnings      []string
	Incidents               []incident
}

type incident struct {
	ID, State                 string
	Kind, Severity, Direction string
	Target, Source, Protocol  string
	Vectors                   []string
	Start, Detected, End      time.Time
	Packets                   int
	Logs                      []struct{ Topic string }
	Rules                     []struct {
		Nftables   string
		Collateral *float64
	}
}

// decode reads the standard output of a run that succeeded.
func decode[T any](t *testing.T, o outcome) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(o.stdout), &value); err != nil || o.status != 0 {
		t.Fatalf("want status 0 and one JSON value (error %v), got %v", err, o)
	}
	return value
}

func analyzeJSON(t *testing.T, args ...string) outcome {
	t.Helper()
	return weir(t, append([]string{"analyze", "--format", "json"}, args...)...)
}

func analyze(t *testing.T, args ...string) report {
	t.Helper()
	return decode[report](t, analyzeJSON(t, args...))
}

func (r report) attacks() (found []incident) {
	for _, inc := range r.Incidents {
		if inc.Severity == "attack" {
			found = append(found, inc)
		}
	}
	return found
}

func (r report) wantOneAttack(t *testing.T, target string) incident {
	t.Helper()
	attacks := r.attacks()
	if len(attacks) != 1 || attacks[0].Target != target {
		t.Fatalf("want one attack, on %s; got %+v", target, attacks)
	}
	return attacks[0]
}

func (r report) wantNoAttack(t *testing.T) {
	t.Helper()
	if attacks := r.attacks(); len(attacks) > 0 {
		t.Errorf("want no attack, got %+v", attacks)
	}
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}
