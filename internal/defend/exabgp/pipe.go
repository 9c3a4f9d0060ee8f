package exabgp

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
)

// patience is how long ExaBGP has to take or to answer one command.
const patience = 5 * time.Second

var errRefused = errors.New("ExaBGP answered with an error: see its log")

// pipe is the way to one ExaBGP process.
type pipe struct {
	commands *os.File
	gone     chan struct{} // closed with the reader's end or this one
}

func openPipe(path string) (*pipe, error) {
	f, err := openFIFO(path, os.O_WRONLY)
	if err != nil {
		return nil, err
	}
	p := &pipe{f, make(chan struct{})}
	go func() {
		defer close(p.gone)
		awaitHangup(f)
	}()
	return p, nil
}

// talk is a run of commands. The answers' pipe is open only that long, since exabgpcli shares it.
type talk struct {
	commands, answers *os.File
	lines             *bufio.Scanner
	release           func() bool
}

// begin starts a talk, which the context can cut short. Without an answerPipe, nothing is read.
func (p *pipe) begin(ctx context.Context, answerPipe string) (*talk, error) {
	t := &talk{commands: p.commands}
	if answerPipe != "" {
		var err error
		// Open for writing too, it does not end each time that ExaBGP closes it.
		if t.answers, err = openFIFO(answerPipe, os.O_RDWR); err != nil {
			return nil, err
		}
		t.lines = bufio.NewScanner(t.answers)
	}
	t.release = context.AfterFunc(ctx, func() {
		t.commands.Close()
		t.answers.Close()
	})
	if t.answers == nil {
		return t, nil
	}
	// Answers name no command, and old ones may be waiting. The version marks where they end.
	err := t.write("version")
	for line := ""; err == nil && !isVersion(line); {
		line, err = t.read()
	}
	if err == nil {
		_, err = t.read() // its "done"
	}
	if err != nil {
		t.end()
		return nil, err
	}
	return t, nil
}

func isVersion(line string) bool { return strings.HasPrefix(line, "exabgp ") }

func (t *talk) end() {
	t.release()
	t.answers.Close()
}

// send returns nil once ExaBGP has acknowledged the command or, with no answers, once it is written.
func (t *talk) send(command string) error {
	err := t.write(command)
	for err == nil && t.answers != nil {
		var line string
		switch line, err = t.read(); {
		case line == "done":
			return nil
		case line == "error":
			return errRefused
		case isVersion(line): // asked for by a talk that gave up
			_, err = t.read()
		}
	}
	return err
}

// write is atomic, since a command is shorter than PIPE_BUF.
func (t *talk) write(command string) error {
	deadline := time.Now().Add(patience)
	err := t.commands.SetWriteDeadline(deadline)
	if err == nil && t.answers != nil {
		err = t.answers.SetReadDeadline(deadline)
	}
	if err == nil {
		_, err = t.commands.WriteString(command + "\n")
	}
	if err != nil {
		return fmt.Errorf("ExaBGP takes no commands: %w", err)
	}
	return nil
}

func (t *talk) read() (string, error) {
	if !t.lines.Scan() {
		return "", fmt.Errorf("ExaBGP does not answer: %w", t.lines.Err())
	}
	return t.lines.Text(), nil
}
