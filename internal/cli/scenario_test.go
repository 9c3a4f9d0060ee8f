package cli

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/weir/weir/internal/source/scenario"
)

func TestScenarioCommand(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, c := range []struct {
		args   string
		status int
		want   string
	}{
		{"", exitDone, "flash-crowd"},
		{"--format json", exitDone, `"name":"slow-read"`},
		{"web --duration 1s -o web.pcap", exitDone, "own networks"},
		{"syn-flood --start 0 --background 0 --packets 100 -o syn.pcap", exitDone, "50 packets from 12:00:00"},
		{"web --packets 1 -o -", exitDone, "\xd4\xc3\xb2\xa1"},
		{"overlay web.pcap syn.pcap --host 192.0.2.7 --part attack -o both.pcap", exitDone, "flood on 192.0.2.7/32"},
		{"overlay web.pcap syn.pcap -o syn.pcap", exitFailure, "is an input"},
		{"overlay web.pcap --reply-loss 2 -o x.pcap", exitUsage, "between 0 and 1"},
		{"web", exitUsage, "-o FILE"},
		{"-o x.pcap", exitUsage, "name a scenario"},
		{"smurf -o x.pcap", exitUsage, "unknown scenario"},
	} {
		var out bytes.Buffer
		status := Run(strings.Fields("scenario "+c.args), nil, &out, &out)
		if status != c.status || !strings.Contains(out.String(), c.want) {
			t.Errorf("weir scenario %s: status %d and %q, want %d and %q", c.args, status, out.String(), c.status, c.want)
		}
	}
	text, err := os.ReadFile("both.pcap.truth.json")
	if err != nil {
		t.Fatal(err)
	}
	var truth scenario.Truth
	if err := json.Unmarshal(text, &truth); err != nil || len(truth.Attacks) != 1 || truth.Packets != truth.Attacks[0].Packets {
		t.Errorf("truth of the attack's part is %s, error %v", text, err)
	}
}
