//go:build !linux

package live

import "errors"

var errNeedsLinux = errors.New("capturing on an interface needs Linux")

// Capture exists only on Linux.
type Capture struct{ Source }

// Open fails: it needs Linux.
func Open([]string, bool, Config) (*Capture, error) { return nil, errNeedsLinux }

// SetInterfaces fails: it needs Linux.
func (*Capture) SetInterfaces([]string, bool) error { return errNeedsLinux }

// Hurry does nothing.
func (*Capture) Hurry() {}

// Shed does nothing.
func (*Capture) Shed([]Flood) {}

// Feed does nothing.
func (*Capture) Feed(Dropped) {}
