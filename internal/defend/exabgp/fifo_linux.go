package exabgp

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// openFIFO never waits for the other end.
func openFIFO(path string, access int) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && info.Mode().Type() != fs.ModeNamedPipe {
		return nil, fmt.Errorf("%s is not a named pipe", path)
	}
	f, err := os.OpenFile(path, access|unix.O_NONBLOCK, 0)
	if errors.Is(err, unix.ENXIO) {
		return nil, fmt.Errorf("nothing reads %s: is ExaBGP running?", path)
	}
	return f, err
}

// awaitHangup returns once the pipe has lost its reader, or is closed.
func awaitHangup(f *os.File) {
	if raw, err := f.SyscallConn(); err == nil {
		// The writing end is never readable, so only an error ends the wait.
		_ = raw.Read(func(fd uintptr) bool {
			n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd)}}, 0)
			return n > 0
		})
	}
}
