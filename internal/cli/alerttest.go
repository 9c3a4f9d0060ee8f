package cli

import (
	"net/http"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/api"
)

func newAlertTestCommand() *cobra.Command {
	return withDaemon(&cobra.Command{Use: "alert-test [flags] RECEIVER", Short: "Send a test alert to a receiver", Args: cobra.ExactArgs(1)}, func(c *call) error {
		test := api.AlertTest{Receiver: c.args[0]}
		if err := c.Do(c.cmd.Context(), http.MethodPost, "/alerts/test", test, nil); err != nil {
			return err
		}
		return c.say(test, "Sent a test alert to %s.", test.Receiver)
	})
}
