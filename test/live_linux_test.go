package test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/testenv"
)

// site is a daemon at one end of a veth pair.
type site struct {
	*daemon
	pair *testenv.Pair
}

func newSite(t *testing.T) site {
	pair := testenv.Namespaces(t)
	t.Parallel()
	return site{newDaemon(t, pair.Near), pair}
}

// send sends a capture's frames from the far end, over and over. They are for no station there, so nothing answers.
func (s site) send(c capture, perSecond, seconds float64) (wait func()) {
	var frames [][]byte
	for _, f := range c.frames(s.t) {
		frames = append(frames, f.data)
	}
	sender, err := s.pair.Far.Sender(testenv.Link)
	check(s.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = sender.Send(ctx, frames, int(perSecond*seconds), perSecond) // the test sees what did not arrive
		sender.Close()
	}()
	s.t.Cleanup(func() { cancel(); <-done })
	return func() { <-done }
}

func TestAnInterfaceIsAllThatItTakes(t *testing.T) {
	s, flood := newSite(t), generate(t, "bench-syn --packets 60000")
	check(t, s.pair.Near.IP("addr add "+flood.target()+" dev "+testenv.Link))
	s.write("weir.yaml", "logs: {auto: false, files: [{path: kern.log}]}\n")
	s.write("kern.log", "")
	s.run("--interface", testenv.Link)
	if got := s.status().Networks; !slices.Equal(got, []string{flood.target()}) {
		t.Errorf("the own networks are %v", got)
	}

	sent := s.send(flood, 20_000, 3)
	start := s.waitForAlert("start")
	s.write("kern.log", "Jan  4 12:00:00 web kernel: TCP: request_sock_TCP: Possible SYN flooding on port 0.0.0.0:80. Sending cookies.\n")
	sent()
	end := s.waitForAlert("end")
	if start.target != flood.target() || start.Vectors[0] != "syn-flood" || end.ID != start.ID || len(end.Rules) == 0 || len(end.Logs) != 1 {
		t.Errorf("the script got %+v and %+v", start, end)
	}
	if records := s.status().Records; records != 60_000 || end.Packets < 54_000 || end.Packets > 66_000 {
		t.Errorf("of 60,000 packets, %d were counted, and %d as the attack's", records, end.Packets)
	}
}

func TestAVictimsAnswersToASampledFloodAreNoAttack(t *testing.T) {
	s, flood := newSite(t), generate(t, "udp-flood --fixed-tuple --start 0 --background 0 --duration 2s")
	answered := generate(t, "bench-spoofed-replies --packets 100000")
	s.run("--interface", testenv.Link)
	first, second := s.send(flood, 10_000, 4), s.send(answered, 25_000, 4)
	first()
	second()
	s.waitFor("both attacks", func() bool { return len(s.alerts("start")) >= 2 })
	s.waitFor("the packets", func() bool { return s.status().Records == 140_000 })
	if attacks := fetch[report](s.daemon, "/incidents").attacks(); len(attacks) != 2 {
		t.Errorf("got %+v", attacks)
	}
}

func TestAWholeNetworkThatStartsAtOnceIsNoAttack(t *testing.T) {
	s, crowd := newSite(t), generate(t, "bench-mixed --packets 600000 --snap-len 100")
	s.run("--replay", crowd.path)
	s.waitFor("the replay", func() bool { return s.status().Finished })
	if attacks := fetch[report](s.daemon, "/incidents?state=all").attacks(); len(attacks) > 0 {
		t.Errorf("got %+v", attacks)
	}
}

