package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

// job is a command to measure.
type job struct {
	args  []string
	env   []string // added to this process's
	stdin io.Reader
}

// sample is what one run cost, and what it printed.
type sample struct {
	cpu, wall      time.Duration
	peakKiB        int
	stdout, stderr []byte
}

// measure runs a job in a network namespace of its own.
//
// Linux starts a child's peak RSS at its parent's, so ours would hide any smaller figure. GNU time,
// of about 1 MiB, stands between and reports the job's own.
func measure(ctx context.Context, j job) (sample, error) {
	report, err := os.CreateTemp("", "weir-speed-rss-")
	if err != nil {
		return sample{}, err
	}
	defer os.Remove(report.Name())
	defer report.Close()

	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "time", append([]string{"-f", "%M", "-o", report.Name()}, j.args...)...)
	cmd.Env = append(os.Environ(), j.env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = j.stdin, &stdout, &stderr
	if err := isolate(cmd); err != nil {
		return sample{}, err
	}
	if err := cmd.Start(); err != nil {
		return sample{}, fmt.Errorf("start GNU time in a new network namespace: %w", err)
	}
	began := time.Now()
	if err := cmd.Wait(); err != nil {
		return sample{}, fmt.Errorf("%s: %w\n%s", strings.Join(j.args, " "), err, &stderr)
	}
	s := sample{
		wall: time.Since(began), cpu: cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(),
		stdout: stdout.Bytes(), stderr: stderr.Bytes(),
	}
	text, err := io.ReadAll(report)
	if err != nil {
		return s, err
	}
	if s.peakKiB, err = strconv.Atoi(string(bytes.TrimSpace(text))); err != nil {
		return s, fmt.Errorf("read peak RSS from GNU time: %w", err)
	}
	return s, nil
}

// warm brings a file into the page cache. Some machines evict it within seconds.
func warm(path string) error { return copyFile(io.Discard, path) }

func copyFile(to io.Writer, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.Copy(to, f)
	return err
}

// series is the runs of one job.
type series []sample

func (s series) cpu() (best, worst time.Duration) {
	return extremes(s, func(run sample) time.Duration { return run.cpu })
}

func (s series) bestWall() time.Duration {
	best, _ := extremes(s, func(run sample) time.Duration { return run.wall })
	return best
}

// costs returns the cells under costColumns.
func (s series) costs(packets int) []string {
	best, worst := s.cpu()
	_, peakKiB := extremes(s, func(run sample) int { return run.peakKiB })
	millions := func(cpu time.Duration) string { return fmt.Sprintf("%.2f", float64(packets)/1e6/cpu.Seconds()) }
	return []string{millions(best), millions(worst), fmt.Sprintf("%.0f", float64(peakKiB)/1024)}
}

var costColumns = []string{"M packets per CPU second, best", "Worst", "Peak RSS, MiB"}

func extremes[T cmp.Ordered](s series, figure func(sample) T) (least, most T) {
	figures := make([]T, len(s))
	for i, run := range s {
		figures[i] = figure(run)
	}
	return slices.Min(figures), slices.Max(figures)
}
