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
	// destination is where an IPv4 frame has that address. It can be changed, as neither daemon reads checksums.
	destination = 14 + 16
)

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

// liveMemory fills each of the daemon's tables in turn.
func (b *bench) liveMemory(ctx context.Context) error {
	if os.Geteuid() != 0 {
		return nil
	}
	const frames, victims = 1_000_000, 300
	t := b.newTable("The daemon's memory under stress", []string{"Traffic, each after the last", "Peak RSS, MiB"})
	networks := []netip.Prefix{netip.MustParsePrefix("198.18.0.0/16"), netip.MustParsePrefix("2001:db8::/32"), netip.MustParsePrefix("10.0.0.0/7")}
	return b.onLink([]starter{b.weirDaemon}, networks, func(daemons []*daemon, sender *testenv.Sender) error {
		for _, name := range []string{"bench-busy16", "bench-random6", "bench-syn"} {
			s, err := generate(name, scenario.Options{Seed: b.seed, Packets: frames})
			if err != nil {
				return err
			}
			label := "`" + name + "`"
			if name == "bench-syn" {
				label = fmt.Sprint("SYN floods on ", victims, " hosts at once")
				for i, frame := range s.frames {
					copy(frame[destination:], []byte{10 + byte(i%victims/256), byte(i % victims), 0, 1})
				}
			}
			if _, err := sender.Send(ctx, s.frames, 3*frames, 3*liveRate); err != nil {
				return err
			}
			peak, err := daemons[0].peakKiB()
			if err != nil {
				return err
			}
			t.row(label, fmt.Sprint(peak/1024))
		}
		return nil
	})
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
