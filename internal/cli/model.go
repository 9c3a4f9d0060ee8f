package cli

import (
	"io"
	"net/http"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/api"
	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/internal/store"
)

func newModelCommand() *cobra.Command {
	cmd := withDaemon(&cobra.Command{Use: "model", Short: "List the models that the daemon has trained", Args: cobra.NoArgs}, listModels)
	cmd.AddCommand(withDaemon(&cobra.Command{Use: "rollback", Short: "Go back to the model before the active one", Args: cobra.NoArgs}, rollBackModel))
	return cmd
}

func listModels(c *call) error {
	var list api.ModelList
	if err := c.Get(c.cmd.Context(), "/models", nil, &list); err != nil {
		return err
	}
	rows := [][]string{{"VERSION", "STATE", "TRAINED (UTC)", "NOTE"}}
	for _, m := range list.Models {
		rows = append(rows, []string{strconv.Itoa(m.Version), m.State, report.Moment(m.Created), m.Note})
	}
	shipped := store.ModelRetired
	if list.Active == 0 {
		shipped = store.ModelActive
	}
	rows = append(rows, []string{"0", shipped, "", "shipped with weir"})
	return c.show(list, func(w io.Writer) error { return report.Table(w, rows) })
}

func rollBackModel(c *call) error {
	var m store.Model
	if err := c.Do(c.cmd.Context(), http.MethodPost, "/models/rollback", nil, &m); err != nil {
		return err
	}
	if m.Version == 0 {
		return c.say(m, "The shipped model is active.")
	}
	return c.say(m, "Model %d is active.", m.Version)
}
