package engine

import (
	"time"

	"github.com/weir/weir/internal/detect/judge"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/meter"
	"github.com/weir/weir/internal/traffic"
)

const (
	listenFor = int64(5 * time.Second)
	// The pause between runs doubles up to longestRest, so that a new daemon soon has a few.
	longestRest = int64(10 * time.Minute)
)

// bystander collects runs of ordinary packets, as examples for training.
type bystander struct {
	length int

	host       traffic.Addr
	run        []meter.Observation
	from, rest int64
	ready      bool
}

func (b *bystander) observe(l *meter.Load, m *meter.Meter, j *judge.Judge) {
	switch now := l.Until(); {
	case b.from == 0, now >= b.from && !j.Quiet():
		b.pause(now)
	case now >= b.from+listenFor: // by now, an attack in the run would have been found
		b.ready = true
	case now >= b.from && len(b.run) < b.length:
		l.Each(func(r *traffic.Record, v flow.Verdict, weight uint32) {
			if len(b.run) == 0 && m.IsOwn(r.Dst) {
				b.host = r.Dst
			}
			for ; r.Dst == b.host && weight > 0 && len(b.run) < b.length; weight-- {
				b.run = append(b.run, meter.Observation{Record: *r, Verdict: v})
			}
		})
	}
}

func (b *bystander) pause(now int64) {
	b.rest = min(max(2*b.rest, listenFor), longestRest)
	b.from, b.run, b.ready = now+b.rest, nil, false
}

func (b *bystander) take() []meter.Observation {
	if !b.ready {
		return nil
	}
	run := b.run
	b.from, b.run, b.ready = 0, nil, false
	return run
}
