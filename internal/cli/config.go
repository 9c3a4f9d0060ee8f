package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/config"
)

func newConfigCommand() *cobra.Command {
	output := textFormat
	check := &cobra.Command{
		Use:   "check [flags] [FILE]",
		Short: "Check a configuration file, and list all its mistakes",
		Long: `Check a configuration file and the files that it names, and print a summary or all its
mistakes. FILE is ` + config.DefaultPath + ` unless you name another. Nobody is contacted.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			path := config.DefaultPath
			if len(args) > 0 {
				path = args[0]
			}
			if path == "" {
				return usageError{errors.New("the file's name is empty")}
			}
			return checkConfig(cmd, path, output)
		},
	}
	output.register(check.Flags())
	cmd := &cobra.Command{
		Use: "config", Short: "Work with the daemon's configuration file", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(check)
	return cmd
}

func checkConfig(cmd *cobra.Command, path string, output format) error {
	result := struct {
		File    string          `json:"file"`
		Valid   bool            `json:"valid"`
		Errors  config.Problems `json:"errors"`
		Summary *config.Summary `json:"summary,omitempty"`
	}{File: path, Errors: config.Problems{}}
	cfg, invalid := config.Load(path, config.Flags{})
	if errors.As(invalid, &result.Errors) {
		invalid = fmt.Errorf("%s is not valid", path)
	} else if invalid == nil {
		result.Valid, result.Summary = true, new(cfg.Summary())
	}

	var err error
	switch {
	case output == jsonFormat:
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetIndent("", "  ")
		err = encoder.Encode(result)
	case result.Valid:
		err = writeConfigSummary(cmd.OutOrStdout(), path, result.Summary)
	default:
		_, err = fmt.Fprintln(cmd.ErrOrStderr(), result.Errors)
	}
	return cmp.Or(err, invalid)
}

func writeConfigSummary(out io.Writer, path string, s *config.Summary) error {
	const shown = 8
	list := func(names []string) string {
		if len(names) > shown {
			return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
		}
		return cmp.Or(strings.Join(names, ", "), "none")
	}
	networks := list(s.Networks)
	if len(s.Networks) == 0 {
		networks = "the interfaces' addresses, and the groups' networks"
	}
	mode := string(s.Mode)
	if len(s.GroupModes) > 0 {
		mode += " (" + list(s.GroupModes) + ")"
	}
	var warnings strings.Builder
	for _, warning := range s.Warnings {
		fmt.Fprintln(&warnings, "warning:", warning)
	}
	_, err := fmt.Fprintf(out, `%s is valid
  interfaces   %s
  networks     %s
  groups       %s
  receivers    %s
  thresholds   %s
  maintenance  %s
  sensitivity  %s
  mode         %s
  enforcers    %s
  API          %s
  data         %s
%s`, path, list(s.Interfaces), networks, list(s.Groups), list(s.Receivers), list(s.Thresholds), list(s.Maintenance), s.Sensitivity,
		mode, list(s.Enforcers), s.API, s.DataDir, warnings.String())
	return err
}
