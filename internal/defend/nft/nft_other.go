//go:build !linux

package nft

import (
	"errors"

	"github.com/weir/weir/internal/defend"
)

// Open fails: only Linux has nftables.
func Open(Config) (defend.Enforcer, error) { return nil, errors.New("nftables needs Linux") }

// Clear has nothing to remove.
func Clear() error { return nil }
