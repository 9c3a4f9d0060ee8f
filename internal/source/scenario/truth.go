package scenario

import (
	"fmt"
	"net/netip"
	"time"
)

// TruthVersion changes when a field of Truth changes its meaning or goes away.
const TruthVersion = 1

// The kinds of attack.
const (
	KindFlood      = "flood"
	KindExhaustion = "exhaustion"
)

// Truth says what a capture holds. Its counts and times are measured on the frames.
type Truth struct {
	Version  int            `json:"version"`
	Name     string         `json:"name"`
	Seed     uint64         `json:"seed"`
	Networks []netip.Prefix `json:"networks"`
	View     View           `json:"view"`
	Part     Part           `json:"part"`
	Packets  int64          `json:"packets"` // of the part
	Bytes    int64          `json:"bytes"`   // their wire lengths
	Start    time.Time      `json:"start,omitzero"`
	End      time.Time      `json:"end,omitzero"`
	Attacks  []Attack       `json:"attacks"`            // those that the view shows, whatever the part
	Warnings []string       `json:"warnings,omitempty"` // about an overlay's inputs
}

// String sums the truth up in a line, and one more for each attack.
func (t Truth) String() string {
	s := fmt.Sprintf("%s: %d packets over %v, own networks %v", t.Name, t.Packets, t.End.Sub(t.Start).Round(time.Millisecond), t.Networks)
	for _, a := range t.Attacks {
		s += fmt.Sprintf("\n%s on %v: %d packets from %s to %s, vectors %v",
			a.Kind, a.Target, a.Packets, a.Start.Format(time.TimeOnly), a.End.Format(time.TimeOnly), a.Vectors)
	}
	return s
}

// Attack is what a detector should report as one incident.
type Attack struct {
	Kind    string       `json:"kind"`
	Target  netip.Prefix `json:"target"`
	Source  netip.Prefix `json:"source,omitzero"` // of an outbound flood
	Vectors []string     `json:"vectors"`
	Start   time.Time    `json:"start"`
	End     time.Time    `json:"end"`
	// Reaches10k is the first packet of the first 1,000 that come within 100 ms, or zero.
	Reaches10k time.Time `json:"reaches_10k,omitzero"`
	Packets    int64     `json:"packets"`
}

// witness measures a stream of frames for its truth.
type witness struct {
	truth       Truth
	label       Attack
	all, attack span
	recent      []int64 // a ring of the attack's latest times
	within      int64   // the time that they take at 10,000 packets/s
}

type span struct{ first, last, packets int64 }

func (s *span) add(t int64) {
	if s.packets == 0 {
		s.first = t
	}
	s.last = t
	s.packets++
}

func newWitness(t Truth, label Attack) *witness {
	const fewestToJudgeBy = 20
	sample := max(1, t.View.Sample)
	n := max(1000/sample, fewestToJudgeBy)
	return &witness{truth: t, label: label, recent: make([]int64, n), within: int64(n*sample) * int64(time.Second) / 10_000}
}

// admit notes a frame and reports whether it belongs to the part.
func (w *witness) admit(f Frame) bool {
	if f.Attack {
		n := int64(len(w.recent))
		w.recent[w.attack.packets%n] = f.Time
		w.attack.add(f.Time)
		if oldest := w.recent[w.attack.packets%n]; w.label.Reaches10k.IsZero() && w.attack.packets >= n && f.Time-oldest <= w.within {
			w.label.Reaches10k = utc(oldest)
		}
	}
	if w.truth.Part != All && f.Attack != (w.truth.Part == AttackOnly) {
		return false
	}
	w.all.add(f.Time)
	w.truth.Bytes += int64(f.WireLen)
	return true
}

func (w *witness) testify() Truth {
	t := w.truth
	t.Version, t.Packets, t.Attacks = TruthVersion, w.all.packets, []Attack{}
	if t.Packets > 0 {
		t.Start, t.End = utc(w.all.first), utc(w.all.last)
	}
	if w.attack.packets > 0 {
		a := w.label
		a.Start, a.End, a.Packets = utc(w.attack.first), utc(w.attack.last), w.attack.packets
		t.Attacks = append(t.Attacks, a)
	}
	return t
}

func utc(nanoseconds int64) time.Time { return time.Unix(0, nanoseconds).UTC() }
