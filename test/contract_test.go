package test

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"
)

// A schema is an object of schemas, a list that holds the schema of its items, or a test of a value.
type (
	object = map[string]any
	list   = []any
)

func number(valid func(float64) bool) func(any) bool {
	return func(v any) bool { n, ok := v.(float64); return ok && valid(n) }
}

func text(valid func(string) bool) func(any) bool {
	return func(v any) bool { s, ok := v.(string); return ok && valid(s) }
}

func oneOf(words ...string) func(any) bool {
	return text(func(s string) bool { return slices.Contains(words, s) })
}

var (
	count     = number(func(n float64) bool { return n >= 0 && n == math.Trunc(n) })
	positive  = number(func(n float64) bool { return n > 0 })
	share     = number(func(n float64) bool { return n >= 0 && n <= 1 })
	words     = text(func(s string) bool { return s != "" })
	prefix    = text(func(s string) bool { p, err := netip.ParsePrefix(s); return s == "" || err == nil && p == p.Masked() })
	timestamp = text(func(s string) bool {
		_, err := time.Parse(time.RFC3339, s)
		return err == nil && strings.HasSuffix(s, "Z")
	})
)

func counts(v any) bool {
	reasons, ok := v.(object)
	for _, n := range reasons {
		ok = ok && count(n)
	}
	return ok
}

// reportSchema is what scripts may rely on. A report may have more.
var reportSchema = object{
	"records": count, "packets": count, "bytes": count, "skipped": counts, "malformed": counts,
	"networks": list{prefix}, "warnings": list{words},
	"incidents": list{object{
		"kind": oneOf("flood", "exhaustion", "scan", "worm", "anomaly"), "severity": oneOf("attack", "notice"),
		"target": prefix, "source": prefix, "vectors": list{words}, "protocol": words, "ports": list{count},
		"start": timestamp, "detected": timestamp, "end": timestamp, "peak_pps": positive, "peak_bps": positive,
		"evidence": list{object{"detector": words, "weight": number(func(float64) bool { return true }), "text": words}},
		"rules": list{object{
			"action": oneOf("drop", "rate-limit"), "tcpdump": words, "nftables": words, "flowspec": text(func(string) bool { return true }),
			"attack_share": share, "collateral": func(v any) bool { return v == nil || share(v) },
		}},
	}},
}

// conform also rejects null in place of a list, and of any other value that may not be null.
func conform(t *testing.T, path string, value, schema any) {
	t.Helper()
	var ok bool
	switch schema := schema.(type) {
	case object:
		var fields object
		fields, ok = value.(object)
		for name := range schema {
			if field, present := fields[name]; present {
				conform(t, path+"."+name, field, schema[name])
			} else {
				t.Errorf("%s.%s is missing", path, name)
			}
		}
	case list:
		var items list
		items, ok = value.(list)
		for i, item := range items {
			conform(t, fmt.Sprintf("%s[%d]", path, i), item, schema[0])
		}
	case func(any) bool:
		ok = schema(value)
	}
	if !ok {
		t.Errorf("%s may not be %#v", path, value)
	}
}

func TestJSONHasEveryField(t *testing.T) {
	for _, scenario := range []string{
		floodAfterPeace, floodAlone, peace,
		"download --duration 26s --start 20s --snap-len 96", // a notice
		"icmp-flood --ipv6 --start 0 --duration 1s",         // no ports
		"slow-headers",
	} {
		t.Run(scenario, func(t *testing.T) {
			c := generate(t, scenario)
			o := analyzeJSON(t, c.path)
			conform(t, "", decode[any](t, o), reportSchema)
			r := decode[report](t, o)
			if r.Records != c.Packets || r.Packets != c.Packets || r.Bytes != c.Bytes || len(r.attacks()) != len(c.Attacks) {
				t.Errorf("the report is %+v, the truth %+v", r, c)
			}
		})
	}
}

func TestIncidentMatchesTheTruth(t *testing.T) {
	for scenario, peacetime := range map[string]bool{floodAfterPeace: true, floodAfterPeace + " --ipv6": true, floodAlone: false} {
		t.Run(scenario, func(t *testing.T) {
			c := generate(t, scenario)
			inc := analyze(t, c.path).wantOneAttack(t, c.target())
			if inc.Kind != "flood" || inc.Protocol != "tcp" || inc.Source != "" || !slices.Equal(inc.Vectors, []string{"syn-flood"}) || len(inc.Rules) == 0 {
				t.Errorf("want a SYN flood with a rule and no one source, got %+v", inc)
			}
			truth := c.Attacks[0]
			if inc.Start.Sub(truth.Start).Abs() > time.Second/2 || inc.End.Sub(truth.End).Abs() > time.Second/2 || inc.Detected.Before(inc.Start) {
				t.Errorf("from %v to %v, detected %v; the truth is %+v", inc.Start, inc.End, inc.Detected, truth)
			}
			for _, rule := range inc.Rules {
				if known := rule.Collateral != nil; known != peacetime {
					t.Errorf("collateral known: %v; peacetime seen: %v", known, peacetime)
				}
			}
		})
	}
}

func TestExitStatusAndStreams(t *testing.T) {
	flood, quiet := generate(t, floodAlone).path, generate(t, peace).path
	for name, c := range map[string]struct {
		args []string
		want outcome // parts of the streams; an empty part means an empty stream
	}{
		"attack":                 {[]string{"analyze", flood}, outcome{0, "1 attack", ""}},
		"no attack":              {[]string{"analyze", quiet}, outcome{0, "No attacks", ""}},
		"fail on attack":         {[]string{"analyze", "--fail-on-attack", flood}, outcome{3, "1 attack", ""}},
		"fail on attack in JSON": {[]string{"analyze", flood, "--fail-on-attack", "--format=json"}, outcome{3, `"incidents"`, ""}},
		"nothing to fail on":     {[]string{"analyze", "--fail-on-attack", quiet}, outcome{0, "No attacks", ""}},
		"help":                   {[]string{"analyze", "--help"}, outcome{0, "--networks", ""}},
		"missing file":           {[]string{"analyze", flood, "absent.pcap"}, outcome{1, "", "absent.pcap"}},
		"folder":                 {[]string{"analyze", t.TempDir()}, outcome{1, "", "directory"}},
		"no file":                {[]string{"analyze"}, outcome{2, "", "--help"}},
		"unknown flag":           {[]string{"analyze", "--fast", flood}, outcome{2, "", "--fast"}},
		"unknown format":         {[]string{"analyze", "--format", "xml", flood}, outcome{2, "", "json"}},
		"unknown command":        {[]string{"analize", flood}, outcome{2, "", "analyze"}},
	} {
		t.Run(name, func(t *testing.T) {
			shows := func(stream, part string) bool { return strings.Contains(stream, part) && (part != "" || stream == "") }
			if o := weir(t, c.args...); o.status != c.want.status || !shows(o.stdout, c.want.stdout) || !shows(o.stderr, c.want.stderr) {
				t.Errorf("got %v\nwant %v", o, c.want)
			}
		})
	}
}
