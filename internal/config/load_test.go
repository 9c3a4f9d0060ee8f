package config

import (
	"bytes"
	"crypto/x509"
	"encoding/gob"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const example = "../../deploy/weir.example.yaml"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// load writes weir.yaml and further names and contents to a new working folder.
func load(t *testing.T, flags Flags, text string, more ...string) (Config, error) {
	t.Chdir(t.TempDir())
	for files := append([]string{"weir.yaml", text}, more...); len(files) > 0; files = files[2:] {
		if err := os.WriteFile(files[0], []byte(files[1]), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	return Load("weir.yaml", flags)
}

func expect(t *testing.T, got any, want string) {
	t.Helper()
	if text := fmt.Sprint(got); text != want {
		t.Errorf("got  %s\nwant %s", text, want)
	}
}

func TestTheExampleLoadsAndSurvivesGob(t *testing.T) {
	c := must(Load(example, Flags{}))
	expect(t, c.ThresholdSets(), "[{ [] [{bandwidth   0 2e+09 0  5s} {outbound-syn outbound syn 20000 0 0  0s}]} "+
		"{web [192.0.2.0/26 2001:db8:0:1::/64] [{bandwidth   0 8e+09 0  5s}]}]")
	expect(t, []any{c.Interfaces, c.Networks, c.Groups[0].Sensitivity, c.Groups[0].Prior}, "[[eth0] [192.0.2.0/24 2001:db8::/48] high 0.1]")
	var wire bytes.Buffer
	var back Config
	if err := errors.Join(gob.NewEncoder(&wire).Encode(c), gob.NewDecoder(&wire).Decode(&back)); err != nil || !reflect.DeepEqual(c, back) {
		t.Errorf("%v: sent %+v, got %+v", err, c, back)
	}
}

func TestWaysOfSavingAFile(t *testing.T) {
	text, want := string(must(os.ReadFile(example))), must(Load(example, Flags{}))
	for name, saved := range map[string]string{
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"UTF-16":       must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)),
		"markers":      "%YAML 1.2\n---\n" + text + "...\n",
		"last marker":  "---\n" + text + "---\n# nothing\n",
		"Latin-1 note": "# caf\xe9\n" + text,
	} {
		if got, err := load(t, Flags{}, saved); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %v, %+v", name, err, got)
		}
	}
	for _, nothing := range []string{"{}", "# all defaults\n", "---\n", "api:\n  # listen: x\nnetworks:\n"} {
		if got, err := load(t, Flags{}, nothing); err != nil || !reflect.DeepEqual(got, Default()) {
			t.Errorf("%q: %v, %+v", nothing, err, got)
		}
	}
}

