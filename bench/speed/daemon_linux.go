package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/testenv"
)

// daemon is weir or FastNetMon, watching one end of a veth pair.
type daemon struct {
	name    string
	cmd     *exec.Cmd
	dir     string
	inside  *testenv.Namespace
	metrics string // URL
	counter string // pattern
}

// script notes the time and its arguments, as both daemons' alert.
const script = "#!/bin/sh\necho \"$(date +%s%N) $*\" >>\"$(dirname \"$0\")/calls\"\ncat >/dev/null\n"

// starter starts a daemon in a folder that holds the script.
type starter func(d *daemon, networks []netip.Prefix) error

func (b *bench) startDaemon(start starter, inside *testenv.Namespace, networks []netip.Prefix) (*daemon, error) {
	dir, err := os.MkdirTemp(b.scratch, "daemon")
	if err != nil {
		return nil, err
	}
	d := &daemon{dir: dir, inside: inside}
	if err := cmp.Or(os.WriteFile(d.path("script"), []byte(script), 0o700), start(d, networks)); err != nil {
		return nil, err
	}
	d.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := d.cmd.Start(); err != nil {
		return nil, err
	}
	time.Sleep(3 * time.Second) // FastNetMon answers before it captures
	if _, err := d.counted(); err != nil {
		d.stop()
		return nil, err
	}
	return d, nil
}

func (d *daemon) path(name string) string { return filepath.Join(d.dir, name) }

func joined(networks []netip.Prefix, separator string) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(networks), "[]"), " ", separator)
}

func (b *bench) weirDaemon(d *daemon, networks []netip.Prefix) error {
	return b.weirOn(d, networks, "--interface", testenv.Link)
}

func (b *bench) weirOn(d *daemon, networks []netip.Prefix, flags ...string) error {
	d.name, d.metrics, d.counter = "weir", "http://127.0.0.1:8470/metrics", `\nweir_records_total (\S+)`
	d.cmd = d.inside.Command(b.weir, append([]string{"run", "--config", d.path("conf"), "--networks", joined(networks, ","),
		"--data-dir", d.dir, "--notify-script", d.path("script")}, flags...)...)
	return os.WriteFile(d.path("conf"), []byte("{}\n"), 0o600) // the defaults, whatever this machine's own file says
}

// fastNetMon has the shipped settings, but reports to nobody. A later line overrides an earlier one.
func fastNetMon(tracking string) starter {
	return func(d *daemon, networks []netip.Prefix) error {
		d.name, d.metrics, d.counter = "FastNetMon", "http://127.0.0.1:9209/metrics", `\n\S*total_simple_packets_processed\S* (\S+)`
		d.cmd = d.inside.Command("fastnetmon", "--configuration_file", d.path("conf"), "--log_file", d.path("log"), "--disable_pid_logic")
		conf, err := os.ReadFile("/etc/fastnetmon.conf")
		for key, value := range map[string]string{
			"disable_usage_report": "on", "interfaces": testenv.Link, "mirror_afpacket": "on", "monitor_local_ip_addresses": "off",
			"networks_list_path": d.path("networks"), "notify_script_path": d.path("script"), "enable_connection_tracking": tracking,
			"cli_stats_file_path": d.path("stats"), "cli_stats_ipv6_file_path": d.path("stats6"), "prometheus": "on",
		} {
			conf = fmt.Appendf(conf, "\n%s = %s\n", key, value)
		}
		return cmp.Or(err, os.WriteFile(d.path("conf"), conf, 0o600), os.WriteFile(d.path("networks"), []byte(joined(networks, "\n")+"\n"), 0o600))
	}
}

func (d *daemon) stop() {
	_ = d.cmd.Process.Kill() // it may have died already
	_ = d.cmd.Wait()
}

// counted returns the daemon's own count of packets.
func (d *daemon) counted() (float64, error) {
	request, err := http.NewRequest(http.MethodGet, d.metrics, nil)
	if err != nil {
		return 0, err
	}
	token, _ := os.ReadFile(d.path("admin-token")) // FastNetMon has none
	request.Header.Set("Authorization", "Bearer "+string(bytes.TrimSpace(token)))
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true, DialContext: d.inside.Dial}}
	response, err := client.Do(request)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", d.name, err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(find(d.counter, text), 64)
}

// cpu returns the time that all the daemon's threads have run.
func (d *daemon) cpu() (time.Duration, error) {
	const schedulerClock = 2 // as clock_getcpuclockid makes it
	var t unix.Timespec
	err := unix.ClockGettime(int32(^d.cmd.Process.Pid<<3|schedulerClock), &t)
	return time.Duration(t.Nano()), err
}

// peakKiB includes the rings and the program's own pages.
func (d *daemon) peakKiB() (int, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", d.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(find(`VmHWM:\s*(\d+)`, status))
}

// firstAlert returns when the script was first called, and for what. That is the zero time if it was not.
func (d *daemon) firstAlert() (at time.Time, target string) {
	calls, _ := os.ReadFile(d.path("calls")) // there is no file before the first call
	words := strings.Fields(string(calls))
	if len(words) < 3 {
		return time.Time{}, ""
	}
	if target = words[1]; net.ParseIP(target) == nil {
		target = words[2]
	}
	nanoseconds, _ := strconv.ParseInt(words[0], 10, 64)
	return time.Unix(0, nanoseconds), target
}
