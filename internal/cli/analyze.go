package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/meter"
	"github.com/weir/weir/internal/source/capture"
)

func newAnalyzeCommand() *cobra.Command {
	var (
		cfg          meter.Config
		output       = textFormat
		failOnAttack bool
	)
	cmd := &cobra.Command{
		Use:   "analyze [flags] FILE...",
		Short: "Find and explain the attacks in packet captures",
		Long: `Find and explain the attacks in packet captures, and propose the narrowest filters for them.

Files are pcap or pcapng, plain, gzip or zstd. Several files are one timeline, and - is
standard input.`,
		Example: `  weir analyze capture.pcap
  weir analyze --networks 192.0.2.0/24,2001:db8::/48 --format json edge-*.pcap.zst
  tcpdump -c 100000 -w - | weir analyze -`,
		Aliases: []string{"analyse"},
		RunE: func(cmd *cobra.Command, paths []string) error {
			if len(paths) == 0 {
				return usageError{errors.New("name a capture file, or - for standard input")}
			}
			if slices.Contains(paths, "-") && isTerminal(cmd.InOrStdin()) {
				return usageError{errors.New("standard input is a terminal: pipe a capture into it")}
			}
			reader, err := capture.Open(paths, cmd.InOrStdin())
			if err != nil {
				return err
			}
			defer reader.Close()

			stop := showProgress(cmd.ErrOrStderr(), reader.Progress)
			result, err := engine.Analyze(cmd.Context(), reader, cfg)
			stop()
			if err != nil {
				return err
			}
			if err := output.write(cmd, result); err != nil {
				return err
			}
			if failOnAttack && result.Attacks() > 0 {
				return errAttackFound
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.Var((*networkList)(&cfg.Networks), "networks", "your own networks, separated by commas (default: any destination is a possible victim)")
	output.register(flags)
	flags.BoolVar(&failOnAttack, "fail-on-attack", false, "exit with status 3 if there is an attack")
	flags.Uint64Var(&cfg.Seed, "seed", engine.DefaultSeed, "key of the hashes and the sampling")
	return cmd
}
