package accuracy

import (
	"context"
	"io"
	"net/netip"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/meter"
	"github.com/weir/weir/internal/source/capture"
	"github.com/weir/weir/internal/source/scenario"
)

// analyzeGenerated analyses generated traffic as if it were a capture, and returns its truth too.
func analyzeGenerated(s scenario.Capture, networks []netip.Prefix) (*engine.Result, scenario.Truth, error) {
	pr, pw := io.Pipe()
	defer pr.Close() // stops the generator if the analysis ends early
	written := make(chan scenario.Truth, 1)
	go func() {
		truth, err := s.WritePcap(pw, scenario.All)
		written <- truth
		pw.CloseWithError(err)
	}()

	reader, err := capture.Open([]string{"-"}, pr)
	if err != nil {
		return nil, scenario.Truth{}, err
	}
	defer reader.Close()
	result, err := engine.Analyze(context.Background(), reader, meter.Config{Networks: networks, Seed: engine.DefaultSeed})
	if err != nil {
		return nil, scenario.Truth{}, err
	}
	return result, <-written, nil
}
