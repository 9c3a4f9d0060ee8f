package banscript

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

const (
	// linger is how long a script's pipes are waited for after it: a child that it left may hold them.
	linger        = 100 * time.Millisecond
	mostComplaint = 300
)

// call runs the script once.
func (c Config) call(ctx context.Context, host netip.Addr, b ban, action, input string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, c.Timeout, fmt.Errorf("it took more than %v", c.Timeout))
	defer cancel()
	cmd := exec.CommandContext(ctx, c.Path, host.String(), b.Direction, strconv.FormatUint(b.PPS, 10), action)
	cmd.Stdin, cmd.WaitDelay = strings.NewReader(input), linger
	killTogether(cmd)

	// This pipe outlives the script, so that a child in the background is not killed for writing to it.
	output, stderr, err := os.Pipe()
	if err != nil {
		return err
	}
	complaint := make(chan string, 1)
	go func() {
		defer output.Close()
		text, _ := io.ReadAll(io.LimitReader(output, mostComplaint))
		complaint <- strings.TrimSpace(string(text))
		_, _ = io.Copy(io.Discard, output)
	}()
	cmd.Stderr = stderr
	err = cmd.Run()
	stderr.Close()

	if cmd.ProcessState != nil && cmd.ProcessState.Success() {
		return nil
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	select {
	case text := <-complaint:
		if text != "" {
			err = fmt.Errorf("%w: %q", err, text)
		}
	case <-time.After(linger):
	}
	return fmt.Errorf("%s failed to %s %v: %w", c.Path, action, host, err)
}
