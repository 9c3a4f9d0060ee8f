// Package xdp enforces rules in an XDP program, before the kernel spends anything on a packet.
package xdp

import (
	"errors"
	"fmt"
	"slices"
)

// The modes.
const (
	Auto    = "auto" // native, else generic
	Native  = "native"
	Generic = "generic"
)

// mostRules is the greatest MaxRules. The maps are sized for it, so that a change needs no new program.
const mostRules = 4096

// Config says where the program is attached.
type Config struct {
	Enabled    bool     `yaml:"enabled"`
	Interfaces []string `yaml:"interfaces"`
	Mode       string   `yaml:"mode"`
	MaxRules   int      `yaml:"max_rules"`
}

// DefaultConfig is not enabled, and names no interface.
func DefaultConfig() Config { return Config{Mode: Auto, MaxRules: 1000} }

// Validate returns all that is wrong. Interfaces may be empty until Open.
func (c Config) Validate() error {
	var problems []error
	if !slices.Contains([]string{Auto, Native, Generic}, c.Mode) {
		problems = append(problems, fmt.Errorf("mode %q is not auto, native or generic", c.Mode))
	}
	if c.MaxRules < 1 || c.MaxRules > mostRules {
		problems = append(problems, fmt.Errorf("max_rules is from 1 to %d, not %d", mostRules, c.MaxRules))
	}
	for i, name := range c.Interfaces {
		if name == "" || len(name) > 15 {
			problems = append(problems, fmt.Errorf("%q is not the name of an interface", name))
		} else if slices.Contains(c.Interfaces[:i], name) {
			problems = append(problems, fmt.Errorf("interface %q is named twice", name))
		}
	}
	return errors.Join(problems...)
}
