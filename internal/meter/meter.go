// Package meter is stage 1: it counts every packet by host and prefix, keeps baselines, and
// raises suspects for stage 2. All its tables have fixed sizes, and it is not safe for
// concurrent use.
package meter

import (
	"math/rand/v2"
	"net/netip"

	"github.com/gaissmai/bart"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/traffic"
)

// Config is the meter's settings.
type Config struct {
	// Networks are the own networks. With none, any destination is a possible victim.
	Networks []netip.Prefix
	// Seed keys the hashes and the sampling. The same seed and records give the same result.
	Seed uint64
}

// Meter turns records into suspects.
type Meter struct {
	Clock Clock

	observer Observer
	own      *bart.Lite // nil when no networks were given
	random   rand.PCG
	flows    *flow.Table
	targets  targets
	active   []targetID // targets with packets in this second

	suspects    []*Suspect
	bursts      int
	spareBursts []*Burst
	refusedRate float64 // no burst was this slow at the last search in this tick
	looking     bool    // the observer is running

	reservoir reservoir
	trail     trail
	thinning  thinning

	batch         traffic.Batch
	now, nextTick int64

	records, foreign, unexamined uint64
}

// packet is a record on its way through the meter.
type packet struct {
	*traffic.Record
	key     flow.Key
	verdict flow.Verdict
	weight  uint32 // how many packets it is counted for
}

// sample copies the packet, with the clock's reading for its time.
func (m *Meter) sample(s *traffic.Sample, p *packet, weight float32) {
	*s = traffic.Sample{Record: *p.Record, Weight: weight}
	s.Time = m.now
	copy(s.Head[:], m.batch.Payload(p.Record))
}

// New returns a meter that shows its suspects to observer.
func New(cfg Config, observer Observer) *Meter {
	hash := flow.NewHasher(cfg.Seed)
	m := &Meter{
		observer: observer, random: *rand.NewPCG(cfg.Seed, 1), nextTick: origin,
		flows: flow.NewTable(hash), targets: newTargets(hash), reservoir: newReservoir(),
		thinning: thinning{stride: 1, drawnAt: 1},
	}
	if len(cfg.Networks) > 0 {
		m.own = new(bart.Lite)
		for _, p := range cfg.Networks {
			m.own.Insert(p)
		}
	}
	return m
}

// Now is the clock's reading, or during a tick the tick's time.
func (m *Meter) Now() int64 { return m.now }

// Observe meters a batch.
func (m *Meter) Observe(batch *traffic.Batch) {
	// The source may be writing the header of another batch, on the same cache line as this one's.
	m.batch = *batch
	b := &m.batch
	m.records += uint64(len(b.Records))
	var keys [64]flow.Key
	for rest := b.Records; len(rest) > 0; {
		n := min(len(rest), len(keys))
		m.flows.Prepare(rest[:n], keys[:n])

		i := 0
		for ; i < n; i++ {
			r := &rest[i]
			if !m.Clock.follow(r.Time) {
				m.Clock.jump(rest[i:])
			}
			if m.Clock.now >= m.nextTick {
				m.tickUntil(m.Clock.now)
			}
			m.now = m.Clock.now
			p := packet{r, keys[i], m.flows.Track(b, r, keys[i], m.now), 1}
			if r.Has(traffic.MarkCarrier) {
				i += m.openTunnel(&p, rest[i+1:])
			} else if p.verdict.Routine() {
				if m.thinning.skip--; m.thinning.skip > 0 {
					continue
				}
				p.weight = m.thinning.take(&m.random)
			}
			m.count(&p)
		}
		rest = rest[i:]
	}
}

// Finish gives the suspects a last look.
func (m *Meter) Finish() { m.lookAtAll(InputEnd) }

