//go:build !linux

package main

import (
	"context"
	"errors"
	"os/exec"
)

var errNotLinux = errors.New("measuring needs Linux, for its network namespaces")

func isolate(*exec.Cmd) error { return errNotLinux }

func (*bench) liveCost(context.Context) error { return errNotLinux }

func (*bench) liveAlerts(context.Context) error { return errNotLinux }

func (*bench) defence(context.Context) error { return errNotLinux }

func (*bench) liveMemory(context.Context) error { return errNotLinux }
