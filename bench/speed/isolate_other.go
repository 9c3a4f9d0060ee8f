//go:build !linux

package main

import (
	"errors"
	"os/exec"
)

func isolate(*exec.Cmd) error { return errors.New("measuring needs Linux, for its network namespaces") }
