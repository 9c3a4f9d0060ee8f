package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/weir/weir/internal/source/scenario"
	"github.com/weir/weir/internal/testenv"
)

// liveAlerts shows both daemons the same frames at once, with their shipped settings.
func (b *bench) liveAlerts(ctx context.Context) error {
	if os.Geteuid() != 0 {
		log.Print("alerts are not timed: that needs root")
		return nil
	}
	flood, err := generate("bench-syn", scenario.Options{Seed: b.seed, Packets: 500_000})
	if err != nil {
		return err
	}
	spread := stream{networks: []netip.Prefix{netip.PrefixFrom(flood.networks[0].Addr(), 24).Masked()}}
	for i, frame := range flood.frames {
		spread.frames = append(spread.frames, slices.Clone(frame))
		spread.frames[i][destination+3] = byte(1 + i%250)
	}
	download, err := generate("download", scenario.Options{Seed: b.seed, Start: time.Second, Duration: 21 * time.Second, Rate: 38_000})
	if err != nil {
		return err
	}

	starters := b.contestants("on")
	t := b.newTable("From the first packet to the script", []string{"Traffic", "weir", "FastNetMon"}[:1+len(starters)])
	for _, c := range []struct {
		label string
		stream
		rate    float64
		seconds int
		runs    int
	}{
		{"SYN flood, 100,000 packets/s", flood, 100_000, 15, b.runs},
		{"SYN flood, 40,000 packets/s", flood, 40_000, 15, b.runs},
		{"SYN flood, 25,000 packets/s", flood, 25_000, 15, b.runs},
		{"57,000 SYNs/s over 250 hosts, for 26 s", spread, 57_000, 26, 1},
		{"One download, for 20 s", download, float64(len(download.frames)) / 20, 20, 1},
	} {
		log.Print(c.label)
		delays, targets := make([][]time.Duration, len(starters)), make([]string, len(starters))
		for range c.runs {
			err := b.onLink(starters, c.networks, func(daemons []*daemon, sender *testenv.Sender) error {
				ctx, enough := context.WithCancel(ctx)
				defer enough()
				go cancelOnceAllAlert(ctx, enough, daemons)
				began := time.Now()
				if _, err := sender.Send(ctx, c.frames, int(c.rate)*c.seconds, c.rate); ctx.Err() == nil && err != nil {
					return err
				}
				for i, d := range daemons {
					if at, target := d.firstAlert(); !at.IsZero() {
						delays[i], targets[i] = append(delays[i], at.Sub(began)), target
					}
				}
				return nil
			})
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
		}
		cells := []string{c.label}
		for i, d := range delays {
			cells = append(cells, describeDelays(d, c.runs, targets[i]))
		}
		t.row(cells...)
	}
	return nil
}

func cancelOnceAllAlert(ctx context.Context, cancel func(), daemons []*daemon) {
	for ctx.Err() == nil && slices.ContainsFunc(daemons, func(d *daemon) bool { at, _ := d.firstAlert(); return at.IsZero() }) {
		time.Sleep(200 * time.Millisecond)
	}
	cancel()
}

func describeDelays(delays []time.Duration, runs int, target string) string {
	switch {
	case len(delays) == 0:
		return "no alert"
	case len(delays) < runs:
		return fmt.Sprintf("an alert in %d of %d runs", len(delays), runs)
	case runs == 1:
		return fmt.Sprintf("%s s, for %s", seconds(delays[0]), target)
	default:
		return fmt.Sprintf("%s to %s s", seconds(slices.Min(delays)), seconds(slices.Max(delays)))
	}
}
