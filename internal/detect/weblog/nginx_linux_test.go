package weblog

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/source/logs"
	"github.com/weir/weir/internal/testenv"
)

const nginxConfig = `daemon off; master_process off; pid pid; error_log error.log warn;
events {}
http {
	access_log access.log;
	client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
	limit_req_zone $server_port zone=all:1m rate=20r/s;
	server { listen %s; root .; keepalive_requests 100000; limit_req zone=all; location = /page { empty_gif; } }
}`

func TestNginxUnderAFloodThroughRotation(t *testing.T) {
	program, dir := testenv.Program(t, "nginx"), t.TempDir()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	address := l.Addr().String()
	l.Close()
	check(t, os.WriteFile(dir+"/conf", fmt.Appendf(nil, nginxConfig, address), 0o600))

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	reports := make(chan Report, 100)
	go func() {
		defer close(reports)
		if err := Watch(ctx, Settings{
			Logs:  logs.Config{Files: []logs.File{{Path: dir + "/*.log", Port: 8443}}},
			Local: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")},
		}, func(r Report) { reports <- r }); err != nil {
			t.Error(err)
		}
	}()
	if r := <-reports; len(r.Problems) != 1 {
		t.Fatalf("with no log yet: %+v", r)
	}
	nginx := exec.CommandContext(t.Context(), program, "-p", dir, "-e", "error.log", "-c", "conf")
	nginx.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(t, nginx.Start())
	t.Cleanup(func() { _ = nginx.Wait() }) // the context kills it
	time.Sleep((founding + 1) * time.Second)

	var bots []net.Conn
	for i := range 12 {
		conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 66, byte(i+1))}}).Dial("tcp", address)
		check(t, err)
		defer conn.Close()
		bots = append(bots, conn)
	}
	var sent, limited, lines uint64
	var last incident.Incident
	notes := make(map[string]uint64)
	take := func(r Report) {
		lines += r.Lines
		for _, n := range r.Notes {
			notes[n.Topic] += n.Count
		}
		for _, f := range r.Findings {
			last = f.Incident
		}
	}
	for round := 0; round < 1000 && last.Severity != incident.Attack; round++ {
		for _, conn := range bots {
			fmt.Fprint(conn, "GET /page HTTP/1.1\r\nHost: x\r\n\r\n")
			response, err := http.ReadResponse(bufio.NewReader(conn), nil)
			check(t, err)
			_, err = io.Copy(io.Discard, response.Body)
			check(t, err)
			response.Body.Close()
			if sent++; response.StatusCode == http.StatusServiceUnavailable {
				limited++
			}
		}
		switch round {
		case 40:
			check(t, os.Rename(dir+"/access.log", dir+"/access.log.1"))
		case 50:
			check(t, nginx.Process.Signal(syscall.SIGUSR1))
		}
		select {
		case r := <-reports:
			take(r)
		case <-time.After(20 * time.Millisecond):
		}
	}
	for timeout := time.After(10 * time.Second); lines < sent+limited; {
		select {
		case r := <-reports:
			take(r)
		case <-timeout:
			t.Fatalf("read %d lines of %d", lines, sent+limited)
		}
	}
	cancel()
	for r := range reports {
		take(r)
	}
	if lines != sent+limited || notes["rate-limited"] != limited || notes[serverErrors] == 0 {
		t.Errorf("%d lines and the notes %v for %d requests, %d of them limited", lines, notes, sent, limited)
	}
	if last.Severity != incident.Attack || last.State != incident.Ended || last.Sources != 12 || len(last.Rules) != 1 ||
		!strings.Contains(last.Rules[0].Nftables, "8443") || !strings.Contains(fmt.Sprint(last.Evidence), `"/page"`) {
		t.Errorf("got %+v", last)
	}
	t.Log(last.Evidence)
}
