// Package cli is weir's command line: one file for each command, and wiring only.
package cli

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// The exit statuses.
const (
	exitDone = iota
	exitFailure
	exitUsage
	exitAttack
)

// usageError is a mistake in the command line that only the command itself can see.
type usageError struct{ error }

// errAttackFound ends a command that was asked to fail on an attack. The report has said the rest.
var errAttackFound = errors.New("attack found")

// Run carries out a command line and returns the exit status.
func Run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	started := false
	root := &cobra.Command{
		Use:           "weir",
		Short:         "weir finds floods in network traffic, explains them, and filters them",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(newAnalyzeCommand(), newRunCommand(), newDemoCommand(), newScenarioCommand(), newConfigCommand())
	root.AddCommand(clientCommands()...)
	markStart(root, &started)
	root.SetArgs(append([]string{}, args...))
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	cmd, err := root.ExecuteC()
	switch {
	case err == nil:
		return exitDone
	case errors.Is(err, errAttackFound):
		return exitAttack
	case !started || errors.As(err, new(usageError)):
		fmt.Fprintf(stderr, "weir: %v\nRun '%s --help' for usage.\n", err, cmd.CommandPath())
		return exitUsage
	default:
		fmt.Fprintf(stderr, "weir: %v\n", err)
		return exitFailure
	}
}

// markStart notes when a command's own code begins. Any error before that is one of usage.
func markStart(cmd *cobra.Command, started *bool) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			*started = true
			return run(cmd, args)
		}
	}
	for _, sub := range cmd.Commands() {
		markStart(sub, started)
	}
}

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}