func TestNothingIsLostToKill9(t *testing.T) {
	s, calm := newSite(t), generate(t, peace)
	args := []string{"--interface", testenv.Link}
	s.run(args...)
	s.send(calm, 2000, 8)()
	s.waitFor("baselines", func() bool { return s.status().Baselines > 0 })

	// Each life sees a new flood, and ends somewhere between its start-up and just after the alert.
	random := rand.New(rand.NewPCG(1, 1))
	for seed := range 12 {
		flood := generate(t, fmt.Sprint(floodAlone, " --seed ", seed+2))
		s.kill()
		s.launchRun(args...)
		s.send(flood, 10_000, 1.2)
		time.Sleep(time.Duration(random.IntN(1200)) * time.Millisecond)
	}
	s.kill()
	s.run(args...)
	flood := generate(t, floodAlone)
	s.send(flood, 10_000, 2)
	s.waitFor("one sure alert", func() bool {
		return slices.ContainsFunc(s.alerts("start"), func(a alert) bool { return a.target == flood.target() })
	})
	s.kill()
	s.run(args...)

	s.waitFor("the baselines", func() bool { return s.status().Baselines > 0 })
	s.waitFor("every end", func() bool {
		ends := s.alerts("end")
		return !slices.ContainsFunc(s.alerts("start"), func(start alert) bool {
			return !slices.ContainsFunc(ends, func(end alert) bool { return end.ID == start.ID })
		})
	})
	for _, start := range s.alerts("start") {
		if stored := fetch[incident](s.daemon, "/incidents/"+start.ID); stored.Target != start.target || stored.State == "active" {
			t.Errorf("%s is stored as %+v", start.ID, stored)
		}
	}
	t.Logf("%d attacks were announced", len(s.alerts("start")))
}

func TestAlertsGoOnWithTheDiskFull(t *testing.T) {
	s, flood := newSite(t), generate(t, floodAlone)
	check(t, os.Mkdir(s.data, 0o700))
	check(t, unix.Mount("tmpfs", s.data, "tmpfs", 0, "size=16m"))
	t.Cleanup(func() { s.kill(); check(t, unix.Unmount(s.data, unix.MNT_DETACH)) })
	filler := filepath.Join(s.data, "filler")
	fill := func() {
		f, err := os.OpenFile(filler, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
		check(t, err)
		defer f.Close()
		for err == nil {
			_, err = f.Write(make([]byte, 4096))
		}
	}
	s.run("--interface", testenv.Link)
	check(t, s.cmd.Process.Signal(unix.SIGTERM))
	check(t, s.cmd.Wait())
	fill()
	s.run("--interface", testenv.Link)
	fill()

	s.send(flood, 10_000, 2)
	start := s.waitForAlert("start")
	s.waitFor("health to say so", func() bool {
		_, health := s.get("/healthz", false)
		return strings.Contains(health, "the disk is full")
	})
	wantText(t, s.weir("status").stdout, "the disk is full")
	s.waitForAlert("end")

	check(t, os.Remove(filler))
	s.waitFor("the incident to be stored", func() bool {
		_, body := s.get("/api/v1/incidents/"+start.ID, true)
		return strings.Contains(body, `"ended"`)
	})
	s.waitFor("the journal", func() bool { _, health := s.get("/healthz", false); return !strings.Contains(health, "journal") })
	if starts, ends := len(s.alerts("start")), len(s.alerts("end")); starts != 1 || ends != 1 {
		t.Errorf("%d starts and %d ends", starts, ends)
	}
}

func TestAccessLogsShowAFloodThatPacketsDoNot(t *testing.T) {
	s := newSite(t)
	s.write("weir.yaml", "logs: {auto: false, files: [{path: access.log, host: 192.0.2.80, port: 443}]}\n")
	s.write("access.log", "")
	s.run("--interface", testenv.Link)
	log, err := os.OpenFile(s.path("access.log"), os.O_APPEND|os.O_WRONLY, 0)
	check(t, err)
	defer log.Close()
	time.Sleep(5 * time.Second) // what a log shows at first is taken for the usual
	s.waitFor("an alert", func() bool {
		for bot := range 30 {
			fmt.Fprintf(log, "%s - - [%s] \"GET /search?q=%d HTTP/1.1\" 200 512 \"-\" \"-\"\n", net.IPv4(203, 0, 113, byte(bot)), time.Now().Format("02/Jan/2006:15:04:05 -0700"), rand.Int())
		}
		return len(s.alerts("start")) > 0
	})
	if start := s.waitForAlert("start"); start.target != "192.0.2.80/32" || start.Vectors[0] != "http-flood" {
		t.Errorf("got %+v", start)
	}
}

func TestMissingPrivilegeIsNamed(t *testing.T) {
	s := newSite(t)
	cmd := s.pair.Near.Command(testenv.Program(t, "setpriv"), "--bounding-set=-net_raw", binary, "run", "--config", s.path("weir.yaml"), "--interface", testenv.Link, "--data-dir", s.data)
	if o := run(t, cmd); o.status != 1 || !strings.Contains(o.stderr, "CAP_NET_RAW") {
		t.Errorf("got %v", o)
	}
}
