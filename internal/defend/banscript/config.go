// Package banscript blackholes hosts through a script that was written for FastNetMon.
package banscript

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"time"
)

// Config names the script. It is off without a Path.
type Config struct {
	Path string `yaml:"path,omitempty"`
	// Timeout is how long one call may take.
	Timeout time.Duration `yaml:"timeout"`
}

// DefaultConfig has no script.
func DefaultConfig() Config { return Config{Timeout: 30 * time.Second} }

// Enabled reports whether there is a script.
func (c Config) Enabled() bool { return c.Path != "" }

// Validate returns what is wrong, beginning with the key. It does not run the script.
func (c Config) Validate() error {
	switch {
	case !c.Enabled():
		return nil
	case c.Timeout <= 0 || c.Timeout > 10*time.Minute:
		return errors.New("timeout: must be above zero and at most 10m")
	case !filepath.IsAbs(c.Path):
		return errors.New("path: needs an absolute path, with no arguments")
	}
	if _, err := exec.LookPath(c.Path); err != nil {
		return fmt.Errorf("path: cannot run %s: %w", c.Path, errors.Unwrap(err))
	}
	return nil
}
