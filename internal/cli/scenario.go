package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/signal"
	"syscall"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir/weir/internal/source/scenario"
)

func newScenarioCommand() *cobra.Command {
	var (
		o   scenario.Options
		out captureOutput
	)
	cmd := &cobra.Command{
		Use:   "scenario [NAME -o FILE]",
		Short: "Write synthetic, labelled traffic to a capture file; with no name, list the scenarios",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 && out.path == "" {
				return listScenarios(cmd.OutOrStdout(), out.format)
			}
			if len(args) == 0 {
				return usageError{errors.New("name a scenario; 'weir scenario' lists them")}
			}
			v := out.view
			o.Sample, o.InboundOnly, o.SnapLen = v.Sample, v.InboundOnly, v.SnapLen
			o.ReplyLoss, o.OutboundLoss, o.LossByFlow = v.ReplyLoss, v.OutboundLoss, v.LossByFlow
			o.Seed = out.seed
			// Zero, which is the default to the generator, means none when it is spelt out.
			if cmd.Flags().Changed("start") && o.Start == 0 {
				o.Start = scenario.AlreadyRunning
			}
			if cmd.Flags().Changed("background") && o.Background == 0 {
				o.Background = scenario.NoBackground
			}
			s, err := scenario.New(args[0], o)
			if err == nil {
				err = out.check(cmd)
			}
			if err != nil {
				return usageError{err}
			}
			return out.write(cmd, s)
		},
	}
	flags := cmd.Flags()
	out.register(flags)
	flags.BoolVar(&o.IPv6, "ipv6", false, "use IPv6")
	flags.DurationVar(&o.Duration, "duration", 0, "length of the capture")
	flags.DurationVar(&o.Start, "start", 0, "when the attack or surge begins; 0 for already running")
	flags.DurationVar(&o.Length, "length", 0, "how long the attack or surge lasts")
	flags.Float64Var(&o.Rate, "rate", 0, "packets/s of the attack or surge")
	flags.Float64Var(&o.Background, "background", 0, "benign packets/s; 0 for none")
	flags.BoolVar(&o.FixedTuple, "fixed-tuple", false, "flood on one five-tuple")
	flags.IntVar(&o.Packets, "packets", 0, "stop after so many packets")
	cmd.AddCommand(newOverlayCommand())
	return cmd
}

func newOverlayCommand() *cobra.Command {
	var (
		o   scenario.OverlayOptions
		out captureOutput
	)
	cmd := &cobra.Command{
		Use:   "overlay BASE [ATTACK] -o FILE",
		Short: "Lay a captured attack over a benign capture, or thin out one capture",
		Args:  cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			o.Base, o.Seed, o.View = args[0], out.seed, out.view
			if len(args) == 2 {
				o.Attack = args[1]
			}
			if cmd.Flags().Changed("start") && o.Start == 0 {
				o.Start = scenario.AlreadyRunning
			}
			if err := errors.Join(o.Check(), out.check(cmd)); err != nil {
				return usageError{err}
			}
			overlay, err := scenario.NewOverlay(o)
			if err != nil {
				return err
			}
			return out.write(cmd, overlay, args...)
		},
	}
	flags := cmd.Flags()
	out.register(flags)
	flags.TextVar(&o.Victim, "victim", netip.Addr{}, "the attacked `address` in ATTACK (default: its busiest destination)")
	flags.TextVar(&o.Host, "host", netip.Addr{}, "the `address` in BASE to aim it at (default: its busiest destination)")
	flags.DurationVar(&o.Start, "start", 0, "when the attack begins, after BASE does (default: half way)")
	flags.Var((*networkList)(&o.Networks), "networks", "own networks (default: the host)")
	flags.StringVar(&o.Kind, "kind", "", "for the truth: flood (the default) or exhaustion")
	flags.StringSliceVar(&o.Vectors, "vectors", nil, "for the truth: the attack's vectors")
	return cmd
}

func listScenarios(w io.Writer, f format) error {
	if f == jsonFormat {
		return json.NewEncoder(w).Encode(map[string]any{"scenarios": scenario.Catalog()})
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, e := range scenario.Catalog() {
		label := "benign"
		if e.Attack {
			label = "attack"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", e.Name, label, e.Summary)
	}
	return table.Flush()
}

// captureOutput holds the flags that scenarios and overlays share.
type captureOutput struct {
	path   string
	part   scenario.Part
	view   scenario.View
	seed   uint64
	format format
}

func (c *captureOutput) register(flags *pflag.FlagSet) {
	c.format = textFormat
	c.format.register(flags)
	flags.StringVarP(&c.path, "output", "o", "", "write `FILE` and FILE.truth.json; - for the capture alone on standard output")
	flags.TextVar(&c.part, "part", scenario.All, "which packets to write: `all|attack|legitimate`")
	flags.Uint64Var(&c.seed, "seed", 1, "the same seed gives the same bytes")
	flags.IntVar(&c.view.Sample, "sample", 0, "keep 1 packet in `N`")
	flags.BoolVar(&c.view.InboundOnly, "inbound-only", false, "keep only what enters the own networks")
	flags.Float64Var(&c.view.ReplyLoss, "reply-loss", 0, "`share` of replies to lose, from 0 to 1")
	flags.Float64Var(&c.view.OutboundLoss, "outbound-loss", 0, "`share` of outbound packets to lose, from 0 to 1")
	flags.BoolVar(&c.view.LossByFlow, "loss-by-flow", false, "lose them by whole flows")
	flags.IntVar(&c.view.SnapLen, "snap-len", 0, "keep at most `N` bytes of a frame")
}

func (c *captureOutput) check(cmd *cobra.Command) error {
	switch {
	case c.path == "":
		return errors.New("say where to write with -o FILE")
	case c.path == "-" && isTerminal(cmd.OutOrStdout()):
		return errors.New("standard output is a terminal: pipe it, or use -o FILE")
	}
	return nil
}

func (c *captureOutput) write(cmd *cobra.Command, capture scenario.Capture, inputs ...string) error {
	var truth scenario.Truth
	var err error
	summary := cmd.OutOrStdout()
	if c.path == "-" {
		truth, err = capture.WritePcap(summary, c.part)
		summary = cmd.ErrOrStderr()
	} else {
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM) // so that Save can clean up
		defer stop()
		truth, err = scenario.Save(ctx, c.path, capture, c.part, inputs...)
	}
	if err != nil {
		return err
	}
	for _, warning := range truth.Warnings {
		fmt.Fprintln(cmd.ErrOrStderr(), "weir: warning:", warning)
	}
	if c.format == jsonFormat {
		return json.NewEncoder(summary).Encode(truth)
	}
	_, err = fmt.Fprintln(summary, truth)
	return err
}
