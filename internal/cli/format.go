package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/report"
)

// format is the value of --format.
type format string

const (
	textFormat format = "text"
	jsonFormat format = "json"
)

func (f *format) register(flags *pflag.FlagSet) { flags.Var(f, "format", "form of the report") }

func (f *format) String() string { return string(*f) }

func (*format) Type() string { return "text|json" }

func (f *format) Set(value string) error {
	*f = format(strings.ToLower(value))
	if *f != textFormat && *f != jsonFormat {
		return errors.New("the formats are text and json")
	}
	return nil
}

// write prints the report, and then its warnings on standard error.
func (f *format) write(cmd *cobra.Command, result *engine.Result) error {
	out := cmd.OutOrStdout()
	var err error
	if *f == jsonFormat {
		err = report.JSON(out, result)
	} else {
		err = report.Text(out, result, inColour(out))
	}
	if err != nil {
		return fmt.Errorf("write the report: %w", err)
	}
	for _, warning := range result.Warnings {
		fmt.Fprintln(cmd.ErrOrStderr(), "weir: warning:", warning)
	}
	return nil
}
