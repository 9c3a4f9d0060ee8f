//go:build unix

package notify

import (
	"os/exec"
	"syscall"
)

// ownGroup makes a timeout kill all that the command started.
func ownGroup(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
