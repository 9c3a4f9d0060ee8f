package cli

import (
	"io"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/api"
	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/internal/store"
)

func newTokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "token", Short: "Create, list and revoke the API's named tokens", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newTokenCreateCommand(),
		withDaemon(&cobra.Command{Use: "list", Short: "List the named tokens", Args: cobra.NoArgs}, listTokens),
		withDaemon(&cobra.Command{Use: "revoke [flags] NAME", Short: "Revoke a token", Args: cobra.ExactArgs(1)}, revokeToken))
	return cmd
}

func newTokenCreateCommand() *cobra.Command {
	admin, group := false, ""
	cmd := withDaemon(&cobra.Command{
		Use:   "create [flags] NAME",
		Short: "Create a token, read-only by default, and print it once",
		Args:  cobra.ExactArgs(1),
	}, func(c *call) error {
		want := api.TokenRequest{Name: c.args[0], Role: store.ReadOnly, Group: group}
		if admin {
			want.Role = store.Admin
		} else if c.cmd.Flags().Changed("group") { // an empty name must not give a token that reads everything
			want.Role = store.GroupOnly
		}
		var token api.NewToken
		if err := c.Do(c.cmd.Context(), http.MethodPost, "/tokens", want, &token); err != nil {
			return err
		}
		c.note("Keep this " + string(want.Role) + " token: it cannot be shown again.")
		return c.say(token, "%s", token.Secret)
	})
	cmd.Flags().BoolVar(&admin, "admin", false, "let it change things too")
	cmd.Flags().StringVar(&group, "group", "", "let it read only the incidents of this host group")
	cmd.MarkFlagsMutuallyExclusive("admin", "group")
	return cmd
}

func listTokens(c *call) error {
	var list api.TokenList
	if err := c.Get(c.cmd.Context(), "/tokens", nil, &list); err != nil {
		return err
	}
	rows := [][]string{{"NAME", "ROLE", "GROUP", "CREATED (UTC)"}}
	for _, t := range list.Tokens {
		rows = append(rows, []string{t.Name, string(t.Role), t.Group, report.Moment(t.Created)})
	}
	return c.show(list, func(w io.Writer) error { return report.Table(w, rows) })
}

func revokeToken(c *call) error {
	if err := c.Do(c.cmd.Context(), http.MethodDelete, "/tokens/"+url.PathEscape(c.args[0]), nil, nil); err != nil {
		return err
	}
	return c.say(map[string]string{"revoked": c.args[0]}, "Revoked %s.", c.args[0])
}
