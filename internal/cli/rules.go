package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/api"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/report"
)

const readBackWait, readBackStep = 5 * time.Second, 100 * time.Millisecond

func newRulesCommand() *cobra.Command {
	q, all, of := query{}, false, ""
	cmd := withDaemon(&cobra.Command{
		Use: "rules", Short: "List the rules that are in force, or waiting to be", Args: cobra.NoArgs,
	}, func(c *call) error {
		if all {
			q["state"] = []string{"all"}
		}
		if c.cmd.Flags().Changed("incident") {
			inc, err := c.Find(c.cmd.Context(), of)
			if err != nil {
				return err
			}
			q["incident"] = []string{inc.ID}
		}
		return listRules(c, q)
	})
	cmd.Flags().BoolVar(&all, "all", false, "list lifted and refused rules too")
	cmd.Flags().StringVar(&of, "incident", "", "list all the rules of the incident with this `ID`")
	q.limit(cmd.Flags(), 50, 500)
	q.text(cmd.Flags(), "cursor", "go on from where an earlier list ended")

	cmd.AddCommand(withDaemon(&cobra.Command{
		Use: "approve [flags] ID", Short: "Apply a rule, or all of an incident's, that awaits approval or is only observed", Args: cobra.ExactArgs(1),
	}, func(c *call) error {
		path, err := rulePath(c, c.args[0])
		if err != nil {
			return err
		}
		return applyRules(c, path+"/approve", nil)
	}), withDaemon(&cobra.Command{
		Use: "resume", Short: "Let weir take measures again after 'weir unblock --all'", Args: cobra.NoArgs,
	}, func(c *call) error {
		var page api.RulePage
		if err := c.Do(c.cmd.Context(), http.MethodPost, "/rules/resume", nil, &page); err != nil {
			return err
		}
		return c.say(page, "The defence has resumed.")
	}))
	return cmd
}

func listRules(c *call, q query) error {
	var page api.RulePage
	if err := c.Get(c.cmd.Context(), "/rules", url.Values(q), &page); err != nil {
		return err
	}
	return c.show(page, func(w io.Writer) error {
		if page.Next != "" {
			defer c.note("There are more: add --cursor " + page.Next)
		}
		if page.Status != nil {
			if err := report.Table(w, append(defenceRows(page.Status), nil)); err != nil {
				return err
			}
		}
		return report.Measures(w, page.Measures)
	})
}

// rulePath completes the id of an open measure, or of an incident that has one. The daemon judges any other.
func rulePath(c *call, prefix string) (string, error) {
	if strings.Trim(prefix, ".") == "" {
		return "", usageError{errors.New("the id is empty")}
	}
	var page api.RulePage
	if err := c.Get(c.cmd.Context(), "/rules", nil, &page); err != nil {
		return "", err
	}
	var ids []string
	for _, m := range page.Measures {
		for _, id := range []string{m.ID, m.Incident} {
			if strings.HasPrefix(id, prefix) && !slices.Contains(ids, id) {
				ids = append(ids, id)
			}
		}
	}
	switch {
	case len(ids) == 1:
		prefix = ids[0]
	case len(ids) > 1 && !slices.Contains(ids, prefix):
		return "", fmt.Errorf("several ids begin with %q, such as %q and %q: give more of it", prefix, ids[0], ids[1])
	}
	return "/rules/" + url.PathEscape(prefix), nil
}

// applyRules asks for measures, and shows how they stand once their enforcers have had a moment.
func applyRules(c *call, path string, body any) error {
	var page api.RulePage
	if err := c.Do(c.cmd.Context(), http.MethodPost, path, body, &page); err != nil {
		return err
	}
	var refusal error
	deadline := time.Now().Add(readBackWait)
	for i := range page.Measures {
		m := &page.Measures[i]
		if err := readBack(c, m, deadline); err != nil {
			c.note("weir: warning: the rule's latest state is unknown: " + err.Error())
		}
		switch m.State {
		case incident.Pending:
			c.note("Rule " + m.ID + " is NOT in force yet. weir keeps trying: see 'weir rules'.")
		case incident.Refused:
			refusal = fmt.Errorf("rule %s was refused: %s", m.ID, m.Reason)
		}
	}
	page.Status = nil // it is from before the wait
	return cmp.Or(c.show(page, func(w io.Writer) error { return report.Measures(w, page.Measures) }), refusal)
}

// readBack updates m until it is no longer pending, and at least once.
func readBack(c *call, m *incident.Measure, deadline time.Time) error {
	for waiting := true; waiting && m.State == incident.Pending; waiting = time.Now().Before(deadline) {
		time.Sleep(readBackStep)
		// One that is over is only in the history.
		for _, q := range []url.Values{{"id": {m.ID}}, {"id": {m.ID}, "state": {"all"}}} {
			var page api.RulePage
			if err := c.Get(c.cmd.Context(), "/rules", q, &page); err != nil {
				return err
			}
			if len(page.Measures) > 0 && (!q.Has("state") || page.Measures[0].State.Over()) {
				*m = page.Measures[0]
				break
			}
		}
	}
	return nil
}
