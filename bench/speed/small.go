package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
)

// answer is how long a user waits for the report on one file.
type answer struct {
	path  string
	bytes int64
	wall  time.Duration
}

// timeAnswer returns the median run, from the start of the process to its end.
func (b *bench) timeAnswer(ctx context.Context, path string) (answer, error) {
	info, err := os.Stat(path)
	if err != nil {
		return answer{}, err
	}
	walls := make([]time.Duration, b.runs)
	for i := range walls {
		if err := cmp.Or(warm(b.weir), warm(path)); err != nil {
			return answer{}, err
		}
		began := time.Now()
		if err := runInto(io.Discard, exec.CommandContext(ctx, b.weir, "analyze", path)); err != nil {
			return answer{}, err
		}
		walls[i] = time.Since(began)
	}
	slices.Sort(walls)
	return answer{path, info.Size(), walls[len(walls)/2]}, nil
}

func (b *bench) smallCaptures(ctx context.Context) error {
	const packets = 10_000
	path, err := b.workload(ctx, "bench-syn", packets, pcap)
	if err != nil {
		return err
	}
	generated, err := b.timeAnswer(ctx, path)
	if err != nil {
		return err
	}
	t := b.newTable("Small captures", []string{"Capture", "Size", "Wall, ms (median run)"})
	row := func(label string, a answer) {
		t.row(label, humanize.Bytes(uint64(a.bytes)), fmt.Sprintf("%.1f", a.wall.Seconds()*1000))
	}
	row("a generated SYN flood of "+humanize.Comma(packets)+" packets", generated)

	corpus := os.Getenv("WEIR_CORPUS")
	if corpus == "" {
		t.row("the corpus", "missing: WEIR_CORPUS is not set")
		return nil
	}
	answers, refused, err := b.timeCorpus(ctx, corpus)
	if err != nil {
		return err
	}
	slowest := answers[len(answers)-1]
	row(fmt.Sprintf("the median of the corpus's %d captures", len(answers)), answers[len(answers)/2])
	row("the slowest of them, `"+filepath.Base(slowest.path)+"`", slowest)
	for _, path := range refused {
		t.row("`"+filepath.Base(path)+"`", "", "not timed: weir gives an error")
	}
	return nil
}

// timeCorpus returns the answers from fastest to slowest, and the files that gave none.
func (b *bench) timeCorpus(ctx context.Context, corpus string) (answers []answer, refused []string, err error) {
	paths, err := filepath.Glob(filepath.Join(corpus, "captures", "*", "*.*cap*"))
	if err != nil {
		return nil, nil, err
	}
	for _, path := range paths {
		if a, err := b.timeAnswer(ctx, path); err == nil {
			answers = append(answers, a)
		} else {
			refused = append(refused, path)
		}
	}
	if len(answers) == 0 {
		return nil, nil, fmt.Errorf("no capture to read in %s", filepath.Join(corpus, "captures"))
	}
	slices.SortFunc(answers, func(a, b answer) int { return cmp.Compare(a.wall, b.wall) })
	return answers, refused, ctx.Err()
}
