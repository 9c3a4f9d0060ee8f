package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/api"
	"github.com/weir/weir/internal/store"
)

// clientCommands returns the commands that ask or tell a daemon something, or work on its data folder.
func clientCommands() []*cobra.Command {
	return []*cobra.Command{
		newStatusCommand(), newIncidentsCommand(), newVerdictCommand(), newStatsCommand(), newTokenCommand(), newAuditCommand(),
		newRulesCommand(), newBlockCommand(), newUnblockCommand(),
		newModelCommand(), newReloadCommand(), newAlertTestCommand(), newBackupCommand(), newRestoreCommand(),
	}
}

// call is one run of a command that talks to a daemon.
type call struct {
	*api.Client
	cmd    *cobra.Command
	args   []string
	output format
}

// withDaemon gives cmd the flags that find a daemon, and run as its work.
func withDaemon(cmd *cobra.Command, run func(*call) error) *cobra.Command {
	c := call{cmd: cmd, output: textFormat}
	dir := folderFlag(cmd)
	address := cmd.Flags().String("url", "", "address of a daemon elsewhere, whose token is in WEIR_TOKEN")
	c.output.register(cmd.Flags())
	cmd.MarkFlagsMutuallyExclusive("data-dir", "url")
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		c.args = args
		if !cmd.Flags().Changed("url") {
			if c.Client, err = api.Local(*dir); err != nil {
				return withFolderHint(cmd, err)
			}
		} else if token := strings.TrimSpace(os.Getenv("WEIR_TOKEN")); token == "" {
			return usageError{errors.New("--url needs a token in the variable WEIR_TOKEN")}
		} else if c.Client, err = api.Remote(*address, token); err != nil {
			return usageError{err}
		}
		return run(&c)
	}
	return cmd
}

func folderFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("data-dir", store.DefaultDir(), "the daemon's data folder")
}

// withFolderHint says how to get at a daemon that runs as root.
func withFolderHint(cmd *cobra.Command, err error) error {
	if errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("%w: use sudo", err)
	}
	if !cmd.Flags().Changed("data-dir") && (errors.Is(err, api.ErrNoDaemon) || errors.Is(err, os.ErrNotExist)) {
		if _, denied := os.ReadDir(store.SystemDir); errors.Is(denied, os.ErrPermission) {
			return fmt.Errorf("%w, and you may not read %s: use sudo", err, store.SystemDir)
		}
	}
	return err
}

// show prints value as JSON, or else calls text.
func (c *call) show(value any, text func(io.Writer) error) error {
	if c.output == textFormat {
		return text(c.cmd.OutOrStdout())
	}
	encoder := json.NewEncoder(c.cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// say prints value as JSON, or else a line.
func (c *call) say(value any, line string, args ...any) error {
	return c.show(value, func(w io.Writer) error {
		_, err := fmt.Fprintf(w, line+"\n", args...)
		return err
	})
}

// note tells the person something that is no part of the result.
func (c *call) note(line string) { fmt.Fprintln(c.cmd.ErrOrStderr(), line) }

func inColour(w io.Writer) bool {
	return isTerminal(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}
