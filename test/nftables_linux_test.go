package test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/weir/weir/internal/testenv"
)

// nftChecker returns a function that has the kernel check statements, in an empty network namespace.
func nftChecker(t *testing.T) func(statements []string) {
	testenv.Root(t)
	nft := testenv.Program(t, "nft")
	try := func(statements []string) ([]byte, error) {
		cmd := exec.CommandContext(t.Context(), nft, "-c", "-f", "-")
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
		cmd.Stdin = strings.NewReader("table inet weir {\nchain early {\ntype filter hook prerouting priority -450;\n" + strings.Join(statements, "\n") + "\n}\n}\n")
		return cmd.CombinedOutput()
	}
	if _, err := try([]string{"ip daddr 2001:db8::1 drop"}); err == nil {
		t.Fatal("nft accepts a broken rule too, so this test shows nothing")
	}
	return func(statements []string) {
		if out, err := try(statements); err != nil || len(statements) == 0 {
			t.Errorf("nft -c on %d rules: %v\n%s", len(statements), err, out)
		}
	}
}

func (r report) nftables() (statements []string) {
	for _, inc := range r.Incidents {
		for _, rule := range inc.Rules {
			statements = append(statements, rule.Nftables)
		}
	}
	return statements
}

func TestNftAcceptsRulesForTheCorpus(t *testing.T) {
	accept := nftChecker(t)
	paths, err := filepath.Glob(filepath.Join(testenv.Captures(t), "attack", "*.pcap*"))
	check(t, err)
	var statements []string
	for _, path := range paths {
		statements = append(statements, analyze(t, path).nftables()...)
	}
	accept(statements)
}

func TestNftAcceptsRulesForEveryScenario(t *testing.T) {
	accept := nftChecker(t)
	type entry struct {
		Name   string
		Attack bool
	}
	var statements []string
	for _, s := range decode[struct{ Scenarios []entry }](t, weir(t, "scenario", "--format", "json")).Scenarios {
		if !s.Attack || s.Name == "demo" || strings.HasPrefix(s.Name, "bench-") {
			continue
		}
		for _, version := range []string{"", " --ipv6"} {
			t.Run(s.Name+version, func(t *testing.T) {
				c := generate(t, s.Name+version+" --start 5s --packets 25000 --snap-len 400")
				rules := analyze(t, "--networks", strings.Join(c.Networks, ","), c.path).nftables()
				if len(rules) == 0 {
					t.Error("no rule is proposed")
				}
				statements = append(statements, rules...)
			})
		}
	}
	accept(statements)
}
