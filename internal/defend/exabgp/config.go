// Package exabgp announces FlowSpec, blackhole and diversion routes through ExaBGP's named pipe.
package exabgp

import (
	"errors"
	"path/filepath"

	"github.com/weir/weir/internal/defend/bgp/route"
)

// Config says where ExaBGP is and what it is sent. It is off without a Pipe.
type Config struct {
	// Pipe is the named pipe that ExaBGP reads commands from, and AnswerPipe the one that it answers on.
	Pipe       string `yaml:"pipe,omitempty"`
	AnswerPipe string `yaml:"answer_pipe,omitempty"`
	// Announce has any of flowspec, blackhole and divert. If it is empty, that is flowspec.
	Announce  []string         `yaml:"announce,omitempty"`
	MaxRules  int              `yaml:"max_rules"`
	Blackhole route.Attributes `yaml:"blackhole"`
	Divert    route.Attributes `yaml:"divert,omitempty"`
}

// DefaultConfig has no pipe.
func DefaultConfig() Config {
	return Config{MaxRules: route.DefaultMaxRules, Blackhole: route.DefaultBlackhole()}
}

// Enabled reports whether there is a pipe.
func (c Config) Enabled() bool { return c.Pipe != "" }

// Validate returns what is wrong, beginning with the key. The pipes need not exist yet.
func (c Config) Validate() error {
	switch {
	case c.Pipe != "" && !filepath.IsAbs(c.Pipe):
		return errors.New("pipe: needs an absolute path")
	case c.AnswerPipe != "" && c.Pipe == "":
		return errors.New("pipe: is needed with answer_pipe")
	case c.AnswerPipe != "" && (!filepath.IsAbs(c.AnswerPipe) || filepath.Clean(c.AnswerPipe) == filepath.Clean(c.Pipe)):
		return errors.New("answer_pipe: needs an absolute path other than that of pipe")
	}
	return c.settings().Validate()
}

func (c Config) settings() route.Settings {
	return route.Settings{Announce: c.Announce, MaxRules: c.MaxRules, Blackhole: c.Blackhole, Divert: c.Divert}
}
