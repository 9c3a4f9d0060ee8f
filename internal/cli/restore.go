package cli

import (
	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/store"
)

func newRestoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore [flags] FILE",
		Short: "Replace a stopped daemon's database with a backup",
		Long: `Replace a stopped daemon's database with a backup, which is checked first.

The replaced database stays in the data folder. Undelivered alerts are dropped, and no rule of the
backup comes back into force.`,
		Args: cobra.ExactArgs(1),
	}
	c, dir := call{cmd: cmd, output: textFormat}, folderFlag(cmd)
	c.output.register(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		replaced, err := store.Restore(cmd.Context(), *dir, args[0])
		if replaced != "" {
			c.note("The old database is now " + replaced)
		}
		if err != nil {
			return err
		}
		return c.say(map[string]string{"restored": args[0], "replaced": replaced}, "Restored %s to %s.", args[0], *dir)
	}
	return cmd
}