func TestAllMistakesAreReportedAtOnce(t *testing.T) {
	_, err := load(t, Flags{Listen: "8470"}, strings.ReplaceAll(`# a comment
netwroks: 10.0.0.0/8
detection: {sensitivity: max, prior: 1, unit_size: 4}
api:
  tls_key: key.pem
receivers:
  - {name: ops, syslog: local}
  - {name: ops, webhook: "ftp://SECRET"}
  - https://example.com/SECRET
groups:
  - name: a
    networks: 10.0.0.0/24
    name: b
  - networks:
      - 10.0.0.300/24
      - 10.0.0.9/24
    alerts: [opps]
    thresholds:
      - {name: x, pps: 20kpps, direction: up}
      - {name: x, for: 1500ms}
  - name: empty
maintenance:
  - name: w
    from: 2027-01-01 10:00
    until: 01/02/2027 10:00 UTC
retention:
  days: 0
data_dir:
`, "\n", "\r\n"))
	expect(t, err, `--listen: "8470" is not an address and port, such as 127.0.0.1:8470 or "[::1]:8470"
weir.yaml:2: netwroks: unknown key: did you mean networks?
weir.yaml:3: detection.sensitivity: "max" is not low, normal or high
weir.yaml:3: detection.prior: 1 is not above 0 and below 1
weir.yaml:3: detection.unit_size: 4 is not from 5 to 50
weir.yaml:5: api.tls_key: needs tls_cert as well
weir.yaml:8: receivers[1].webhook: is not an http:// or https:// URL
weir.yaml:8: receivers[1].name: "ops" is already used on line 7
weir.yaml:9: receivers[2]: needs lines of the form key: value, with a space after the colon
weir.yaml:9: receivers[2].name: is missing
weir.yaml:13: groups[0].name: the key is already on line 11
weir.yaml:14: groups[1].name: is missing
weir.yaml:15: groups[1].networks[0]: "10.0.0.300/24" is not a prefix such as 192.0.2.0/24 or 2001:db8::/48, nor an address
weir.yaml:16: groups[1].networks[1]: 10.0.0.0/24 is already in group "a"
weir.yaml:17: groups[1].alerts[0]: no receiver has this name: did you mean ops?
weir.yaml:19: groups[1].thresholds[0].pps: "20kpps" is not a rate of 1 or more, such as 20000, 20k, 1.5M or 1G
weir.yaml:19: groups[1].thresholds[0].direction: "up" is neither inbound nor outbound
weir.yaml:20: groups[1].thresholds[1].for: 1.5s is not whole seconds from 1s to 1h
weir.yaml:20: groups[1].thresholds[1]: the rule needs pps, bps or flows
weir.yaml:20: groups[1].thresholds[1].name: "x" is already used on line 19
weir.yaml:21: groups[2]: a group needs networks or a networks_file
weir.yaml:24: maintenance[0].from: "2027-01-01 10:00" has no zone: add UTC, +01:00 or a name such as Europe/Berlin, or set timezone
weir.yaml:25: maintenance[0].until: "01/02/2027 10:00 UTC" is not a date and time such as 2027-03-01 22:00 +01:00
weir.yaml:27: retention.days: is 0, and must be from 1 to 36500
weir.yaml:28: data_dir: has no value`)
}

func TestBadFiles(t *testing.T) {
	many := func(text string) string { return "[" + strings.Repeat(text+",", 2000) + "]" }
	for _, tt := range [][2]string{
		{" \n", "weir.yaml: the file is empty"},
		{"api:\n\tlisten: x", "weir.yaml:2: the line is indented with a tab"},
		{"log_level: info\n---\nlog_level: warn", "weir.yaml:3: a second YAML document"},
		{"log_level: info\nreceivers: [{url: 'SECRET}]", "weir.yaml:2: this is not YAML"},
		{"api:\n  listen: [::1]:80", "weir.yaml:2: "},
		{"receivers: {name: a, webhook: 'http://h', headers: {Bearer SECRET}}", "receivers[0].headers: has no value"},
		{"api: {tls_cert: a, tls_key: -----BEGIN SECRET}", "not their contents"},
		{"api: {tls_cert: weir.yaml, tls_key: weir.yaml}", "weir.yaml:1: api.tls_cert: cannot be loaded"},
		{"log_level:\u00a0info", "weir.yaml:1: the line has a no-break space"},
		{"- eth0", "weir.yaml:1: needs lines of the form"},
		{"networks: *a", "no anchor"},
		{"groups: &a [*a]", "groups[0]: needs lines"},
		{"api: {<<: {listen: x}}", "merge keys"},
		{"networks_file: missing", "weir.yaml:1: networks_file: "},
		{"interfaces: eth0, eth0", `interfaces[1]: "eth0" is listed twice`},
		{"logs: {files: {path: x, port: 70000}}", "logs.files[0].port: \"70000\" is not a whole number from 0 to 65535"},
		{"groups: [&g {maintenance: [&w {days: " + many("mon") + "}" + strings.Repeat(",*w", 2000) + "]}" + strings.Repeat(",*g", 2000) + "]", "aliases make the file too large"},
		{"a: " + strings.Repeat("[", 50_000), "nested too deeply"},
		{strings.Repeat("- ", 50_000), "nested too deeply"},
		{"networks: " + many("x"), "and 1900 more"},
		{strings.Repeat("#", maxFileSize+1), "larger than 1.0 MiB"},
	} {
		_, err := load(t, Flags{}, tt[0])
		if text := fmt.Sprint(err); !strings.Contains(text, tt[1]) || strings.Contains(text, "SECRET") {
			t.Errorf("%.60q: got %.300s, want %s", tt[0], text, tt[1])
		}
	}
}

