package cli

import (
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/api"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/report"
)

func newVerdictCommand() *cobra.Command {
	var judgement api.Judgement
	cmd := withDaemon(&cobra.Command{
		Use:     "verdict [flags] ID attack|false-alarm",
		Short:   "Say what an incident was, so that weir learns from it",
		Example: `  weir verdict 3fa8 false-alarm --note "our own load test"`,
		Args:    cobra.ExactArgs(2),
		PreRunE: func(_ *cobra.Command, args []string) error {
			judgement.Verdict = incident.Verdict(strings.ToLower(args[1]))
			if judgement.Verdict != incident.RealAttack && judgement.Verdict != incident.FalseAlarm {
				return errors.New("the verdicts are attack and false-alarm")
			}
			return nil
		},
	}, func(c *call) error {
		inc, err := c.Find(c.cmd.Context(), c.args[0])
		if err != nil {
			return err
		}
		if err := c.Do(c.cmd.Context(), http.MethodPut, "/incidents/"+url.PathEscape(inc.ID)+"/verdict", judgement, &inc); err != nil {
			return err
		}
		return c.say(inc, "Recorded %s for %s.", judgement.Verdict, report.Headline(&inc))
	})
	cmd.Flags().StringVar(&judgement.Note, "note", "", "why, for the audit trail")
	return cmd
}
