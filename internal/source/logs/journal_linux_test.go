package logs

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/testenv"
)

// The test runs itself again in namespaces of its own, where a real journald has /run to itself.
func TestJournalSurvivesItsChild(t *testing.T) {
	testenv.Root(t)
	testenv.Program(t, journalctl)
	journald := testenv.Program(t, "/lib/systemd/systemd-journald")
	if os.Getenv("WEIR_TEST_JOURNAL") == "" {
		cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), "WEIR_TEST_JOURNAL=1")
		cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWNET}
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return
	}
	for _, dir := range []string{"/run", "/var/log", "/etc"} {
		check(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, ""))
	}
	check(t, os.MkdirAll("/run/systemd/journald.conf.d", 0o755))
	check(t, os.WriteFile("/run/systemd/journald.conf.d/test.conf", []byte("[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=no\n"), 0o644))
	check(t, os.WriteFile("/etc/machine-id", []byte(strings.Repeat("a1", 16)+"\n"), 0o644))
	daemon := exec.Command(journald)
	dieWithParent(daemon)
	check(t, daemon.Start())

	until := func(what string, holds func() bool) {
		for deadline := time.Now().Add(15 * time.Second); !holds(); time.Sleep(20 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("gave up waiting until %s", what)
			}
		}
	}
	var conn net.Conn
	until("journald listens", func() bool { conn, _ = net.Dial("unixgram", "/run/systemd/journal/dev-log"); return conn != nil })
	say := func(text string) { fmt.Fprintf(conn, "<14>nginx: 2026/03/01 12:00:00 [error] 7#7: %s", text) }
	say("before")
	until("that is stored", func() bool {
		output, _ := exec.Command(journalctl).Output()
		return strings.Contains(string(output), "before")
	})

	f := Follow(Config{Journal: true})
	defer f.Close()
	var got, want, problems []string
	for round := range 3 {
		for i := range 300 {
			want = append(want, fmt.Sprint(round, " ", i))
			say(want[len(want)-1])
		}
		until("the lines are read", func() bool {
			problems = append(problems, f.Poll(func(_ *Source, l *Line) {
				if l.Program == Nginx {
					got = append(got, string(l.Message))
				}
			})...)
			return len(got) >= len(want)
		})
		check(t, f.journal.cmd.Process.Kill())
	}
	if !slices.Equal(got, want) || !slices.Contains(problems, "journalctl stopped") {
		t.Errorf("got %d lines from %q for %d, and problems %q", len(got), got[0], len(want), slices.Compact(problems))
	}
}

func TestJournalBelievesOnlyTheSystem(t *testing.T) {
	for fields, want := range map[string]Kind{
		`"_TRANSPORT":"kernel"`:                                            Syslog,
		`"_TRANSPORT":"syslog","_UID":"33"`:                                Access,
		`"_TRANSPORT":"stdout","_UID":"33"`:                                Other,
		`"_TRANSPORT":"syslog","_UID":"1000","SYSLOG_IDENTIFIER":"kernel"`: Other,
	} {
		var l Line
		if new(journal).parse(fmt.Appendf(nil, `{%s,"MESSAGE":%q}`, fields, combined), new(parser), &l); l.Kind != want {
			t.Errorf("%s: got %v, want %v", fields, l.Kind, want)
		}
	}
}
