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

const (
	liveRate = 100_000
	// idleFor is a whole number of both daemons' periods.
	idleFor = 10 * time.Second
)

// stream is frames to send, and the networks that they are for.
type stream struct {
	frames   [][]byte
	networks []netip.Prefix
}

func generate(name string, o scenario.Options) (stream, error) {
	s, err := scenario.New(name, o)
	if err != nil {
		return stream{}, err
	}
	generated := stream{networks: s.Networks()}
	for f := range s.Frames {
		generated.frames = append(generated.frames, slices.Clone(f.Data))
	}
	return generated, nil
}

// onLink starts daemons at one end of a new veth pair, and gives measure a sender at the other.
func (b *bench) onLink(starters []starter, networks []netip.Prefix, measure func([]*daemon, *testenv.Sender) error) error {
	pair, err := testenv.NewPair()
	if err != nil {
		return err
	}
	defer pair.Close()
	sender, err := pair.Far.Sender(testenv.Link)
	if err != nil {
		return err
	}
	defer sender.Close()
	var daemons []*daemon
	for _, start := range starters {
		d, err := b.startDaemon(start, pair.Near, networks)
		if err != nil {
			return err
		}
		defer d.stop()
		daemons = append(daemons, d)
	}
	return measure(daemons, sender)
}

// contestants returns weir, and FastNetMon if it is installed.
func (b *bench) contestants(tracking string) []starter {
	if !installed("fastnetmon") {
		return []starter{b.weirDaemon}
	}
	return []starter{b.weirDaemon, fastNetMon(tracking)}
}

// liveCost lets the daemons take turns on the same frames.
func (b *bench) liveCost(ctx context.Context) error {
	if os.Geteuid() != 0 {
		log.Print("the daemons are not measured: that needs root")
		return nil
	}
	for _, name := range []string{"bench-mixed", "bench-syn"} {
		s, err := generate(name, scenario.Options{Seed: b.seed, Packets: b.packets * 2 / 5})
		if err != nil {
			return err
		}
		starters := b.contestants("off")
		runs, idle := make([]series, len(starters)), make([]float64, len(starters))
		for run := range b.runs {
			log.Printf("%s live, run %d of %d", name, run+1, b.runs)
			for i := range starters {
				err := b.onLink(starters[i:i+1], s.networks, func(daemons []*daemon, sender *testenv.Sender) error {
					cost, idleShare, err := costOf(ctx, daemons[0], sender, s.frames)
					runs[i], idle[i] = append(runs[i], cost), max(idle[i], idleShare)
					return err
				})
				if err != nil {
					return err
				}
			}
		}
		t := b.newTable("`"+name+"` live", slices.Concat([]string{"Daemon"}, costColumns, []string{"Idle, share of a core"}))
		for i, label := range []string{"weir", "FastNetMon, connection tracking off"}[:len(starters)] {
			t.row(slices.Concat([]string{label}, runs[i].costs(len(s.frames)), []string{fmt.Sprintf("%.2f%%", 100*idle[i])})...)
		}
		if len(runs) > 1 {
			best, worst := runs[0].cpu()
			theirs, _ := runs[1].cpu()
			fmt.Fprintf(b.out, "\nweir's best run is %.1f times as fast as FastNetMon's best. Its worst is %.1f times.\n", theirs.Seconds()/best.Seconds(), theirs.Seconds()/worst.Seconds())
		}
	}
	return nil
}

// costOf returns what the frames cost a daemon above its idle use, and that use as a share of a core.
func costOf(ctx context.Context, d *daemon, sender *testenv.Sender, frames [][]byte) (s sample, idle float64, err error) {
	spent := func(work func() error) (cpu, wall time.Duration, err error) {
		began := time.Now()
		before, errBefore := d.cpu()
		err = work()
		after, errAfter := d.cpu()
		return after - before, time.Since(began), cmp.Or(errBefore, err, errAfter)
	}
	cpu, wall, err := spent(func() error { time.Sleep(idleFor); return nil })
	if err != nil {
		return s, 0, err
	}
	idle = cpu.Seconds() / wall.Seconds()
	cpu, wall, err = spent(func() error {
		_, err := sender.Send(ctx, frames, len(frames), liveRate)
		time.Sleep(2 * time.Second)
		return err
	})
	if err != nil {
		return s, 0, err
	}
	s.cpu = cpu - time.Duration(idle*float64(wall))
	counted, err := d.counted()
	if err == nil && int(counted) != len(frames) {
		err = fmt.Errorf("%s counted %.0f packets of %d", d.name, counted, len(frames))
	}
	if err == nil {
		s.peakKiB, err = d.peakKiB()
	}
	return s, idle, err
}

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
		const lastByteOfDestination = 14 + 19 // neither daemon reads checksums
		spread.frames = append(spread.frames, slices.Clone(frame))
		spread.frames[i][lastByteOfDestination] = byte(1 + i%250)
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
