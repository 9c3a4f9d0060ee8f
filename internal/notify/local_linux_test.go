package notify

import (
	"encoding/json"
	"io"
	"net"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/incident"
)

// script writes a shell script that runs in a folder of its own.
func script(t *testing.T, body string) (r Receiver, read func(string) string) {
	dir := t.TempDir()
	r = Receiver{Name: "a", Script: dir + "/on alert; x"}
	check(t, os.WriteFile(r.Script, []byte("#!/bin/sh\ncd "+dir+"\n"+body), 0o700))
	return r, func(name string) string {
		text, _ := os.ReadFile(dir + "/" + name) // it may not be there yet
		return strings.TrimSpace(string(text))
	}
}

func TestScriptGetsWordsAndJSON(t *testing.T) {
	r, read := script(t, `echo "$#" "$@" >>calls; cat >"$1"`)
	n := quick(t, new(outbox))
	run(t, n, r)
	n.Send(alert("a", 1, start, 1), alert("a", 1, end, 2))
	drained(t, n)
	check(t, n.Test(t.Context(), "a"))
	equal(t, strings.Split(read("calls"), "\n"), "2 start 10.0.0.1/32", "2 end 10.0.0.1/32", "2 test 192.0.2.1/32")
	var inc incident.Incident
	if check(t, json.Unmarshal([]byte(read("start")), &inc)); inc.ID != "i1" {
		t.Errorf("got %+v", inc)
	}
}

func TestScriptsRunSideBySide(t *testing.T) {
	r, _ := script(t, `echo >>calls; until [ $(wc -l <calls) -ge 4 ]; do sleep 0.02; done`)
	n := quick(t, new(outbox))
	run(t, n, r)
	for id := range 4 {
		n.Send(alert("a", id, start, 1))
	}
	if s := drained(t, n); s.Delivered != 4 {
		t.Errorf("%+v", s)
	}
}

func TestScriptMayIgnoreItsInputAndLeaveAChild(t *testing.T) {
	r, read := script(t, `exec 3<&0; (for i in $(seq 500); do [ -e "$0.go" ] && break; sleep 0.03; done; echo noise >&2; echo alive >child) &`)
	n := quick(t, new(outbox))
	run(t, n, r)
	a := alert("a", 1, start, 1)
	a.Incident.Rules[0].Nftables = strings.Repeat("x", 1<<20)
	n.Send(a)
	if s := drained(t, n); s.Delivered != 1 || s.Failed != 0 {
		t.Errorf("%+v", s)
	}
	check(t, os.WriteFile(r.Script+".go", nil, 0o600))
	eventually(t, "the child is done", func() bool { return read("child") == "alive" })
}

func TestFailingScriptIsTriedThrice(t *testing.T) {
	r, read := script(t, `echo $1 >>calls; echo no route >&2; exit 7`)
	n := quick(t, new(outbox))
	run(t, n, r)
	n.Send(alert("a", 1, start, 1), alert("a", 1, end, 2))
	if s := drained(t, n); s.Dropped != 2 || !strings.Contains(s.Problem, "exit status 7: no route") {
		t.Errorf("%+v", s)
	}
	equal(t, strings.Fields(read("calls")), "start", "start", "start", "end", "end", "end")
}

func TestTimeoutKillsTheScriptsGroup(t *testing.T) {
	r, read := script(t, `sleep 60 & echo $! >pid; wait`)
	n := quick(t, nil)
	n.timing.script = time.Second
	n.SetReceivers([]Receiver{r})
	if err := n.Test(t.Context(), "a"); err == nil || !strings.Contains(err.Error(), "timed out") || read("pid") == "" {
		t.Fatalf("got %v", err)
	}
	eventually(t, "the child is dead", func() bool {
		stat, err := os.ReadFile("/proc/" + read("pid") + "/stat")
		return err != nil || strings.Contains(string(stat), ") Z ")
	})
}

func TestFileFollowsRotationAndKeepsLinesWhole(t *testing.T) {
	path := t.TempDir() + "/alerts"
	n := quick(t, new(outbox))
	run(t, n, Receiver{Name: "a", File: path})
	n.Send(alert("a", 1, start, 1))
	drained(t, n)
	check(t, os.Rename(path, path+".1"))

	// A limit on file size cuts a write short, as a full disk does.
	var limit syscall.Rlimit
	check(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 100, Max: limit.Max}))
	err := Receiver{File: path}.appendLine(t.Context(), []incident.Event{alert("a", 1, end, 2).Event})
	check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
	if err == nil {
		t.Error("the short write went unnoticed")
	}

	n.Send(alert("a", 1, end, 2))
	drained(t, n)
	for name, want := range map[string]incident.Phase{path + ".1": start, path: end} {
		text, err := os.ReadFile(name)
		check(t, err)
		var m message
		if check(t, json.Unmarshal(text, &m)); m.Phase != want || m.Incident.ID != "i1" {
			t.Errorf("%s holds %s", name, text)
		}
	}
}

func TestSyslog(t *testing.T) {
	const text = `Attack started: syn-flood on 10\.0\.0\.1, .* incident=i1 .*\]`
	const remote, local = `^<28>1 2026-03-01T12:00:00\.000000Z \S+ weir \d+ start - ` + text, `^<28>\w{3} [ \d]\d [\d:]{8} weir\[\d+\]: ` + text
	for network, want := range map[string]string{"udp": remote + "$", "tcp": remote + "\n$", "unixgram": local + "$", "unix": local + "\n$"} {
		address := "127.0.0.1:0"
		if strings.HasPrefix(network, "unix") {
			address = t.TempDir() + "/log"
		}
		send := func(to net.Addr) {
			r := Receiver{Syslog: strings.TrimSuffix(network, "gram") + "://" + to.String()}
			check(t, r.writeSyslog(t.Context(), []incident.Event{alert("a", 1, start, 1).Event}))
		}
		line := make([]byte, 2048)
		if network == "udp" || network == "unixgram" {
			conn, err := net.ListenPacket(network, address)
			check(t, err)
			send(conn.LocalAddr())
			size, _, err := conn.ReadFrom(line)
			check(t, err)
			line = line[:size]
			conn.Close()
		} else {
			l, err := net.Listen(network, address)
			check(t, err)
			send(l.Addr())
			conn, err := l.Accept()
			check(t, err)
			line, err = io.ReadAll(conn)
			check(t, err)
			conn.Close()
			l.Close()
		}
		if !regexp.MustCompile(want).Match(line) {
			t.Errorf("%s: got %q", network, line)
		}
	}
}
