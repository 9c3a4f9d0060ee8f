package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

type table struct {
	out     io.Writer
	columns int
}

func (b *bench) newTable(title string, columns []string) table {
	fmt.Fprintf(b.out, "\n### %s\n\n", title)
	t := table{b.out, len(columns)}
	t.row(columns...)
	fmt.Fprintln(b.out, strings.Repeat("|---", t.columns)+"|")
	return t
}

// row leaves the cells that are not given empty.
func (t table) row(cells ...string) {
	fmt.Fprintln(t.out, "|", strings.Join(slices.Concat(cells, make([]string, t.columns-len(cells))), " | "), "|")
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.2f", d.Seconds()) }

// describeSetting prints what a reader needs to repeat the measurement.
func (b *bench) describeSetting(ctx context.Context) {
	cpus, _ := os.ReadFile("/proc/cpuinfo") // what cannot be read is shown as unknown
	kernel, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	const version = `(\d+\.\d+\.\d+)`
	fmt.Fprintf(b.out, "- Machine: %s, %d cores, Linux %s\n", find(`model name\s*: (.*)`, cpus), runtime.NumCPU(), find(version, kernel))

	versions := []string{runtime.Version()}
	for _, p := range peers {
		if !installed(p.program) {
			versions = append(versions, p.program+" missing")
			continue
		}
		out, _ := exec.CommandContext(ctx, p.program, p.versionFlag).CombinedOutput()
		versions = append(versions, p.program+" "+find(version, out))
	}
	if installed("fastnetmon") {
		out, _ := exec.CommandContext(ctx, "fastnetmon", "--version").CombinedOutput()
		versions = append(versions, "fastnetmon "+find(version, out))
	}
	fmt.Fprintln(b.out, "- Versions:", strings.Join(versions, ", "))
	fmt.Fprintf(b.out, "- Workloads: %s packets, seed %d, in the page cache\n", humanize.Comma(int64(b.packets)), b.seed)
	fmt.Fprintf(b.out, "- Runs: %d of each. CPU time is user plus system; wall time is the best run's, and RSS the largest\n", b.runs)
}

func find(pattern string, text []byte) string {
	if found := regexp.MustCompile(pattern).FindSubmatch(text); found != nil {
		return string(found[1])
	}
	return "unknown"
}
