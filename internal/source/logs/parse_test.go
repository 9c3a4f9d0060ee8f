package logs

import (
	"fmt"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

const (
	combined = `192.0.2.7 - - [01/Mar/2026:13:00:00 +0100] "GET /a?b=1 HTTP/2.0" 200 612 "https://example.com/" "Mozilla/5.0 (X11)"`
	caddy    = `{"level":"info","ts":1772366400.163,"logger":"http.log.access.log0","msg":"handled request","request":{"remote_ip":"192.0.2.1",` +
		`"remote_port":"59856","proto":"HTTP/1.1","method":"GET","host":"example.com:8443","uri":"/a\"status\":1?x=1","headers":{` +
		`"User-Agent":["curl"],"client_ip":["192.0.2.66"],"status":["5"]}},"user_id":"","duration":0.00002,"size":2,"status":502,"resp_headers":{"size":["9"]}}`
)

var samples = map[string]string{
	combined:                                 `192.0.2.7 1772366400 :0 /a ?b=1 200 612 Mozilla/5.0 (X11)`,
	"\ufeff" + combined + ` "more"`:          `192.0.2.7 1772366400 :0 /a ?b=1 200 612 Mozilla/5.0 (X11)`,
	"example.com:443 " + combined:            `192.0.2.7 1772366400 :443 /a ?b=1 200 612 Mozilla/5.0 (X11)`,
	"Mar  1 12:00:00 www nginx: " + combined: `192.0.2.7 1772366400 :0 /a ?b=1 200 612 Mozilla/5.0 (X11)`,
	combined[:len(`192.0.2.7 - - [01/Mar/2026:13:00:00 +0100] "GET /a`)]:                  `192.0.2.7 1772366400 :0 /a ? 0 0 `,
	`2001:db8::1 - a [b] 1.2.3.4 [01/Mar/2026:12:00:00 +0000] "GET /\"\\ HTTP/1.0" 304 -`: `2001:db8::1 1772366400 :0 /\"\\ ? 304 0 `,
	`::ffff:192.0.2.7 - "" [01/Mar/2026:12:00:00 +0000] "-" 408 0 "-" "-"`:                `192.0.2.7 1772366400 :0  ? 408 0 -`,
	caddy: `192.0.2.1 1772366400 :0 /a\"status\":1 ?x=1 502 2 curl`,
	strings.Replace(caddy, `"proto"`, `"client_ip":"192.0.2.2","proto"`, 1):                     `192.0.2.2 1772366400 :0 /a\"status\":1 ?x=1 502 2 curl`,
	strings.Replace(caddy, "log.access", "log.error", 1):                                        `0  `,
	`host.example.com - - [01/Mar/2026:12:00:00 +0000] "GET / HTTP/1.0" 200 1`:                  `0  `,
	`192.0.2.7 - - [yesterday, at about teatime, UTC] "GET / HTTP/1.0" 200 1`:                   `0  `,
	`2026/03/01 12:00:00 [error] 7#7: *15 upstream timed out`:                                   `2 nginx upstream timed out`,
	`[Sun Mar 01 12:00:00.1 2026] [mpm_event:error] [pid 1:tid 2] AH00484: server reached`:      `2 apache AH00484: server reached`,
	`Mar 11 12:00:00 gw kernel: [ 12.5] TCP: too many orphaned sockets`:                         `3 kernel TCP: too many orphaned sockets`,
	`2026-03-01T12:00:00.123456+00:00 gw kernel: nf_conntrack: table full, dropping packet`:     `3 kernel nf_conntrack: table full, dropping packet`,
	`Mar 11 12:00:00 gw sshd[9]: Invalid user kernel: nf_conntrack: table full from 192.0.2.66`: `3  `,
}

func TestParse(t *testing.T) {
	var p parser
	for text, want := range samples {
		var l Line
		p.parse([]byte(text), &l)
		got := fmt.Sprintf("%d %s %s", l.Kind, l.Program, l.Message)
		if r := l.Request; l.Kind == Access {
			got = fmt.Sprintf("%s %d :%d %s ?%s %d %d %s", r.Client, r.Second, r.Port, r.Path, r.Query, r.Status, r.Size, r.Agent)
		}
		if got != want {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for text := range samples {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var l Line
		new(parser).parse(text, &l)
		if l.Kind == Access && (!l.Request.Client.IsValid() || l.Request.Status > 999) {
			t.Errorf("got %+v", l.Request)
		}
		if s := Printable(text); !utf8.ValidString(s) || strings.ContainsFunc(s, unicode.IsControl) {
			t.Errorf("not printable: %q", s)
		}
		// Whatever a client sends, escaped as Apache does, changes neither its address nor the status.
		sent := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(string(text))
		new(parser).parse(fmt.Appendf(nil, `2001:db8::7 - u%s [01/Mar/2026:12:00:00 +0000] "%[1]s" 503 9 "%[1]s" "%[1]s"`, sent), &l)
		if r := l.Request; l.Kind != Access || r.Client.String() != "2001:db8::7" || r.Status != 503 || string(r.Agent) != sent {
			t.Errorf("%q gives %+v", sent, r)
		}
	})
}

func BenchmarkParse(b *testing.B) {
	for name, text := range map[string][]byte{"combined": []byte(combined), "caddy": []byte(caddy)} {
		b.Run(name, func(b *testing.B) {
			var p parser
			var l Line
			for b.Loop() {
				p.parse(text, &l)
			}
		})
	}
}
