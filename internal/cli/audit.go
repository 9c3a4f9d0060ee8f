package cli

import (
	"fmt"
	"io"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/api"
	"github.com/weir/weir/internal/report"
)

func newAuditCommand() *cobra.Command {
	q := query{}
	cmd := withDaemon(&cobra.Command{Use: "audit", Short: "Show who changed what, newest first", Args: cobra.NoArgs}, func(c *call) error {
		var page api.AuditPage
		if err := c.Get(c.cmd.Context(), "/audit", url.Values(q), &page); err != nil {
			return err
		}
		rows := [][]string{{"TIME (UTC)", "ACTOR", "ACTION", "SUBJECT", "DETAIL"}}
		for _, e := range page.Entries {
			rows = append(rows, []string{report.Moment(e.Time), e.Actor, e.Action, e.Subject, e.Detail})
		}
		return c.show(page, func(w io.Writer) error {
			if page.Next != 0 {
				defer c.note(fmt.Sprint("There are more: add --cursor ", page.Next))
			}
			return report.Table(w, rows)
		})
	})
	q.limit(cmd.Flags(), 50, 500)
	q.text(cmd.Flags(), "cursor", "go on from where an earlier list ended")
	return cmd
}
