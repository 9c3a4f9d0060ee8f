package notify

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/weir/weir/internal/incident"
)

// linger is how long a script's pipes are waited for once it has exited. A child that it left may hold them.
const linger = 100 * time.Millisecond

func (r Receiver) runScript(ctx context.Context, events []incident.Event) error {
	e := &events[0]
	input, err := jsonLine(&e.Incident)
	if err != nil {
		return err
	}
	path, err := program(r.Script)
	if err != nil {
		return err
	}
	// A pipe of exec's own would be closed under a background child, whose next write would kill it.
	output, stderr, err := os.Pipe()
	if err != nil {
		return err
	}
	complaint := make(chan []byte, 1)
	go func() {
		defer output.Close()
		text, _ := io.ReadAll(io.LimitReader(output, 1024))
		complaint <- text
		_, _ = io.Copy(io.Discard, output)
	}()

	cmd := exec.CommandContext(ctx, path, string(e.Phase), e.Incident.Target.String())
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay = bytes.NewReader(input), stderr, linger
	ownGroup(cmd)
	err = cmd.Start()
	stderr.Close()
	if err != nil {
		return err // nothing ran, so trying again does no harm
	}
	err = cmd.Wait()
	switch {
	case cmd.ProcessState != nil && cmd.ProcessState.Success():
		return nil
	case ctx.Err() != nil:
		return refusal{fmt.Errorf("script %s was killed: %w", r.Script, context.Cause(ctx))}
	}
	select {
	case text := <-complaint:
		if len(text) > 0 {
			err = fmt.Errorf("%w: %s", err, text)
		}
	case <-time.After(linger):
	}
	return refusal{fmt.Errorf("script %s: %w", r.Script, err)}
}
