package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/api"
	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/defend/nft"
	"github.com/weir/weir/internal/defend/xdp"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/internal/store"
)

const haltedLine = "Lifted %s. The defence is halted until 'weir rules resume'."

func newUnblockCommand() *cobra.Command {
	all := false
	cmd := withDaemon(&cobra.Command{
		Use:   "unblock [flags] ID|--all",
		Short: "Lift a rule, all of an incident's, or everything",
		Long: `Lift a rule, or all of an incident's. The beginning of an id is enough.

--all lifts every rule, and keeps weir from adding any until 'weir rules resume'. It works with no daemon running too.`,
		Args: cobra.MaximumNArgs(1),
		PreRunE: func(_ *cobra.Command, args []string) error {
			if all == (len(args) == 1) {
				return errors.New("give either an id or --all")
			}
			return nil
		},
	}, unblock)
	cmd.Flags().BoolVar(&all, "all", false, "lift every rule, and halt the defence")
	throughDaemon := cmd.RunE
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if err := throughDaemon(cmd, args); !all || !errors.Is(err, api.ErrNoDaemon) {
			return err
		}
		c := call{cmd: cmd, output: format(cmd.Flag("format").Value.String())}
		return withFolderHint(cmd, haltWithoutDaemon(&c, cmd.Flag("data-dir").Value.String()))
	}
	return cmd
}

func unblock(c *call) (err error) {
	path := "/rules"
	if len(c.args) > 0 {
		if path, err = rulePath(c, c.args[0]); err != nil {
			return err
		}
	}
	var page api.RulePage
	if err := c.Do(c.cmd.Context(), http.MethodDelete, path, nil, &page); err != nil {
		return err
	}
	if page.Status != nil {
		for _, e := range page.Status.Enforcers {
			if e.Problem != "" {
				c.note(fmt.Sprintf("weir: warning: %s may still hold rules: %q", e.Name, e.Problem))
			}
		}
	}
	if len(c.args) == 0 {
		return c.say(page, haltedLine, english.Plural(len(page.Measures), "rule", ""))
	}
	return c.show(page, func(w io.Writer) error { return report.Measures(w, page.Measures) })
}

// haltWithoutDaemon clears the kernel even if the store fails: traffic matters more than the record.
func haltWithoutDaemon(c *call, dir string) error {
	var lifted []incident.Measure
	_, unstored := os.Stat(dir) // a mistyped folder must not be made, and then look halted
	if unstored == nil {
		unlock, err := store.Lock(dir)
		if err != nil {
			return err
		}
		defer unlock()
		lifted, unstored = storeHalt(c.cmd.Context(), dir)
	}
	if unstored != nil {
		unstored = fmt.Errorf("the halt is not stored, so a daemon may bring the rules back: %w", unstored)
	}
	if err := clearKernel(); err != nil {
		return errors.Join(fmt.Errorf("rules may stay in the kernel until they expire: %w", err), unstored)
	}
	c.note("No daemon runs on " + dir + ". The kernel now holds none of weir's nftables or XDP rules.\n" +
		"BGP routes and bans go when their sessions time out, or when the daemon next starts.")
	if unstored != nil {
		return unstored
	}
	return c.say(api.RulePage{Measures: lifted}, haltedLine, english.Plural(len(lifted), "rule", ""))
}

func storeHalt(ctx context.Context, dir string) (lifted []incident.Measure, err error) {
	s, err := store.Open(dir)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	if err := s.SetHalted(ctx, true); err != nil {
		return nil, err
	}
	if lifted, err = s.LiftMeasures(ctx, "an operator lifted everything while no daemon was running"); err != nil {
		return nil, err
	}
	// Whoever can write the folder can read the admin token.
	return lifted, s.Audit(ctx, "admin", string(defend.Halt), "defence", fmt.Sprintf("done with no daemon running, %d lifted", len(lifted)))
}

func clearKernel() error {
	interfaces, err := net.Interfaces()
	var names []string
	for _, ifc := range interfaces {
		names = append(names, ifc.Name)
	}
	return errors.Join(err, nft.Clear(), xdp.Clear(names))
}
