package meter

import (
	"math/rand/v2"
	"slices"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/traffic"
)

// packet is a record that the meter has to see. Its Time is the clock's reading.
type packet struct {
	traffic.Record
	key     flow.Key
	verdict flow.Verdict
	weight  uint32 // how many packets it is counted for
	start   [probeBytes]byte
}

func (p *packet) payload() []byte { return p.start[:min(int(p.Captured), len(p.start))] }

// Load is what an Intake passes to a Meter. It refers to no batch, so the two can run side by side.
type Load struct {
	packets []packet
	shifts  []shift
	until   int64 // the clock's reading after the last record
	records int
}

// A load is full at this many packets, or when it stands for this many records.
const loadPackets, loadRecords = 4096, 1 << 16

// NewLoad returns an empty load, with room for a last batch on top of a full one.
func NewLoad() *Load { return &Load{packets: make([]packet, 0, 4*loadPackets)} }

// Full reports whether the load is worth handing over.
func (l *Load) Full() bool { return len(l.packets) >= loadPackets || l.records >= loadRecords }

// Each shows visit the packets in order, each with the number that it counts for. A carrier is
// followed by its innermost packet. Times are the clock's readings.
func (l *Load) Each(visit func(r *traffic.Record, v flow.Verdict, weight uint32)) {
	for i := range l.packets {
		p := &l.packets[i]
		visit(&p.Record, p.verdict, p.weight)
	}
}

// Until is the clock's reading at the end of the load.
func (l *Load) Until() int64 { return l.until }

// Reset empties the load and keeps its memory.
func (l *Load) Reset() {
	// Another core has read the packets. One sweep takes their cache lines back far sooner than
	// writing them one at a time would.
	clear(l.packets)
	l.packets, l.shifts, l.records = l.packets[:0], l.shifts[:0], 0
}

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
	nextTick int64

	// There is room for the packets inside a tunnel to stay with their carrier.
	times    [blockSize + traffic.MaxTunnels]int64
	keys     [blockSize + traffic.MaxTunnels]flow.Key
	verdicts [blockSize + traffic.MaxTunnels]flow.Verdict
}

// NewIntake returns an intake for a meter with the same configuration.
func NewIntake(cfg Config) *Intake {
	return &Intake{
		Flows:  flow.NewTable(flow.NewHasher(cfg.Seed)),
		random: *rand.NewPCG(cfg.Seed, 2), thinning: thinning{stride: 1, drawnAt: 1},
	}
}

// Take adds what matters of a batch to the load.
func (in *Intake) Take(b *traffic.Batch, l *Load) {
	for rest := b.Records; len(rest) > 0; {
		now := in.Clock.advance(rest)
		if now >= in.nextTick {
			in.nextTick = now - now%TickLength + TickLength
			in.thinning.adapt(in.Records)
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
	p.Record, p.key, p.verdict, p.weight = records[i], in.keys[i], in.verdicts[i], weight
	p.Time = in.times[i]
	if p.Captured > 0 {
		copy(p.start[:], b.Payload(&records[i]))
	}
}
