package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// encoding is a form of capture file, named by its extension.
type encoding string

const (
	pcap     encoding = ".pcap"
	pcapng   encoding = ".pcapng"
	pcapGzip encoding = ".pcap.gz"
	pcapZstd encoding = ".pcap.zst"
)

// generator returns the command that writes a scenario to its standard output.
func (b *bench) generator(ctx context.Context, scenario string, packets int) *exec.Cmd {
	return exec.CommandContext(ctx, b.weir, "scenario", scenario, "--packets", strconv.Itoa(packets), "--seed", fmt.Sprint(b.seed), "-o", "-")
}

// workload returns the path of a scenario's capture, and writes it if it is not there.
func (b *bench) workload(ctx context.Context, scenario string, packets int, e encoding) (string, error) {
	path := filepath.Join(b.dir, fmt.Sprintf("%s-%d-seed%d%s", scenario, packets, b.seed, e))
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	write := func(w io.Writer) error { return runInto(w, b.generator(ctx, scenario, packets)) }
	if e != pcap {
		plain, err := b.workload(ctx, scenario, packets, pcap)
		if err != nil {
			return "", err
		}
		write = func(w io.Writer) error { return convert(ctx, w, plain, e) }
	}

	log.Print("writing ", path)
	// A run that is interrupted must not leave half a file to be reused.
	partial, err := os.Create(path + ".partial")
	if err != nil {
		return "", err
	}
	defer os.Remove(partial.Name())
	// Syncing now keeps write-back out of the measurements.
	if err := cmp.Or(write(partial), partial.Sync(), partial.Close()); err != nil {
		return "", fmt.Errorf("write %s: %w", path, err)
	}
	return path, os.Rename(partial.Name(), path)
}

func convert(ctx context.Context, w io.Writer, plain string, e encoding) error {
	var packer io.WriteCloser
	switch e {
	case pcapGzip:
		packer = gzip.NewWriter(w)
	case pcapZstd:
		encoder, err := zstd.NewWriter(w)
		if err != nil {
			return err
		}
		packer = encoder
	default:
		return runInto(w, exec.CommandContext(ctx, "editcap", "-F", "pcapng", plain, "-"))
	}
	return cmp.Or(copyFile(packer, plain), packer.Close())
}
