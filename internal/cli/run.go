package cli

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/agent"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/source/capture"
	"github.com/weir/weir/internal/source/live"
)

func newRunCommand() *cobra.Command {
	var (
		job    daemonJob
		replay []string
		pace   live.Pace
	)
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Watch interfaces for attacks, keep their history and send alerts",
		Long: `Watch interfaces for attacks, keep their history and send alerts. Until an enforcer is
configured, weir only proposes rules. Flags win over the config file, which SIGHUP or 'weir reload' applies again.`,
		Example: `  sudo weir run --interface eth0
  sudo weir run --interface eth0 --enforce nftables
  sudo weir run --interface eth1 --networks 192.0.2.0/24 --notify-script /usr/local/bin/page-me
  weir run --replay attack.pcap --config weir.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if pace.Speed < 0 || pace.Speed != 0 && len(replay) == 0 {
				return usageError{errors.New("--replay-speed is a factor of 0 or more, and goes with --replay")}
			}
			if len(replay) > 0 {
				reader, err := capture.Open(replay, cmd.InOrStdin())
				if err != nil {
					return err
				}
				defer reader.Close()
				job.frames, job.pace, job.kind = reader, pace, "replay"
			} else if _, err := os.Stat(config.DefaultPath); job.configPath == "" && !errors.Is(err, os.ErrNotExist) {
				job.configPath = config.DefaultPath
			}
			err := job.run(cmd)
			if errors.Is(err, agent.ErrNoInterface) {
				return usageError{err}
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&job.configPath, "config", "", "config `file` (default: "+config.DefaultPath+" if it exists, but not for a replay)")
	flags.StringSliceVarP(&job.flags.Interfaces, "interface", "i", nil, "interfaces to watch, by `name`")
	flags.Var((*networkList)(&job.flags.Networks), "networks", "your own networks (default: the interfaces' addresses)")
	flags.StringVar(&job.flags.NotifyScript, "notify-script", "", "`program` to call as: SCRIPT start|change|end TARGET")
	flags.StringVar(&job.flags.Enforce, "enforce", "", "filter attacks automatically, with `nftables or xdp`")
	flags.StringArrayVar(&replay, "replay", nil, "take the packets from this capture `file` instead")
	flags.Float64Var(&pace.Speed, "replay-speed", 0, "1 replays at the capture's own pace (default: as fast as possible)")
	job.register(flags)
	cmd.MarkFlagsMutuallyExclusive("interface", "replay")
	return cmd
}
