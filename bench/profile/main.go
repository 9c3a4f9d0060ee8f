// Command profile writes the CPU profile by which the compiler optimises weir. Run it after a
// change to the packet path:
//
//	go run -trimpath ./bench/profile -o cmd/weir/default.pgo
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"runtime/pprof"

	"github.com/weir/weir/internal/cli"
	"github.com/weir/weir/internal/source/scenario"
)

// The profile comes from another seed than the benchmark's, and from lifelike traffic too.
var workloads = map[string]scenario.Options{
	"bench-mixed": {Seed: 77},
	"bench-syn":   {Seed: 77, Packets: 1_000_000},
	"demo":        {Seed: 77},
	"busy":        {Seed: 77, Background: 20_000},
}

const rounds = 12

func main() {
	out := flag.String("o", "default.pgo", "file to write")
	flag.Parse()
	if err := run(*out); err != nil {
		log.Fatal(err)
	}
}

func run(out string) error {
	dir, err := os.MkdirTemp("", "weir-profile-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	for name, options := range workloads {
		s, err := scenario.New(name, options)
		if err != nil {
			return err
		}
		if _, err := scenario.Save(context.Background(), filepath.Join(dir, name), s, scenario.All); err != nil {
			return err
		}
	}

	profile, err := os.Create(out)
	if err != nil {
		return err
	}
	if err := pprof.StartCPUProfile(profile); err != nil {
		return err
	}
	for range rounds {
		for name := range workloads {
			if status := cli.Run([]string{"analyze", filepath.Join(dir, name)}, nil, io.Discard, os.Stderr); status != 0 {
				return fmt.Errorf("analyse %s: exit status %d", name, status)
			}
		}
	}
	pprof.StopCPUProfile()
	return profile.Close()
}
