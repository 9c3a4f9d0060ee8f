// Package testenv finds what some tests need beyond Go: the corpus, outside programs and root.
// What is missing skips the test, or fails it when WEIR_NO_SKIP is set.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Captures returns the corpus's folder of captures.
func Captures(tb testing.TB) string {
	tb.Helper()
	corpus := os.Getenv("WEIR_CORPUS")
	if corpus == "" {
		missing(tb, "the corpus of real traffic: set WEIR_CORPUS to the folder that holds captures/")
	}
	return filepath.Join(corpus, "captures")
}

// Program returns the path of an installed program.
func Program(tb testing.TB, name string) string {
	tb.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		missing(tb, name+" on the PATH")
	}
	return path
}

// Root lets the test go on only as root.
func Root(tb testing.TB) {
	tb.Helper()
	if os.Geteuid() != 0 {
		missing(tb, "root")
	}
}

func missing(tb testing.TB, what string) {
	tb.Helper()
	if os.Getenv("WEIR_NO_SKIP") != "" {
		tb.Fatalf("needs %s", what)
	}
	tb.Skipf("needs %s", what)
}
