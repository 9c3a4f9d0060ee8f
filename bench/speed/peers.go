package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// peer is another program that reads captures.
type peer struct {
	name, program, versionFlag string
	// args are split at spaces, and then FILE and OUT become the capture and an empty folder.
	args string
	// rival is false for a program that analyses nothing.
	rival bool
	// count finds the number of packets read in what the program prints. If the measured command
	// prints none, countArgs gives one that does.
	count     *regexp.Regexp
	countArgs string
}

var peers = []peer{
	{
		name: "Suricata, no rules", program: "suricata", versionFlag: "-V", rival: true,
		args: "-r FILE -S /dev/null -l OUT --runmode single -k none --set unix-command.enabled=no " +
			"--set outputs.1.eve-log.enabled=no --set stream.memcap=1gb --set stream.reassembly.memcap=2gb",
		count: regexp.MustCompile(`(?i)read 1 files?, (\d+) packets`),
	},
	{
		name: "nfpcapd", program: "nfpcapd", versionFlag: "-V", rival: true,
		args:  "-r FILE -w OUT",
		count: regexp.MustCompile(`Total: Processed: (\d+)`),
	},
	{
		name: "tcpdump, reading only", program: "tcpdump", versionFlag: "--version",
		args:  "-nr FILE udp port 9 and host 192.0.2.1",
		count: regexp.MustCompile(`(\d+) packets?`), countArgs: "--count -nr FILE",
	},
}

var weirCount = regexp.MustCompile(`"records": (\d+)`)

// checkCount fails unless a program says that it read every packet. One that gave up early would look fast.
func checkCount(s sample, count *regexp.Regexp, want int) error {
	found := count.FindSubmatch(slices.Concat(s.stdout, s.stderr))
	if found == nil {
		return fmt.Errorf("no count of packets in its output:\n%s%s", s.stdout, s.stderr)
	}
	if string(found[1]) != strconv.Itoa(want) {
		return fmt.Errorf("read %s packets of %d", found[1], want)
	}
	return nil
}

func (p peer) job(args, file, out string) job {
	words := strings.Fields(args)
	for i, word := range words {
		words[i] = strings.NewReplacer("FILE", file, "OUT", out).Replace(word)
	}
	return job{args: append([]string{p.program}, words...)}
}

func (b *bench) runPeer(ctx context.Context, p peer, file string) (sample, error) {
	out, err := os.MkdirTemp(b.scratch, p.program)
	if err != nil {
		return sample{}, err
	}
	defer os.RemoveAll(out)
	if err := warm(file); err != nil {
		return sample{}, err
	}
	s, err := measure(ctx, p.job(p.args, file, out))
	counted := s
	if err == nil && p.countArgs != "" {
		counted, err = measure(ctx, p.job(p.countArgs, file, out))
	}
	if err != nil {
		return s, err
	}
	return s, checkCount(counted, p.count, b.packets)
}

// besidePeers lets the programs take turns, so that a change in the machine's load touches them all.
func (b *bench) besidePeers(ctx context.Context) error {
	for _, scenario := range []string{"bench-mixed", "bench-syn"} {
		file, err := b.workload(ctx, scenario, b.packets, pcap)
		if err != nil {
			return err
		}
		var own series
		theirs := make([]series, len(peers))
		for run := range b.runs {
			log.Printf("%s beside the peers, run %d of %d", scenario, run+1, b.runs)
			s, err := b.runWeir(ctx, variant{scenario: scenario, packets: b.packets, encoding: pcap})
			if err != nil {
				return err
			}
			own = append(own, s)
			for i, p := range peers {
				if !installed(p.program) {
					continue
				}
				if s, err = b.runPeer(ctx, p, file); err != nil {
					return fmt.Errorf("%s on %s: %w", p.program, scenario, err)
				}
				theirs[i] = append(theirs[i], s)
			}
		}
		b.printComparison(scenario, own, theirs)
	}
	return nil
}

// printComparison takes a series for each of peers, empty for one that is missing.
func (b *bench) printComparison(scenario string, own series, theirs []series) {
	t := b.newTable("`"+scenario+"` beside the peers", slices.Concat([]string{"Program"}, costColumns, []string{"Wall, s"}))
	measured := func(name string, s series) {
		t.row(slices.Concat([]string{name}, s.costs(b.packets), []string{seconds(s.bestWall())})...)
	}
	measured("weir", own)
	var fastest string
	var fastestCPU time.Duration
	for i, p := range peers {
		if len(theirs[i]) == 0 {
			t.row(p.name, "missing: "+p.program+" is not installed")
			continue
		}
		measured(p.name, theirs[i])
		if cpu, _ := theirs[i].cpu(); p.rival && (fastest == "" || cpu < fastestCPU) {
			fastest, fastestCPU = p.program, cpu
		}
	}
	if fastest == "" {
		fmt.Fprintln(b.out, "\nNo peer that analyses traffic is installed, so there is no ratio.")
		return
	}
	best, worst := own.cpu()
	fmt.Fprintf(b.out, "\nweir's best run is %.1f times as fast as the best run of %s, the fastest peer that analyses traffic. Its worst is %.1f times.\n",
		fastestCPU.Seconds()/best.Seconds(), fastest, fastestCPU.Seconds()/worst.Seconds())
}
