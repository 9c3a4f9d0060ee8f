package engine

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/weir/weir/internal/meter"
	"github.com/weir/weir/internal/traffic"
)

// loadsInFlight lets each side work on one load while another waits.
const loadsInFlight = 3

// pump runs the source and the intake in one goroutine, and the meter in this one. Records stay
// in the cache of the core that read them, and only the few that matter cross to the other.
func pump(ctx context.Context, source Source, intake *meter.Intake, m *meter.Meter) error {
	empty, full := make(chan *meter.Load, loadsInFlight), make(chan *meter.Load, loadsInFlight)
	for range loadsInFlight {
		empty <- meter.NewLoad()
	}
	var err error
	go func() {
		defer close(full)
		var batch traffic.Batch
		for err == nil {
			load := <-empty
			load.Reset()
			for err == nil && !load.Full() {
				err = cmp.Or(source.Read(&batch), ctx.Err())
				intake.Take(&batch, load)
			}
			full <- load
		}
	}()
	for load := range full {
		m.Observe(load)
		empty <- load
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
