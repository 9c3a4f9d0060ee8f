package cli

import (
	"net/http"

	"github.com/spf13/cobra"
)

func newReloadCommand() *cobra.Command {
	return withDaemon(&cobra.Command{Use: "reload", Short: "Make the daemon read its config again", Args: cobra.NoArgs}, func(c *call) error {
		if err := c.Do(c.cmd.Context(), http.MethodPost, "/config/reload", nil, nil); err != nil {
			return err
		}
		return c.say(map[string]bool{"reloaded": true}, "Reloaded the config.")
	})
}