func TestNetworks(t *testing.T) {
	const groups = "groups: {name: g, networks: [10.0.0.0/24, 10.9.0.0/16]}\n"
	c := must(load(t, Flags{}, groups+"networks_file: n", "n", "\ufeff# ours\r\n10.0.0.7/16, \"2001:DB8::1\" # two\r\n\r\n\t10.0.0.0/16;192.0.2.1\u200b"))
	expect(t, c.Networks, "[10.0.0.0/16 2001:db8::1/128 192.0.2.1/32 10.9.0.0/16]")
	expect(t, must(load(t, Flags{}, groups)).Networks, "[]")

	_, err := load(t, Flags{}, groups+"networks_file: n", "n", "# ours\n10.0.0.0 255.255.255.0\n")
	expect(t, err, must(filepath.Abs("n"))+`:2: networks_file: "255.255.255.0" looks like a netmask: write the network as a prefix, such as 192.0.2.0/24`)

	var full strings.Builder
	for i := range maxNetworks {
		fmt.Fprintf(&full, "10.%d.%d.%d\n", i>>16, i>>8&255, i&255)
	}
	expect(t, len(must(load(t, Flags{}, "networks_file: n", "n", full.String())).Networks), "100000")
	for text, want := range map[string]string{full.String() + "::1": "n:100001: networks_file: the networks files may hold 100,000", "# none": "lists no network"} {
		if _, err := load(t, Flags{}, "networks_file: n", "n", text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestFlagsWin(t *testing.T) {
	flags := Flags{
		Interfaces: []string{"lo"}, Networks: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")},
		DataDir: "here", Listen: "[::1]:0", NotifyScript: must(os.Executable()),
	}
	c := must(load(t, flags, "interfaces: eth0\nnetworks_file: missing\ndata_dir: there\napi: {listen: ':1'}\ngroups: {name: g, networks: 10.0.0.1}"))
	expect(t, c.Summary(), "{[lo] [192.0.2.0/24 10.0.0.1/32] [g] [notify-script] [] [] normal http://[::1]:0 here observe [] [] []}")
	expect(t, must(Load("", flags)).Networks, "[192.0.2.0/24]")
}

func TestPathsAreRelativeToTheFile(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	pair := server.TLS.Certificates[0]
	must(load(t, Flags{}, "data_dir: d\napi: {tls_cert: c, tls_key: k}\nreceivers: {name: r, file: f}\nlogs: {files: {path: l}}",
		"c", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})),
		"k", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(pair.PrivateKey))}))))
	folder := must(os.Getwd())
	t.Chdir(t.TempDir())
	c := must(Load(filepath.Join(folder, "weir.yaml"), Flags{}))
	for name, got := range map[string]string{"d": c.DataDir, "k": c.API.TLSKey, "f": c.Receivers[0].File, "l": c.Logs.Files[0].Path} {
		expect(t, got, filepath.Join(folder, name))
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(string(must(os.ReadFile(example))))
	f.Add(defended)
	f.Add("groups: [&a {name: !!str a, networks: &b [::1, 10.0.0.0/8]}, *a]\n? x\n: |\n  y\nalerts: >\n  a\n<<: *b\n---\n")
	path := filepath.Join(f.TempDir(), "weir.yaml")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "/dev") || strings.Contains(text, "/proc") || os.WriteFile(path, []byte(text), 0o600) != nil {
			t.Skip()
		}
		c, err := Load(path, Flags{})
		if problems, _ := errors.AsType[Problems](err); err != nil && len(problems) == 0 {
			t.Fatalf("an error with no problem: %v", err)
		}
		if err := gob.NewEncoder(new(bytes.Buffer)).Encode(c); err != nil {
			t.Fatal(err)
		}
	})
}
