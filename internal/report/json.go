// Package report writes the result of an analysis for people and for programs.
package report

import (
	"encoding/json"
	"io"

	"github.com/weir/weir/internal/engine"
)

// JSON writes the result as one indented object.
func JSON(w io.Writer, r *engine.Result) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false) // filters are full of & and >
	return encoder.Encode(r)
}
