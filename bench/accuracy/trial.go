// Package accuracy runs weir on traffic whose truth is known, and says where it was wrong.
package accuracy

import (
	"context"
	"fmt"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/meter"
	"github.com/weir/weir/internal/source/capture"
)

// The targets.
const (
	MaxDelay       = 300 * time.Millisecond
	MinAttackShare = 0.95
	MaxCollateral  = 0.001
)

// Trial is one run with a known right answer.
type Trial struct {
	Group, Name string
	// Optional is set for an attack so weak that missing it is no fault.
	Optional bool
	run      func() (Outcome, error)
}

// Outcome is what a trial showed.
type Outcome struct {
	Trial
	Found    string   // the incidents, in words
	Faults   []string // empty if weir was right
	Notices  int
	Detected time.Duration // after the attack began
	// Delay is the time from reaching 10,000 packets/s to detection, if the attack reached that.
	Delay *time.Duration
	Rules *RuleScore
}

func (o *Outcome) fault(format string, args ...any) {
	o.Faults = append(o.Faults, fmt.Sprintf(format, args...))
}

// Run carries out the trial. An error in doing so is a fault too.
func (t Trial) Run() Outcome {
	o, err := t.run()
	if err != nil {
		o.fault("%v", err)
	}
	o.Trial = t
	return o
}

// RunAll carries out the trials on all cores.
func RunAll(trials []Trial) []Outcome {
	outcomes := make([]Outcome, len(trials))
	next := make(chan int)
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for i := range next {
				outcomes[i] = trials[i].Run()
			}
		})
	}
	for i := range trials {
		next <- i
	}
	close(next)
	workers.Wait()
	return outcomes
}

func analyzeFile(path string, networks ...netip.Prefix) (*engine.Result, error) {
	reader, err := capture.Open([]string{path}, nil)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	return engine.Analyze(context.Background(), reader, meter.Config{Networks: networks, Seed: engine.DefaultSeed})
}

func outcomeOf(r *engine.Result) Outcome {
	var found []string
	for _, inc := range r.Incidents {
		found = append(found, fmt.Sprintf("%s: %s on %s", inc.Severity, strings.Join(inc.Vectors, " + "), inc.Target))
	}
	if found == nil {
		found = []string{"nothing"}
	}
	return Outcome{Found: strings.Join(found, "; "), Notices: len(r.Incidents) - r.Attacks()}
}

func (o *Outcome) wantNoAttack(r *engine.Result) {
	if r.Attacks() > 0 {
		o.fault("false alarm")
	}
}

// wantOne checks for one incident on the target with exactly these vectors, and returns it.
// It must be an attack, unless a notice will do and there is no attack.
func (o *Outcome) wantOne(r *engine.Result, target netip.Prefix, vectors []string, noticeWillDo bool) *incident.Incident {
	candidates := r.Incidents[:r.Attacks()]
	if len(candidates) == 0 && noticeWillDo {
		candidates = slices.DeleteFunc(slices.Clone(r.Incidents), func(inc incident.Incident) bool { return inc.Kind == incident.Anomaly })
	}
	if len(candidates) != 1 {
		o.fault("%d attacks, want 1", len(candidates))
		return nil
	}
	inc := &candidates[0]
	o.Detected = inc.Detected.Sub(inc.Start)
	if inc.Target != target {
		o.fault("target %s, want %s", inc.Target, target)
	}
	if !slices.Equal(slices.Sorted(slices.Values(inc.Vectors)), slices.Sorted(slices.Values(vectors))) {
		o.fault("vectors %v, want %v", inc.Vectors, vectors)
	}
	return inc
}
