package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/agent"
	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/internal/source/live"
	"github.com/weir/weir/internal/source/scenario"
)

// demoLead is how long after the demo starts its first attack does. The traffic before that is played at once.
const demoLead = 2 * time.Second

func newDemoCommand() *cobra.Command {
	job := daemonJob{kind: "demo"}
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run the daemon on built-in traffic, with no file and no root",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := scenario.New("demo", scenario.Options{Seed: 1})
			if err != nil {
				return err
			}
			now := time.Now()
			loop := s.Loop(now.Add(demoLead - s.Options().Start))
			defer loop.Close()
			job.frames, job.pace, job.flags.Networks = loop, live.Pace{Speed: 1, From: now.UnixNano()}, s.Networks()
			job.flags.Enforce = defend.Nftables // which a replay only simulates
			job.ready = func(ctx context.Context, d *agent.Daemon) {
				fmt.Fprintf(cmd.ErrOrStderr(), "\nThis is synthetic traffic with an attack every minute. No packet is sent, and filtering is simulated. Ctrl-C stops it.\n"+
					"In another terminal, try:\n  weir status --data-dir %[1]s\n  weir incidents --data-dir %[1]s\n\n", d.Config().DataDir)
				go showAttacks(cmd, d.Events(ctx))
			}
			return job.run(cmd)
		},
	}
	job.register(cmd.Flags())
	return cmd
}

func showAttacks(cmd *cobra.Command, events <-chan incident.Event) {
	for e := range events {
		if e.Phase != incident.Update {
			_ = report.Incident(cmd.OutOrStdout(), &e.Incident, inColour(cmd.OutOrStdout())) // the demo goes on without a reader
		}
	}
}