// openTunnel meters the innermost of the packets that follow a carrier, and returns how many
// there are. A tunnel that carries conversations, or traffic for a busy address, is only a
// tunnel. Any other stays doubtful, as a flood at the outer address.
func (m *Meter) openTunnel(carrier *packet, following []traffic.Record) int {
	depth := 1
	for following[depth-1].Has(traffic.MarkCarrier) {
		depth++
	}
	inner := &following[depth-1]
	if carrier.verdict.Signal.Doubtful() && (inner.Dst == carrier.Dst || m.underTunnelFlood(carrier.Dst)) {
		return depth
	}

	p := packet{Record: inner, key: m.flows.Key(inner), weight: 1}
	p.verdict = m.flows.Track(&m.batch, inner, p.key, m.now)
	genuine := !p.verdict.Signal.Doubtful()
	// Waiting for a tunnel to settle keeps spoofed carriers from inventing a victim inside.
	if carrier.verdict.Has(flow.Settled) {
		genuine = m.count(&p) || genuine || carrier.Has(traffic.MarkMirror)
	}
	if genuine {
		carrier.verdict.Signal = flow.ProvenOther
	}
	return depth
}

func (m *Meter) underTunnelFlood(addr traffic.Addr) bool {
	return m.targets.at(m.targets.locate(addr, !m.isOwn(addr), 0)).claimed.Has(flow.Tunnel)
}

func (m *Meter) isOwn(a traffic.Addr) bool { return m.own == nil || m.own.Contains(a.Netip()) }

// isGroup reports whether a is multicast or broadcast, which nobody answers and is no victim.
func isGroup(a traffic.Addr) bool {
	if a.Is4() {
		return uint32(a.Lo)>>28 == 0xe || uint32(a.Lo) == 0xffffffff
	}
	return a.Hi>>56 == 0xff
}

var oneWayUDP = flow.SetOf(flow.Datagram, flow.Stream, flow.Reflected, flow.QUICInitial, flow.DNSQuery)

// count adds a packet to its destination's targets, and reports whether there are any.
func (m *Meter) count(p *packet) bool {
	v := p.verdict
	if v.Has(flow.Refusal) || v.Proves.Doubtful() && v.Has(flow.Reply) || oneWayUDP.Has(v.Signal) {
		m.countAtSource(p)
	}
	if isGroup(p.Dst) {
		return false
	}

	score := uint8(min(p.weight, 2*doubtfulScore))
	remote := !m.isOwn(p.Dst)
	if remote {
		if !m.isOwn(p.Src) {
			m.foreign++
			return false
		}
		score = 0 // an outside address matters only if own hosts may be flooding it
	}
	if v.Signal.Doubtful() {
		score = doubtfulScore
		m.trail.add(p.Dst, m.now, v.Signal)
	}

	narrowest := m.targets.locate(p.Dst, remote, score)
	for id := narrowest; id != 0; {
		t := m.targets.at(id)
		if !t.active {
			t.active = true
			m.active = append(m.active, id)
		}
		t.counts.count(v, p.weight, p.WireLen)
		if t.attention.Has(v.Signal) {
			for range p.weight {
				m.attend(t, p)
			}
		}
		if v.Signal.Doubtful() {
			if t.counts.Signals[v.Signal].Packets%4 == 0 {
				m.consider(id, v.Signal)
			}
			if t.claimed.Has(v.Signal) {
				return true
			}
		}
		id = t.parent
	}

	if m.reservoir.skip -= int64(p.weight); m.reservoir.skip < 0 && (!remote || narrowest != 0) {
		m.keep(narrowest, p)
	}
	return narrowest != 0
}

// countAtSource notes what a packet tells of the traffic that its sender receives.
func (m *Meter) countAtSource(p *packet) {
	for id := m.targets.locate(p.Src, !m.isOwn(p.Src), 0); id != 0; id = m.targets.at(id).parent {
		t := m.targets.at(id)
		switch {
		case !t.active:
			// It has received nothing in this second that this could explain.
		case p.verdict.Has(flow.Refusal):
			t.counts.Refusals++
		case p.verdict.Has(flow.Reply) && p.verdict.Proves.Doubtful():
			t.counts.Signals[p.verdict.Proves].Proved++
		default:
			t.counts.SentOneWay++
		}
	}
}

// Health counts what the meter could not do in full.
type Health struct {
	Records        uint64
	Foreign        uint64 // packets neither from nor to the own networks
	DisplacedFlows uint64 // proven flows forgotten while in use
	EvictedTargets uint64
	RefusedTargets uint64 // times that a busy address was counted only in its prefix
	Unexamined     uint64 // suspicions for which stage 2 had no room
}

// Health returns the counters so far.
func (m *Meter) Health() Health {
	return Health{m.records, m.foreign, m.flows.Displaced, m.targets.evicted, m.targets.refused, m.unexamined}
}
