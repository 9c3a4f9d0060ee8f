// Package scenario generates labelled traffic from a seed, and lays captures over each other.
//
// Frames go to a capture file or a callback. Nothing here opens a socket, and generated traffic
// uses only addresses and names that are set aside for documentation, benchmarks or the future.
//
// A recipe (catalog.go) casts a plan: a list of sources, each a behaviour at a rate. A run
// (schedule.go) starts their sessions and merges the packets by time, a lens drops what the view
// hides, and the wire builds the rest.
package scenario

import (
	"fmt"
	"io"
	"net/netip"
	"slices"
	"time"
)

// Epoch is when every generated capture begins, in nanoseconds since 1970: 2025-01-15 12:00 UTC.
const Epoch = 1_736_942_400 * int64(time.Second)

// Frame is an Ethernet frame. Data is valid until the callback that received it returns.
type Frame struct {
	Time    int64 // nanoseconds since 1970, in whole microseconds
	Data    []byte
	WireLen int
	Attack  bool // one of the attack's own packets, which the victim's replies are not
}

// Scenario gives the same frames each time that it is played. It is safe for concurrent use.
type Scenario struct {
	recipe   recipe
	options  Options
	networks []netip.Prefix
	label    Attack
}

// New returns the scenario of the name, which Catalog lists.
func New(name string, o Options) (*Scenario, error) {
	all := recipes()
	i := slices.IndexFunc(all, func(r recipe) bool { return r.Name == name })
	if i < 0 {
		return nil, fmt.Errorf("unknown scenario %q", name)
	}
	o, err := all[i].resolve(o)
	if err != nil {
		return nil, fmt.Errorf("scenario %s: %w", name, err)
	}
	p := newPlan(&all[i], o)
	return &Scenario{all[i], o, p.networks, p.label}, nil
}

// Options returns the options in force, with the defaults filled in.
func (s *Scenario) Options() Options { return s.options }

// Networks returns the own networks.
func (s *Scenario) Networks() []netip.Prefix { return slices.Clone(s.networks) }

// Frames yields the frames in time order, until yield returns false.
func (s *Scenario) Frames(yield func(Frame) bool) {
	r := newRun(newPlan(&s.recipe, s.options))
	view := newLens(s.options.view(), s.options.Seed)
	var data []byte
	count := 0
	for p := range r.packets {
		if !view.sees(p) {
			continue
		}
		data = r.wire.appendFrame(data[:0], p)
		count++
		f := Frame{Epoch + int64(p.at.Truncate(time.Microsecond)), view.snap(data), len(data), p.attack}
		if !yield(f) || count == s.options.Packets {
			return
		}
	}
}

// Play yields the frames of a part, as Frames does, and returns the truth about those it reached.
func (s *Scenario) Play(only Part, yield func(Frame) bool) Truth {
	seen := newWitness(Truth{Name: s.recipe.Name, Seed: s.options.Seed, Networks: s.Networks(), View: s.options.view(), Part: only}, s.label)
	s.Frames(func(f Frame) bool { return !seen.admit(f) || yield(f) })
	return seen.testify()
}

// WritePcap writes the frames of a part as a pcap file.
func (s *Scenario) WritePcap(w io.Writer, only Part) (Truth, error) {
	return writePcap(w, s.options.view(), func(yield func(Frame) bool) (Truth, error) { return s.Play(only, yield), nil })
}
