//go:build !linux

package logs

import "os/exec"

// dieWithParent does nothing where there is no journald.
func dieWithParent(*exec.Cmd) {}
