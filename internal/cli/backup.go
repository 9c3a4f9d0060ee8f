package cli

import (
	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/store"
)

func newBackupCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "backup [flags] FILE", Short: "Copy the daemon's database to a new file, even while it runs", Args: cobra.ExactArgs(1)}
	c, dir := call{cmd: cmd, output: textFormat}, folderFlag(cmd)
	c.output.register(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := store.Backup(cmd.Context(), *dir, args[0]); err != nil {
			return withFolderHint(cmd, err)
		}
		return c.say(map[string]string{"backup": args[0]}, "Backed up %s to %s.", *dir, args[0])
	}
	return cmd
}
