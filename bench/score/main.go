// Command score measures how often weir is right, and prints the tables of docs/accuracy.md.
// It needs tcpdump, and takes the real traffic from the corpus that WEIR_CORPUS names.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weir/weir/bench/accuracy"
)

func main() {
	first := flag.Uint64("first-seed", 501, "first seed of the synthetic traffic; detectors are tuned on those below 500")
	seeds := flag.Uint64("seeds", 4, "number of seeds")
	only := flag.String("only", "", "run only the trials whose group or name holds this text")
	flag.Parse()
	log.SetFlags(0)

	trials, err := realTrials()
	if err != nil {
		log.Fatal(err)
	}
	for seed := range *seeds {
		trials = append(trials, accuracy.Synthetic(*first+seed)...)
	}
	trials = slices.DeleteFunc(trials, func(t accuracy.Trial) bool { return !strings.Contains(t.Group+": "+t.Name, *only) })

	outcomes := accuracy.RunAll(trials)
	accuracy.WriteTables(os.Stdout, outcomes)
	fmt.Println()
	for _, o := range outcomes {
		if len(o.Faults) > 0 && !o.Optional {
			fmt.Printf("- %s: %s: %s. Found %s.\n", o.Group, o.Name, strings.Join(o.Faults, "; "), o.Found)
		}
	}
}

func realTrials() ([]accuracy.Trial, error) {
	corpus := os.Getenv("WEIR_CORPUS")
	if corpus == "" {
		log.Print("WEIR_CORPUS is not set, so only synthetic traffic is scored")
		return nil, nil
	}
	captures := filepath.Join(corpus, "captures")
	files, err := accuracy.Corpus(captures)
	if err != nil {
		return nil, err
	}
	overlays, err := accuracy.Overlays(captures)
	return append(files, overlays...), err
}
