package meter

import (
	"math"
	"time"

	"github.com/axiomhq/hyperloglog"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/traffic"
)

const (
	// A window ends when it is old enough and has seen enough packets, or at longestWindow.
	shortestWindow = int64(time.Second)
	windowPackets  = 3000
	longestWindow  = int64(20 * time.Second)
	// Until they are found to be an attack, requests have longer windows: it takes a while to see a client repeat itself.
	requestWindow = int64(10 * time.Second)

	// lookEvery is how many packets bring a look forward from the next tick.
	lookEvery = 256
	// A sudden rise to onsetRate starts a new window, so that the calm before does not dilute it.
	onsetRate   = 2000
	onsetFactor = 2
	onsetMinAge = int64(300 * time.Millisecond)

	probeBytes = 64 // of payload: enough for a DNS name or an HTTP path

	sketchPrecision = 10 // 1 KiB, and counts within about 3%
)

// Probe is a sample of a suspect's traffic.
type Probe struct {
	traffic.Sample
	Key     flow.Key
	Verdict flow.Verdict
	start   [probeBytes]byte
}

// Payload returns as much of the payload as the probe kept.
func (p *Probe) Payload() []byte { return p.start[:min(int(p.Captured), len(p.start))] }

// Burst is the packets of one signal at one suspect, over a window of time.
type Burst struct {
	Signal flow.Signal
	// Onset is when the packets began to come this fast, and Earlier how many came between then
	// and Start. For a window that only carries on from the last, Onset is Start.
	Onset, Start, Last int64
	Earlier            uint64
	Packets, Bytes     uint64
	// Probes is a uniform sample of the window, oldest first.
	Probes []Probe
	// Change is set once change detection has raised the signal.
	Change *Change
	// Audit is set when the burst was picked at random, with no suspicion.
	Audit bool

	// Examined and Confirmed are the observer's notes on the window: how many packets it held at
	// the last close look, and whether an attack was found in it.
	Examined  uint64
	Confirmed bool

	suspect                      *Suspect
	shallow                      []Probe // the burst's own room for probes, while it has a deep one
	rose                         int64   // the onset of the latest sudden window
	habits                       *Habits
	before                       Counts
	seen                         uint64 // of Packets, which may be estimated from a sample
	stride, nextProbe            uint64
	lookedAt                     int64 // at the last multiple of lookEvery
	sources, flows, destinations distinct
}

// distinct estimates the number of different values, remembering the answer: it is slow to get.
type distinct struct {
	sketch    *hyperloglog.Sketch
	estimate  float64
	atPackets uint64
}

func (d *distinct) count(b *Burst) float64 {
	if d.atPackets != b.Packets {
		d.estimate, d.atPackets = float64(min(max(d.sketch.Estimate(), 1), b.seen)), b.Packets
		if b.seen < b.Packets {
			d.estimate = extrapolate(d.estimate, float64(b.seen), float64(b.Packets))
		}
	}
	return d.estimate
}

// extrapolate returns how many values all the packets would show, if those that were seen show
// found, and all values are equally common.
func extrapolate(found, seen, packets float64) float64 {
	if found >= 0.9*seen { // within the sketch's error, every packet has its own
		return packets
	}
	values := found
	for range 40 {
		values = found / -math.Expm1(-seen/values)
	}
	return values * -math.Expm1(-packets/values)
}

func newBurst() *Burst {
	b := &Burst{Probes: make([]Probe, 0, shallowProbes)}
	for _, d := range b.sketches() {
		d.sketch, _ = hyperloglog.NewSketch(sketchPrecision, false) // fails only on a bad precision
	}
	return b
}

func (b *Burst) sketches() [3]*distinct { return [3]*distinct{&b.sources, &b.flows, &b.destinations} }

// Sources estimates the number of source addresses in the window.
func (b *Burst) Sources() float64 { return b.sources.count(b) }

// Flows estimates the number of five-tuples in the window.
func (b *Burst) Flows() float64 { return b.flows.count(b) }

// Destinations estimates the number of addresses that the window's packets went to.
func (b *Burst) Destinations() float64 {
	if b.suspect.Prefix.IsSingleIP() {
		return 1
	}
	return b.destinations.count(b)
}

// Span is the time from the window's start to its last packet, in seconds. Packets that all have
// one timestamp come from a clock that counts whole seconds, or are taken as if they did.
func (b *Burst) Span() float64 {
	if b.Last == b.Start {
		return 1
	}
	return Seconds(b.Last - b.Start)
}

// Context returns everything that the suspect received during the window.
func (b *Burst) Context() Counts {
	c := b.suspect.Totals()
	c.add(&b.before, -1)
	return c
}

func (b *Burst) restart(now int64) {
	b.Onset, b.Start, b.lookedAt = now, now, now
	b.Earlier, b.Packets, b.Bytes, b.Examined = 0, 0, 0, 0
	b.seen, b.stride, b.nextProbe = 0, 1, 1
	b.Confirmed = false
	b.Probes = b.Probes[:0]
	b.before = b.suspect.Totals()
	for _, d := range b.sketches() {
		d.sketch.Reset()
		d.atPackets = 0
	}
}

func (m *Meter) addToBurst(b *Burst, p *packet) {
	n := 1 + uint64(p.Others)
	for b.stride < n { // every probe must stand for as many packets
		m.halveProbes(b)
	}
	b.Packets, b.seen = b.Packets+n, b.seen+1
	b.Bytes += n * uint64(p.WireLen)
	b.Last = m.now
	b.sources.sketch.InsertHash(m.hash.Addr(p.Src, 0))
	b.flows.sketch.InsertHash(p.key.Flow())
	if b.suspect.wide {
		b.destinations.sketch.InsertHash(m.hash.Addr(p.Dst, 0))
	}

	// One packet at a random place in each stride follows the rate closely, and cannot fall in
	// step with a sender that takes turns.
	if b.Packets >= b.nextProbe {
		b.Probes = b.Probes[:len(b.Probes)+1]
		probe := &b.Probes[len(b.Probes)-1]
		p.sample(&probe.Sample, 1)
		probe.Key, probe.Verdict = p.key, p.verdict
		probe.start = p.start
		if len(b.Probes) == cap(b.Probes) && !m.deepen(b) {
			m.halveProbes(b)
		}
		b.nextProbe = uint64(len(b.Probes))*b.stride + m.random.Uint64()&(b.stride-1) + 1
	}
}

func (m *Meter) halveProbes(b *Burst) {
	for i := range len(b.Probes) / 2 {
		b.Probes[i] = b.Probes[2*i+int(m.random.Uint64()&1)]
	}
	b.Probes, b.stride = b.Probes[:len(b.Probes)/2], 2*b.stride
}

// surged reports whether the latest lookEvery packets came much faster than those before.
func (b *Burst) surged(now int64) bool {
	// Slow attacks come in clumps, and are judged by adding the clumps up.
	if now-b.Start < onsetMinAge || b.Signal == flow.Trickle || b.Signal == flow.ClosedWindow {
		return false
	}
	recent := lookEvery / max(Seconds(now-b.lookedAt), 1e-6)
	return recent >= onsetRate && recent >= onsetFactor*float64(b.Packets)/Seconds(now-b.Start)
}

func (b *Burst) due(now int64) bool {
	age, shortest := now-b.Start, shortestWindow
	if b.Signal == flow.HTTPRequest && !b.suspect.Claimed().Has(b.Signal) {
		shortest = requestWindow
	}
	return age >= longestWindow || age >= shortest && b.Packets >= windowPackets
}
