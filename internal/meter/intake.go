package meter

import (
	"math/rand/v2"
	"slices"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/traffic"
)

// MaxIntakes is how many intakes can feed one meter.
const MaxIntakes = 65

// blockSize is how many records go through each step together.
const blockSize = 512

// Intake is the part of stage 1 that sees every record: it keeps the clock, follows flows, and
// passes on only the packets that the meter needs. It runs beside the source, on the same core.
type Intake struct {
	Clock Clock
	Flows *flow.Table
	// Records counts all that it has taken.
	Records uint64

	random   rand.PCG
	thinning thinning
	intakes  uint64
	nextTick int64

	// There is room for the packets inside a tunnel to stay with their carrier.
	times    [blockSize + traffic.MaxTunnels]int64
	keys     [blockSize + traffic.MaxTunnels]flow.Key
	verdicts [blockSize + traffic.MaxTunnels]flow.Verdict
}

// NewIntake returns an intake for a meter with the same configuration.
func NewIntake(cfg Config) *Intake {
	return &Intake{
		Flows:  flow.NewTable(flow.NewHasher(cfg.Seed), cfg.Intakes),
		random: *rand.NewPCG(cfg.Seed, 2), thinning: thinning{stride: 1, drawnAt: 1}, intakes: uint64(max(cfg.Intakes, 1)),
	}
}

// Reserve makes the system provide now the memory that a flood would touch first. It forgets all flows.
func (in *Intake) Reserve() { in.Flows.Clear() }

// Take adds what matters of a batch to the load.
func (in *Intake) Take(b *traffic.Batch, l *Load) {
	for rest := b.Records; len(rest) > 0; {
		now := in.Clock.advance(rest)
		if now >= in.nextTick {
			in.nextTick = now - now%TickLength + TickLength
			in.thinning.adapt(in.Records, in.intakes)
		}
		n, tunnels := in.Clock.run(rest, in.nextTick, in.times[:blockSize])
		for ; rest[n-1].Has(traffic.MarkCarrier); n++ {
			in.times[n] = in.times[n-1]
		}
		in.Flows.Track(b, rest[:n], now, in.keys[:], in.verdicts[:])
		in.pick(b, rest[:n], tunnels, l)
		in.Records += uint64(n)
		rest = rest[n:]
	}
	l.records += len(b.Records)
	in.seal(l)
}

// Advance moves the clock to a timestamp at which no packet came, so that silence counts too.
func (in *Intake) Advance(stamp int64, l *Load) {
	in.Clock.advance([]traffic.Record{{Time: stamp}})
	in.seal(l)
}

func (in *Intake) seal(l *Load) {
	l.shifts, in.Clock.shifts = append(l.shifts, in.Clock.shifts...), in.Clock.shifts[:0]
	l.until = in.Clock.now
}

func (in *Intake) pick(b *traffic.Batch, records []traffic.Record, tunnels bool, l *Load) {
	skip := in.thinning.skip
	for i := 0; i < len(records); i++ {
		last, routine := i, in.verdicts[i].Routine()
		for ; tunnels && records[last].Has(traffic.MarkCarrier); last++ {
			routine = in.verdicts[last+1].Routine() && in.verdicts[i].Has(flow.Settled)
		}
		weight := uint32(1)
		if routine {
			if skip--; skip > 0 {
				i = last
				continue
			}
			weight, skip = in.thinning.take(&in.random)
		}
		in.pass(b, records, i, weight, l)
		if last > i { // of nested tunnels, only the outermost and the innermost packet are metered
			in.pass(b, records, last, weight, l)
			i = last
		}
	}
	in.thinning.skip = skip
}

func (in *Intake) pass(b *traffic.Batch, records []traffic.Record, i int, weight uint32, l *Load) {
	n := len(l.packets)
	l.packets = slices.Grow(l.packets, 1)[:n+1]
	p := &l.packets[n]
	p.Record, p.key, p.verdict, p.weight = records[i], in.keys[i], in.verdicts[i], weight*(1+uint32(records[i].Others))
	p.Time = in.times[i]
	if p.Captured > 0 {
		copy(p.start[:], b.Payload(&records[i]))
	}
}
