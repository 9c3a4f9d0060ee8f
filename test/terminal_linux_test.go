package test

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// terminal returns both ends of a pseudo-terminal: what the user sees, and what a program writes to.
func terminal(t *testing.T) (screen, device *os.File) {
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	check(t, err)
	screen = os.NewFile(uintptr(fd), "screen")
	t.Cleanup(func() { screen.Close() })
	check(t, screen.SetReadDeadline(time.Now().Add(hangAfter)))
	check(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	n, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	check(t, err)
	device, err = os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)
	t.Cleanup(func() { device.Close() })
	return screen, device
}

// watch reads the screen until it shows the text.
func watch(t *testing.T, screen *os.File, text string) {
	t.Helper()
	var shown []byte
	for chunk := make([]byte, 4096); !bytes.Contains(shown, []byte(text)); {
		n, err := screen.Read(chunk)
		if err != nil {
			t.Fatalf("no %q in %q: %v", text, shown, err)
		}
		shown = append(shown, chunk[:n]...)
	}
}

func TestProgressShowsOnATerminal(t *testing.T) {
	c := generate(t, floodAfterPeace)
	screen, device := terminal(t)
	var stdout strings.Builder
	cmd := command(t, "analyze", "--format", "json", "-")
	cmd.Stdout, cmd.Stderr = &stdout, device
	input, err := cmd.StdinPipe()
	check(t, err)
	check(t, cmd.Start())
	_, err = input.Write(c.content(t))
	check(t, err)
	watch(t, screen, "reading") // the open pipe keeps weir at work until then
	check(t, input.Close())
	check(t, cmd.Wait())
	decode[report](t, outcome{stdout: stdout.String()}).wantOneAttack(t, c.target())
}

func TestTerminalIsNotReadAsACapture(t *testing.T) {
	_, device := terminal(t)
	cmd := command(t, "analyze", "-")
	cmd.Stdin = device
	if o := run(t, cmd); o.status != 2 || !strings.Contains(o.stderr, "terminal") {
		t.Errorf("want a usage error, got %v", o)
	}
}
