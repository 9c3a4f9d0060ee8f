package test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestReplayThroughTheDaemon(t *testing.T) {
	t.Parallel()
	c, d := generate(t, floodAfterPeace), newDaemon(t, nil)
	d.run("--replay", c.path)
	d.waitFor("the replay", func() bool { return d.status().Finished })
	start, end := d.waitForAlert("start"), d.waitForAlert("end")
	if start.target != c.target() || end.target != c.target() || end.ID != start.ID || len(start.Rules) == 0 {
		t.Errorf("the script got %+v and %+v", start, end)
	}
	conform(t, "", fetch[any](d, "/incidents"), object{"incidents": reportSchema["incidents"]})
	if agents := fetch[status](d, "/agents").Agents; len(agents) != 11 || strings.Contains(fmt.Sprint(agents), "false") {
		t.Errorf("agents: %+v", agents)
	}
	_, metrics := d.get("/metrics", true)
	wantText(t, metrics, fmt.Sprintf("\nweir_records_total %d\n", c.Packets))
	for _, path := range []string{"/api/v1/incidents", "/api/v1/agents", "/metrics", "/"} {
		if code, _ := d.get(path, false); code != http.StatusUnauthorized {
			t.Errorf("%s without a token gives %d", path, code)
		}
	}

	wantText(t, d.weir("status").stdout, "11 of 11 healthy")
	wantText(t, d.weir("incidents").stdout, start.ID, "syn-flood on "+c.victim())
	d.weir("incidents", start.ID[:6], "--capture", d.path("evidence.pcapng"))
	analyze(t, d.path("evidence.pcapng")).wantOneAttack(t, c.target())
	d.weir("verdict", start.ID, "attack")
	d.waitFor("a new model", func() bool { return fetch[struct{ Active int }](d, "/models").Active == 1 })

	if second := d.weir("run", "--replay", c.path, "--listen", "127.0.0.1:0"); second.status != 1 || !strings.Contains(second.stderr, "another weir") {
		t.Errorf("a second daemon: %v", second)
	}
	d.write("weir.yaml", "logs: {auto: false}\nnetworks: [10.0.0.300/8]\n")
	wantText(t, d.weir("reload").stderr, "weir.yaml:2: networks[0]")
	d.write("weir.yaml", "networks: [10.0.0.0/8]\n")
	check(t, d.cmd.Process.Signal(syscall.SIGHUP))
	d.waitFor("the reload", func() bool { return fmt.Sprint(d.status().Networks) == "[10.0.0.0/8]" })

	d.weir("backup", d.path("backup"))
	check(t, d.cmd.Process.Signal(syscall.SIGTERM))
	check(t, d.cmd.Wait())
	d.data = d.path("elsewhere")
	d.weir("restore", d.path("backup"))
	d.run("--replay", generate(t, peace).path)
	wantText(t, d.weir("incidents", start.ID).stdout, "ended", "attack")
	wantText(t, d.weir("audit").stdout, "verdict", "SIGHUP")
}

func TestDemoNeedsNoFileAndLeavesNone(t *testing.T) {
	t.Parallel()
	d, temporary := newDaemon(t, nil), t.TempDir()
	output, err := os.Create(d.path("output"))
	check(t, err)
	defer output.Close()
	d.cmd = command(t, "demo", "--listen", "127.0.0.1:0")
	d.cmd.Env, d.cmd.Stdout, d.cmd.Stderr = append(os.Environ(), "TMPDIR="+temporary), output, output
	check(t, d.cmd.Start())
	d.waitFor("an attack", func() bool { return strings.Contains(d.read("output"), "nftables") })
	wantText(t, d.read("output"), "No packet is sent", "ATTACK", "--data-dir "+temporary)
	check(t, d.cmd.Process.Signal(os.Interrupt))
	check(t, d.cmd.Wait())
	if left, _ := filepath.Glob(temporary + "/*"); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}

func TestRunSaysWhatIsMissing(t *testing.T) {
	d := newDaemon(t, nil)
	if o := d.weir("run", "--config", d.path("weir.yaml")); o.status != 2 || !strings.Contains(o.stderr, "--interface") {
		t.Errorf("with no interface: %v", o)
	}
	wantText(t, d.weir("run", "--config", d.path("weir.yaml"), "--interface", "nosuch0").stderr, `no interface "nosuch0"`)
	wantText(t, d.weir("run", "--replay", d.path("script")).stderr, "seems to be text")
}
