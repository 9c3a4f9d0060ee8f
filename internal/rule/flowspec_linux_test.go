package rule_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/internal/rule/ruletest"
	"github.com/weir/weir/internal/testenv"
)

func TestExaBGPAcceptsFlowSpec(t *testing.T) {
	exabgp := testenv.Program(t, "exabgp")
	isolate(t)
	validate := func(commands string) ([]byte, error) {
		// A configuration file takes the same words as the API, through the same parser.
		config := "neighbor 127.0.0.1 {\nrouter-id 127.0.0.2; local-address 127.0.0.1; local-as 64512; peer-as 64512;\nflow {\n" +
			strings.ReplaceAll(commands, "announce flow ", "") + "\n}\n}\n"
		path := filepath.Join(t.TempDir(), "exabgp.conf")
		if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
			t.Fatal(err)
		}
		cmd := exec.Command(exabgp, "--validate", path)
		cmd.Env = append(os.Environ(), "exabgp_api_cli=false")
		return cmd.CombinedOutput()
	}

	var forms []string
	for seed := range uint64(400) {
		r := ruletest.NewDice(seed, seed%2 == 0).Rule()
		r.TTL, r.Window, r.Payload, r.Except = nil, nil, nil, nil
		form, err := r.FlowSpec()
		if err != nil {
			t.Fatal(err)
		}
		forms = append(forms, form)
	}
	if out, err := validate(strings.Join(forms, "\n")); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
	if _, err := validate(strings.Replace(forms[0], "match {", "match { tcp-flags nonsense;", 1)); err == nil {
		t.Error("ExaBGP accepts a broken route too, so this test shows nothing")
	}
}
