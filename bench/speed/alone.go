package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"runtime"
	"slices"

	"github.com/dustin/go-humanize"
)

// variant is one way to hand weir a workload.
type variant struct {
	scenario, label string
	packets         int
	encoding        encoding // empty if the generator feeds the pipe, with no file
	piped           bool
	flags, env      []string
}

func (b *bench) variants() []variant {
	n := b.packets
	return []variant{
		{scenario: "bench-busy16", label: "pcap", packets: n, encoding: pcap},
		{scenario: "bench-random6", label: "pcap", packets: n, encoding: pcap},
		{scenario: "bench-spoofed-replies", label: "pcap", packets: n, encoding: pcap},
		{scenario: "bench-mixed", label: "pcap, with `--networks`", packets: n, encoding: pcap, flags: []string{"--networks", "198.18.0.0/20,2001:db8:1::/48"}},
		{scenario: "bench-mixed", label: "pcapng", packets: n, encoding: pcapng},
		{scenario: "bench-mixed", label: "gzip", packets: max(n/5, 1), encoding: pcapGzip},
		{scenario: "bench-mixed", label: "zstd", packets: n, encoding: pcapZstd},
		{scenario: "bench-mixed", label: "pcap, through a pipe", packets: n, encoding: pcap, piped: true},
		{scenario: "bench-syn", label: "streamed from the generator", packets: 10 * n, piped: true},
		{scenario: "bench-random6", label: "streamed from the generator", packets: 10 * n, piped: true},
	}
}

// runWeir measures one analysis. What feeds a pipe is not counted.
func (b *bench) runWeir(ctx context.Context, v variant) (s sample, err error) {
	var file string
	feed := func(w io.Writer) error { return runInto(w, b.generator(ctx, v.scenario, v.packets)) }
	if v.encoding != "" {
		if file, err = b.workload(ctx, v.scenario, v.packets, v.encoding); err != nil {
			return s, err
		}
		if err := warm(file); err != nil {
			return s, err
		}
		feed = func(w io.Writer) error { return copyFile(w, file) }
	}
	j := job{args: slices.Concat([]string{b.weir, "analyze", "--format", "json"}, v.flags), env: v.env}
	if v.piped {
		j.args = append(j.args, "-")
		s, err = measureFed(ctx, j, feed)
	} else {
		j.args = append(j.args, file)
		s, err = measure(ctx, j)
	}
	if err == nil {
		err = checkCount(s, weirCount, v.packets)
	}
	if err != nil {
		return s, fmt.Errorf("weir on %s: %w", v.scenario, err)
	}
	return s, nil
}

func measureFed(ctx context.Context, j job, feed func(io.Writer) error) (sample, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return sample{}, err
	}
	fed := make(chan error)
	go func() { fed <- cmp.Or(feed(w), w.Close()) }()
	j.stdin = r
	s, err := measure(ctx, j)
	return s, cmp.Or(err, r.Close(), <-fed)
}

func (b *bench) alone(ctx context.Context) error {
	var rows [][]string
	for _, v := range b.variants() {
		row := []string{"`" + v.scenario + "`", v.label, humanize.Comma(int64(v.packets))}
		if v.encoding == pcapng && !installed("editcap") {
			rows = append(rows, append(row, "missing: editcap is not installed"))
			continue
		}
		log.Printf("%s, %s", v.scenario, v.label)
		runs, err := b.takeTurns(ctx, v)
		if err != nil {
			return err
		}
		wall := seconds(runs[0].bestWall())
		if v.encoding == "" {
			wall = "" // it would be the generator's
		}
		rows = append(rows, slices.Concat(row, runs[0].costs(v.packets), []string{wall}))
	}
	t := b.newTable("weir alone", slices.Concat([]string{"Workload", "Input", "Packets"}, costColumns, []string{"Wall, s"}))
	for _, row := range rows {
		t.row(row...)
	}
	return b.cores(ctx)
}

// takeTurns runs the variants in turn, b.runs times, and returns a series for each.
func (b *bench) takeTurns(ctx context.Context, variants ...variant) ([]series, error) {
	runs := make([]series, len(variants))
	for range b.runs {
		for i, v := range variants {
			s, err := b.runWeir(ctx, v)
			if err != nil {
				return nil, err
			}
			runs[i] = append(runs[i], s)
		}
	}
	return runs, nil
}

// cores compares one core with all of them. A report that differs between runs is an error.
func (b *bench) cores(ctx context.Context) error {
	cores := runtime.GOMAXPROCS(0)
	t := b.newTable("Cores", []string{"Workload", "Wall on 1 core, s", fmt.Sprintf("On %d, s", cores), "Speed-up", "JSON"})
	for _, scenario := range []string{"bench-mixed", "bench-syn", "bench-busy16"} {
		all := variant{scenario: scenario, packets: b.packets, encoding: pcap}
		one := all
		one.env = []string{"GOMAXPROCS=1"}
		runs, err := b.takeTurns(ctx, one, all)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(slices.Concat(runs...), func(s sample) bool { return !bytes.Equal(s.stdout, runs[0][0].stdout) }) {
			return fmt.Errorf("the JSON report of %s differs between runs on 1 and %d cores", scenario, cores)
		}
		slow, fast := runs[0].bestWall(), runs[1].bestWall()
		t.row("`"+scenario+"`", seconds(slow), seconds(fast), fmt.Sprintf("%.2f", slow.Seconds()/fast.Seconds()), "byte-identical")
	}
	return nil
}
