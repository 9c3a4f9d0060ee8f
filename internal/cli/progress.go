package cli

import (
	"io"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
)

// progressEvery is also how long a job runs before it gets a bar.
const progressEvery = 150 * time.Millisecond

// showProgress draws a bar on w, if that is a terminal, until stop is called. A total of -1 is unknown.
func showProgress(w io.Writer, progress func() (done, total int64)) (stop func()) {
	if !isTerminal(w) {
		return func() {}
	}
	finished := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		ticker := time.NewTicker(progressEvery)
		defer ticker.Stop()
		_, total := progress()
		bar := progressbar.NewOptions64(max(total, -1), progressbar.OptionSetWriter(w), progressbar.OptionSetDescription("reading"),
			progressbar.OptionShowBytes(true), progressbar.OptionShowCount(), progressbar.OptionClearOnFinish(),
			progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionSetWidth(25))
		for {
			select {
			case <-ticker.C:
				done, _ := progress()
				_ = bar.Set64(done) // a bar that cannot be drawn is no reason to stop
			case <-finished:
				_ = bar.Clear()
				return
			}
		}
	})
	return func() {
		close(finished)
		drawing.Wait()
	}
}
