//go:build !linux

package banscript

import "os/exec"

func killTogether(*exec.Cmd) {}
