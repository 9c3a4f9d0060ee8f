package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestConfigCheck(t *testing.T) {
	const receiver = "receivers: {name: ops, webhook: 'https://example.com/SECRET', headers: {Authorization: SECRET}}\n"
	for _, tt := range []struct {
		text, format, want string
		valid              bool
	}{
		{receiver, "text", "receivers    ops", true},
		{"defence: {mode: automatic}", "text", "warning: a mode other than observe is set, but no enforcer", true},
		{receiver, "json", `"valid": true`, true},
		{receiver + "grups: []", "text", "weir.yaml:2: grups: unknown key: did you mean groups?", false},
		{receiver + "grups: []", "json", `"line": 2`, false},
	} {
		path := filepath.Join(t.TempDir(), "weir.yaml")
		if err := os.WriteFile(path, []byte(tt.text), 0o600); err != nil {
			t.Fatal(err)
		}
		var out strings.Builder
		cmd := newConfigCommand()
		cmd.SilenceErrors, cmd.SilenceUsage = true, true
		cmd.SetOut(&out)
		cmd.SetErr(&out)
		cmd.SetArgs([]string{"check", "--format", tt.format, path})
		err := cmd.Execute()
		got := out.String()
		if (err == nil) != tt.valid || !strings.Contains(got, tt.want) || strings.Contains(got, "SECRET") || json.Valid([]byte(got)) != (tt.format == "json") {
			t.Errorf("got %v and %s, want %s", err, got, tt.want)
		}
	}
}
