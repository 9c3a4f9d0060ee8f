package weblog

import (
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/source/logs"
)

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func TestTopics(t *testing.T) {
	const kernel, nginx = "Mar  1 12:00:00 gw kernel: ", "2026/03/01 12:00:00 "
	const apache = "[Sun Mar 01 12:00:00.123456 2026] [core:error] [pid 1:tid 2] "
	s := Settings{Logs: logs.Config{Files: []logs.File{{Path: t.TempDir() + "/log", Host: netip.MustParseAddr("192.0.2.9")}}}}
	file, err := os.Create(s.Logs.Files[0].Path)
	check(t, err)
	defer file.Close()
	f, w := logs.Follow(s.Logs), newWatcher(s, epoch)
	defer f.Close()
	for i, c := range [][2]string{
		{"syn-cookies [192.0.2.9/32]", kernel + "TCP: request_sock_TCP: Possible SYN flooding on port 0.0.0.0:443. Sending cookies."},
		{"syn-dropped", kernel + "TCP: request_sock_TCPv6: Possible SYN flooding on port 80. Dropping request.  Check SNMP counters."},
		{"conntrack-full []", kernel + "nf_conntrack: nf_conntrack: table full in netns 4026532315, dropping packet"},
		{"neighbour-overflow []", kernel + "[22181.923055] neighbour: arp_cache: neighbor table overflow!"},
		{"tcp-memory", kernel + "TCP: out of memory -- consider tuning tcp_mem"},
		{"tcp-orphans", kernel + "TCP: too many orphaned sockets"},
		{"worker-connections", nginx + "[warn] 7#7: 768 worker_connections are not enough, reusing connections"},
		{"open-files", nginx + "[crit] 7#7: accept4() failed (24: Too many open files)"},
		{"open-files", nginx + `[crit] 7#7: *1 open() "/srv/a" failed (24: Too many open files), client: 192.0.2.1`},
		{"upstream-timeout", nginx + "[error] 7#7: *1 upstream timed out (110: Connection timed out) while reading response header from upstream"},
		{"max-request-workers", apache + "AH00484: server reached MaxRequestWorkers setting, consider raising the MaxRequestWorkers setting"},
		{"open-files", apache + "(24)Too many open files: AH02179: apr_socket_accept: (client socket)"},
		{"upstream-timeout", apache + "(70007)The timeout specified has expired: [client 192.0.2.1:5] AH01102: error reading status line"},
		{"", apache + "(70007)The timeout specified has expired: [client 192.0.2.1:5] AH01095: prefetch request body failed"},
		{"", apache + "[client 192.0.2.1:5] AH00128: File does not exist: /srv/server reached MaxRequestWorkers"},
		{"", nginx + `[error] 7#7: *1 open() "/srv/upstream timed out" failed (2: No such file or directory), client: 192.0.2.1`},
		{"", "Mar  1 12:00:00 gw sshd[9]: Invalid user TCP: out of memory"},
	} {
		fmt.Fprintf(file, "%s\x1b\xff\n%[1]s\n", c[1])
		f.Poll(w.line)
		notes := w.tick(epoch.Add(time.Duration(i+1) * time.Second)).Notes
		if c[0] == "" && len(notes) == 0 {
			continue
		}
		if c[0] == "" || len(notes) != 1 || notes[0].Count != 2 || notes[0].Line != c[1]+" ?" ||
			!strings.HasPrefix(fmt.Sprint(notes[0].Topic, " ", notes[0].Hosts), c[0]) {
			t.Errorf("%s\ngot %+v, want %q", c[1], notes, c[0])
		}
	}
}

// BenchmarkLine takes lines from a file to the judge, with 5,000 bots that bust caches.
func BenchmarkLine(b *testing.B) {
	const lines = 100_000
	s := Settings{Logs: logs.Config{Files: []logs.File{{Path: b.TempDir() + "/log"}}}}
	var text []byte
	random := newWorld()
	for i := range lines {
		text = fmt.Appendf(text, "%s - - [01/Mar/2026:12:00:00 +0000] \"GET /search?q=%s HTTP/2.0\" 200 612 \"-\" \"Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0\"\n",
			member(66, i%5000), random.token(base62))
	}
	check(b, os.WriteFile(s.Logs.Files[0].Path, nil, 0o600))
	w, now := newWatcher(s, epoch), epoch
	for b.Loop() {
		check(b, os.Truncate(s.Logs.Files[0].Path, 0))
		f := logs.Follow(s.Logs)
		check(b, os.WriteFile(s.Logs.Files[0].Path, text, 0o600))
		f.Poll(w.line)
		now = now.Add(time.Second)
		w.tick(now)
		f.Close()
	}
	b.ReportMetric(float64(b.N*lines)/b.Elapsed().Seconds(), "lines/s")
}
