package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/meter"
	"github.com/weir/weir/internal/source/scenario"
)

func newDemoCommand() *cobra.Command {
	output := textFormat
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Analyse a built-in scenario, with no file and no root",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := scenario.New("demo", scenario.Options{Seed: 1})
			if err != nil {
				return err
			}
			fmt.Fprintln(cmd.ErrOrStderr(), "Analysing synthetic traffic. No packet is sent; 'weir scenario demo -o demo.pcap' saves it.")
			result, _, err := engine.AnalyzeScenario(cmd.Context(), s, meter.Config{Networks: s.Networks(), Seed: engine.DefaultSeed})
			if err != nil {
				return err
			}
			return output.write(cmd, result)
		},
	}
	output.register(cmd.Flags())
	return cmd
}
