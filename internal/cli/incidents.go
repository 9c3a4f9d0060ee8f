package cli

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/api"
	"github.com/weir/weir/internal/report"
)

func newIncidentsCommand() *cobra.Command {
	q, captureFile := query{}, ""
	cmd := withDaemon(&cobra.Command{
		Use:   "incidents [flags] [ID]",
		Short: "List the daemon's incidents, or show one in full",
		Long:  "List the daemon's incidents, newest first, or show one in full. The beginning of an id is enough.",
		Example: `  weir incidents --since 7d --target 192.0.2.0/24
  weir incidents 3fa8 --capture evidence.pcapng`,
		Args: cobra.MaximumNArgs(1),
		PreRunE: func(_ *cobra.Command, args []string) error {
			if captureFile != "" && len(args) == 0 {
				return errors.New("--capture needs an incident's id")
			}
			return nil
		},
	}, func(c *call) error {
		if len(c.args) == 0 {
			return listIncidents(c, q)
		}
		inc, err := c.Find(c.cmd.Context(), c.args[0])
		if err != nil {
			return err
		}
		if captureFile != "" {
			return saveEvidence(c, inc.ID, captureFile)
		}
		return c.show(inc, func(w io.Writer) error { return report.Incident(w, &inc, inColour(w)) })
	})
	q.filters(cmd.Flags())
	q.limit(cmd.Flags(), 50, 500)
	q.text(cmd.Flags(), "cursor", "go on from where an earlier list ended")
	cmd.Flags().StringVar(&captureFile, "capture", "", "save the incident's evidence capture to this new `FILE`, or - for standard output")
	return cmd
}

func listIncidents(c *call, q query) error {
	var page api.IncidentPage
	if err := c.Get(c.cmd.Context(), "/incidents", url.Values(q), &page); err != nil {
		return err
	}
	if len(page.Incidents) == 0 {
		return c.say(page, "No incidents.")
	}
	return c.show(page, func(w io.Writer) error {
		if page.Next != "" {
			defer c.note("There are more: add --cursor " + page.Next)
		}
		return report.Incidents(w, page.Incidents)
	})
}

func saveEvidence(c *call, id, file string) error {
	download := func(w io.Writer) error {
		return c.Do(c.cmd.Context(), http.MethodGet, "/incidents/"+url.PathEscape(id)+"/capture", nil, w)
	}
	if out := c.cmd.OutOrStdout(); file == "-" && isTerminal(out) {
		return usageError{errors.New("standard output is a terminal: name a file, or pipe the capture")}
	} else if file == "-" {
		return download(out)
	}
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(download(f), f.Close()); err != nil {
		return errors.Join(err, os.Remove(file))
	}
	return c.say(map[string]string{"id": id, "capture": file}, "Saved the evidence to %s.", file)
}
