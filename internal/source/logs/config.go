// Package logs follows journald, syslog files and the logs of web servers, and parses their lines.
package logs

import (
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
)

// File is a log that the operator named. It need not exist yet.
type File struct {
	// Path may be a glob.
	Path string `yaml:"path"`
	// Host is the server that wrote the log, if that is not this machine.
	Host netip.Addr `yaml:"host"`
	// Port is the port that the requests came to, for access logs that do not say.
	Port uint16 `yaml:"port"`
}

// Validate returns what is wrong with the entry.
func (f File) Validate() error {
	if f.Path == "" {
		return errors.New("a log file needs a path")
	}
	if _, err := filepath.Match(f.Path, ""); err != nil {
		return fmt.Errorf("path %q: %w", f.Path, err)
	}
	if f.Host.IsUnspecified() || f.Host.IsMulticast() || f.Host.Zone() != "" {
		return fmt.Errorf("host %s of %q is not the address of one server", f.Host, f.Path)
	}
	return nil
}

// Config says which logs to follow.
type Config struct {
	// Auto follows journald, or else the usual syslog files, and the usual logs of web servers.
	Auto bool `yaml:"auto"`
	// Journal follows journald even without Auto, and makes its absence a problem.
	Journal bool   `yaml:"journal"`
	Files   []File `yaml:"files"`
}

// DefaultConfig follows whatever logs the machine has in the usual places.
func DefaultConfig() Config { return Config{Auto: true} }

// Validate returns all that is wrong with the settings.
func (c Config) Validate() error {
	var errs []error
	seen := make(map[string]bool)
	for _, f := range c.Files {
		err := f.Validate()
		if err == nil && seen[filepath.Clean(f.Path)] {
			err = fmt.Errorf("path %q is listed twice", f.Path)
		}
		seen[filepath.Clean(f.Path)] = true
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
