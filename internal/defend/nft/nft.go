// Package nft enforces rules in the kernel's nftables, in a table of its own: inet weir.
package nft

import "fmt"

// mostRules keeps a table quick to read back.
const mostRules = 10_000

// Config is the enforcer's part of the configuration.
type Config struct {
	Enabled  bool `yaml:"enabled"`
	MaxRules int  `yaml:"max_rules"`
}

// DefaultConfig leaves the enforcer off.
func DefaultConfig() Config { return Config{MaxRules: 1000} }

// Validate returns what is wrong with the configuration.
func (c Config) Validate() error {
	if c.MaxRules < 1 || c.MaxRules > mostRules {
		return fmt.Errorf("max_rules is %d, and must be from 1 to %d", c.MaxRules, mostRules)
	}
	return nil
}
