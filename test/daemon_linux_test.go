package test

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/testenv"
)

// daemon is weir with a data folder, and a script that notes each alert.
type daemon struct {
	t         *testing.T
	dir, data string
	inside    *testenv.Namespace // nil for this process's own, where weir only listens on loopback
	cmd       *exec.Cmd
}

func newDaemon(t *testing.T, inside *testenv.Namespace) *daemon {
	d := &daemon{t: t, dir: t.TempDir(), inside: inside}
	d.data = d.path("data")
	d.write("script", "#!/bin/sh\nprintf '%s %s %s\\n' \"$1\" \"$2\" \"$(tr -d '\\n')\" >>"+d.path("alerts")+"\n")
	d.write("weir.yaml", "logs: {auto: false}\n")
	t.Cleanup(func() {
		if d.kill(); t.Failed() {
			t.Logf("weir said:\n%s", d.read("output"))
		}
	})
	return d
}

func (d *daemon) path(name string) string { return filepath.Join(d.dir, name) }

func (d *daemon) write(name, content string) {
	// A child that is being forked holds the file open for a moment, and it could not be run then.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	check(d.t, os.WriteFile(d.path(name), []byte(content), 0o700))
}

func (d *daemon) read(name string) string {
	content, _ := os.ReadFile(d.path(name))
	return string(content)
}

func (d *daemon) command(args ...string) *exec.Cmd {
	args = append(args, "--data-dir", d.data)
	if d.inside == nil {
		return exec.Command(binary, args...)
	}
	return d.inside.Command(binary, args...)
}

// weir runs a client command.
func (d *daemon) weir(args ...string) outcome { return run(d.t, d.command(args...)) }

func (d *daemon) launch(args ...string) {
	output, err := os.OpenFile(d.path("output"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	check(d.t, err)
	defer output.Close()
	d.cmd = d.command(append(args, "--listen", "127.0.0.1:0")...)
	d.cmd.Stdout, d.cmd.Stderr = output, output
	check(d.t, d.cmd.Start())
}

func (d *daemon) launchRun(args ...string) {
	d.launch(append([]string{"run", "--config", d.path("weir.yaml"), "--notify-script", d.path("script")}, args...)...)
}

// run starts weir run, and waits until it answers.
func (d *daemon) run(args ...string) {
	d.t.Helper()
	d.launchRun(args...)
	d.waitFor("the daemon", func() bool { code, _ := d.get("/healthz", false); return code == http.StatusOK })
}

func (d *daemon) kill() {
	if d.cmd != nil && d.cmd.ProcessState == nil {
		_ = d.cmd.Process.Kill()
		_ = d.cmd.Wait()
	}
}

func (d *daemon) waitFor(what string, holds func() bool) {
	d.t.Helper()
	for deadline := time.Now().Add(80 * time.Second); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			d.t.Fatalf("gave up waiting for %s; alerts:\n%.2000s", what, d.read("alerts"))
		}
	}
}

// get returns 0 if nobody answers.
func (d *daemon) get(path string, withToken bool) (code int, body string) {
	var endpoint struct{ URL string }
	text, _ := os.ReadFile(filepath.Join(d.data, "endpoint.json"))
	if json.Unmarshal(text, &endpoint) != nil {
		return 0, ""
	}
	request, err := http.NewRequest(http.MethodGet, endpoint.URL+path, nil)
	check(d.t, err)
	if token, _ := os.ReadFile(filepath.Join(d.data, "admin-token")); withToken {
		request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	}
	transport := &http.Transport{DisableKeepAlives: true}
	if d.inside != nil {
		transport.DialContext = d.inside.Dial
	}
	response, err := (&http.Client{Transport: transport, Timeout: hangAfter}).Do(request)
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	text, err = io.ReadAll(response.Body)
	check(d.t, err)
	return response.StatusCode, string(text)
}

func fetch[T any](d *daemon, path string) T {
	d.t.Helper()
	code, body := d.get("/api/v1"+path, true)
	return decode[T](d.t, outcome{status: code - http.StatusOK, stdout: body})
}

type status struct {
	Finished           bool
	Records, Baselines int
	Networks           []string
	Agents             []struct {
		Role     string
		Healthy  bool
		Counters map[string]int
	}
}

func (d *daemon) status() status { return fetch[status](d, "/status") }

// alert is one call of the script.
type alert struct {
	phase, target string
	incident
}

func (d *daemon) alerts(phase string) (alerts []alert) {
	for line := range strings.Lines(d.read("alerts")) {
		if words := strings.SplitN(line, " ", 3); words[0] == phase && strings.HasSuffix(line, "}\n") {
			alerts = append(alerts, alert{words[0], words[1], decode[incident](d.t, outcome{stdout: words[2]})})
		}
	}
	return alerts
}

func (d *daemon) waitForAlert(phase string) alert {
	d.t.Helper()
	d.waitFor("an alert: "+phase, func() bool { return len(d.alerts(phase)) > 0 })
	return d.alerts(phase)[0]
}
