// Command weir finds floods in network traffic, explains them, and filters them.
package main

import (
	"os"
	"runtime/debug"

	"github.com/weir/weir/internal/cli"
)

// softMemoryLimit makes the collector work harder before it lets the heap double. The tables
// have fixed sizes that come to less, and the program itself takes about 35 MiB.
const softMemoryLimit = 92 << 20

func main() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softMemoryLimit)
	}
	os.Exit(cli.Run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
