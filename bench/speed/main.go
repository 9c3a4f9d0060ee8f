// Command speed measures weir's speed and memory, alone and beside its peers, and prints Markdown
// tables. It needs Linux and GNU time. It uses suricata, nfpcapd, tcpdump, editcap and fastnetmon where
// they are installed, and the captures of the corpus that WEIR_CORPUS names.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// bench is one run of the whole measurement.
type bench struct {
	packets, runs int
	seed          uint64
	dir           string // holds the workloads
	scratch       string // holds what is not kept
	weir          string
	out           io.Writer
}

type part struct {
	name    string
	measure func(context.Context) error
}

func (b *bench) parts() []part {
	return []part{
		{"peers", b.besidePeers}, {"alone", b.alone}, {"small", b.smallCaptures},
		{"live", b.liveCost}, {"memory", b.liveMemory}, {"alerts", b.liveAlerts}, {"defence", b.defence},
	}
}

func main() {
	b := bench{out: os.Stdout}
	flag.StringVar(&b.dir, "dir", "", "keep the workloads in this `folder`, and reuse those in it (default: a temporary one; about 10 GB)")
	flag.IntVar(&b.packets, "packets", 5_000_000, "packets in a workload")
	flag.IntVar(&b.runs, "runs", 3, "runs of each measurement")
	flag.Uint64Var(&b.seed, "seed", 1, "seed of the workloads")
	flag.StringVar(&b.weir, "weir", "", "measure this `binary` (default: build one)")
	var names []string
	for _, p := range b.parts() {
		names = append(names, p.name)
	}
	only := flag.String("only", "", "measure one `part`: "+strings.Join(names, ", "))
	flag.Parse()
	log.SetFlags(0)
	if flag.NArg() > 0 || b.packets < 1 || b.runs < 1 || *only != "" && !slices.Contains(names, *only) {
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM) // so that gigabytes are not left behind
	err := b.run(ctx, *only)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func (b *bench) run(ctx context.Context, only string) (err error) {
	if b.scratch, err = os.MkdirTemp("", "weir-speed-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.scratch)
	if b.dir == "" {
		b.dir = b.scratch
	}
	if err := os.MkdirAll(b.dir, 0o750); err != nil {
		return err
	}

	if b.weir == "" {
		b.weir = filepath.Join(b.scratch, "weir")
		build := exec.CommandContext(ctx, "go", "build", "-o", b.weir, "github.com/weir/weir/cmd/weir")
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if err := runInto(io.Discard, build); err != nil {
			return err
		}
	}

	b.describeSetting(ctx)
	for _, part := range b.parts() {
		if only != "" && only != part.name {
			continue
		}
		if err := part.measure(ctx); err != nil {
			return err
		}
	}
	return nil
}

// runInto runs a command with w as its standard output. Its standard error is shown only if it fails.
func runInto(w io.Writer, cmd *exec.Cmd) error {
	var stderr strings.Builder
	cmd.Stdout, cmd.Stderr = w, &stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return nil
}

func installed(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}
