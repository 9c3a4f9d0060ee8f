package scenario

import (
	"iter"
	"os"
	"time"

	"github.com/weir/weir/internal/source/capture"
	"github.com/weir/weir/internal/traffic"
)

// Loop is a scenario that is played over and over.
type Loop struct {
	next func() (capture.Frame, bool)
	stop func()
}

// Loop plays the scenario without end, with timestamps from start.
func (s *Scenario) Loop(start time.Time) *Loop {
	var l Loop
	l.next, l.stop = iter.Pull(func(yield func(capture.Frame) bool) {
		for shift := start.UnixNano() - Epoch; ; shift += int64(s.options.Duration) {
			for f := range s.Frames {
				if !yield(capture.Frame{Time: f.Time + shift, Link: traffic.LinkEthernet, Data: f.Data, WireLen: uint32(f.WireLen)}) {
					return
				}
			}
		}
	})
	return &l
}

// NextFrame returns the next frame. Its data is valid until the next call.
func (l *Loop) NextFrame() (capture.Frame, error) {
	if f, ok := l.next(); ok {
		return f, nil
	}
	return capture.Frame{}, os.ErrClosed
}

// Close ends the loop.
func (l *Loop) Close() error {
	l.stop()
	return nil
}
