//go:build !linux

package xdp

import (
	"errors"

	"github.com/weir/weir/internal/defend"
)

// Open fails: only Linux has XDP.
func Open(Config) (defend.Enforcer, error) { return nil, errors.New("XDP needs Linux") }

// Clear has nothing to remove.
func Clear([]string) error { return nil }
