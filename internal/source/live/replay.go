package live

import (
	"context"
	"io"
	"net/netip"
	"time"

	"github.com/weir/weir/internal/source/capture"
	"github.com/weir/weir/internal/traffic"
)

// Frames is what a Replay plays. A *capture.Reader is one.
type Frames interface {
	NextFrame() (capture.Frame, error)
}

// Pace says how fast to play.
type Pace struct {
	Speed float64 // 1 is the frames' own pace, and 0 as fast as possible
	From  int64   // frames before this timestamp are played at once
}

const (
	// longestSilence is in the frames' own time.
	longestSilence = 10 * time.Second
	// roundFrames ends a round, so that the daemon gets to its other work.
	roundFrames = 4096
	batchBytes  = 256 << 10
)

// Replay is a Source with one lane. Records have the frames' own order and timestamps.
type Replay struct {
	frames  Frames
	pace    Pace
	history history
	data    []byte
	totals  Totals

	head capture.Frame // the next frame, unless err is set
	err  error
	// due and played are spans of the frames' time since began: to head, and to this round's end.
	due, played time.Duration
	began       time.Time // when the first paced frame was played
	latest      int64     // the timestamp that due stands for
	started     bool
	quota       int // frames left in this round
}

// NewReplay returns a source that plays frames. Closing it closes them, if they are an io.Closer.
func NewReplay(frames Frames, pace Pace, cfg Config) *Replay {
	return &Replay{frames: frames, pace: pace, history: newHistory(1, cfg.PayloadBytes)}
}

// Lanes returns 1.
func (r *Replay) Lanes() int { return 1 }

// Next implements Source. During a silence it gives empty rounds.
func (r *Replay) Next(ctx context.Context) (Round, error) {
	if !r.started {
		r.started = true
		r.advance()
	}
	if r.err != nil {
		return Round{}, r.err
	}
	var pause time.Duration
	if r.due > r.played {
		wait := float64(r.due)/r.pace.Speed - float64(time.Since(r.began))
		pause = time.Duration(min(max(wait, float64(hurriedPause)), float64(usualPause)))
	}
	if err := sleep(ctx, pause); err != nil {
		return Round{}, err
	}
	if !r.began.IsZero() {
		r.played = time.Duration(min(float64(time.Since(r.began))*r.pace.Speed, 1<<62))
	}
	r.quota = roundFrames
	return Round{}, nil
}

// advance fetches the next frame, and works out when it is due.
func (r *Replay) advance() {
	r.head, r.err = r.frames.NextFrame()
	if r.err != nil || r.pace.Speed <= 0 || r.head.Time < r.pace.From {
		return
	}
	switch step := time.Duration(r.head.Time - r.latest); {
	case r.began.IsZero():
		r.began = time.Now()
	case step > 0:
		r.due += min(step, longestSilence)
	case step > -time.Second: // frames a little out of order must not be waited for twice
		return
	}
	r.latest = r.head.Time
}

// Read implements Source.
func (r *Replay) Read(_ int, b *traffic.Batch) bool {
	b.Records, b.Data = b.Records[:0], r.data[:0]
	for ; r.err == nil && r.quota > 0 && r.due <= r.played; r.advance() {
		if len(b.Records) > 0 && (len(b.Records) >= batchRecords || len(b.Data) >= batchBytes) {
			break
		}
		f, from := &r.head, len(b.Data)
		r.history.wake(f.Time)
		r.quota--
		r.totals.Records++
		r.totals.Bytes += uint64(f.WireLen)
		if b.DecodeFrame(f.Link, f.Time, f.Data, f.WireLen).Skips() {
			b.Data = b.Data[:from]
		} else if r.history.countdown--; r.history.countdown <= 0 {
			r.history.keep(b, sighting{link: f.Link, from: from, to: len(b.Data), wireLen: f.WireLen})
		}
	}
	r.data = b.Data
	return len(b.Records) > 0
}

// Totals implements Source. It passes on the warnings of a *capture.Reader.
func (r *Replay) Totals() Totals {
	totals := r.totals
	totals.Packets = totals.Records
	if files, ok := r.frames.(interface{ Totals() capture.Totals }); ok {
		totals.Warnings = files.Totals().Warnings
	}
	return totals
}

// Evidence implements Source.
func (r *Replay) Evidence(about netip.Prefix, after int64, limit int) (pcapng []byte, frames int, last int64) {
	return evidence([]*history{&r.history}, about, after, limit)
}

// Close implements Source.
func (r *Replay) Close() error {
	if closer, ok := r.frames.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
