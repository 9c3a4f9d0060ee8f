package cli

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/incident"
)

// Defend keeps its measures in the store, and settles a pending one when it is next looked at.
func (d troubledDaemon) Defend(ctx context.Context, r defend.Request) (a defend.Answer, err error) {
	open, err := d.OpenMeasures(ctx)
	if err != nil {
		return a, err
	}
	if r.Command == defend.Block {
		a.Measures = []incident.Measure{{
			ID: "f" + r.Rule.ID(), State: incident.Pending, Enforcer: r.Enforcer, Rule: *r.Rule,
			Description: r.Rule.String() + " for " + r.For.String(),
		}}
	}
	for _, m := range open {
		switch {
		case r.Command == defend.Show && m.State == incident.Pending && m.Enforcer == "xdp":
			m.State, m.Reason = incident.Refused, "the map is full"
		case r.Command == defend.Show && m.State == incident.Pending, r.Command == defend.Grant && r.ID == m.ID:
			m.State = incident.InForce
		case r.Command == defend.Halt, r.Command == defend.Unblock && r.ID == m.ID:
			m.State = incident.Lifted
		case r.Command != defend.Show:
			continue
		}
		a.Measures = append(a.Measures, m)
	}
	err = d.SaveMeasures(ctx, a.Measures)
	if r.Command == defend.Show {
		a.Measures = slices.DeleteFunc(a.Measures, func(m incident.Measure) bool { return m.State.Over() })
	} else if r.ID != "" && len(a.Measures) == 0 {
		a.Refusal, a.Unknown = "no such rule", true
	}
	a.Status = defend.Status{Mode: defend.Approve, Halted: true, Enforcers: []defend.EnforcerStatus{{Name: "bgp", Problem: "no peer is up", Peers: []defend.Peer{{State: "idle"}}}}}
	return a, err
}

func TestRuleCommands(t *testing.T) {
	dir := t.TempDir()
	_, stop := serveHistory(t, dir)
	defer stop()
	for _, step := range []struct {
		status     int
		line, want string
	}{
		{0, "status", "HALTED"},
		{0, "rules", "bgp has a PROBLEM: no peer is up"},
		{0, "rules --incident abc", "e1  awaiting"},
		{0, "rules --incident abd", "No rules."},
		{0, "rules approve e", "e1  active"},
		{0, "block 192.0.2.10 --protocol UDP --src-port 53,100-200 --src-port 7 --except 198.51.100.53 --ttl 1-9 --for 2d",
			"drop UDP from port 7 or 53 or 100-200 to 192.0.2.10, TTL 1-9, except from 198.51.100.53 for 48h"},
		{0, "block 2001:db8::1 --protocol icmp --icmp-type 128 --limit-pps 5k", "limit to 5000 packets/s: ICMPv6 type 128 to 2001:db8::1 for 1h"},
		{0, "block 192.0.2.10 --syn-proxy --dst-port 443", "active"},
		{0, "block 192.0.2.10 --protocol tcp --tcp-flags syn,!ack --format json", `"mask": 18`},
		{1, "block 192.0.2.10 --fragments any --enforcer xdp", "was refused: the map is full"},
		{2, "block 192.0.2.10 --dst-port 80", "ports need the protocol"},
		{2, "block 192.0.2.10 --blackhole --divert", "none of the others"},
		{2, "block 192.0.2.10 --from=", "empty"},
		{2, "block 192.0.2.10 --protocol=", "is not tcp"},
		{2, "block 192.0.2.10 --ingress=", "empty"},
		{2, "block 192.0.2.10 --length 9-1", "nor a range"},
		{2, "block 192.0.2.10 --for 31d", "1s to 30d"},
		{2, "unblock", "either"},
		{2, "unblock e --all", "either"},
		{1, "unblock f", "several ids"},
		{1, "unblock x", "no such rule"},
		{0, "unblock e", "e1  lifted"},
		{0, "unblock --all", "Lifted 4 rules"},
		{0, "rules --all", "the map is full"},
		{0, "rules resume", "resumed"},
	} {
		var stdout, stderr strings.Builder
		status := Run(append(strings.Fields(step.line), "--data-dir", dir), nil, &stdout, &stderr)
		output := stdout.String() + stderr.String()
		t.Logf("weir %s\n%s", step.line, output)
		if status != step.status || !strings.Contains(output, step.want) || strings.HasSuffix(step.line, "json") && !json.Valid([]byte(stdout.String())) {
			t.Errorf("weir %s: status %d, want %d and %q", step.line, status, step.status, step.want)
		}
	}
}

func FuzzParseTerms(f *testing.F) {
	for _, seed := range []string{"53, 1024-2048", "syn,!ack", "", "9-1", "65536"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if set, err := parseSet(text); err == nil {
			if again, err := parseSet(strings.ReplaceAll(set.String(), " or ", ",")); err != nil || again.String() != set.String() {
				t.Errorf("%q gives %v, and that %v: %v", text, set, again, err)
			}
		}
		if flags, err := parseTCPFlags(text); err == nil && (flags[0].Mask == 0 || flags[0].Value&^flags[0].Mask != 0) {
			t.Errorf("%q gives %+v", text, flags)
		}
	})
}
