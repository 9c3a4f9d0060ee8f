// Package meter is stage 1: it counts every packet by host and prefix, keeps baselines, and
// raises suspects for stage 2. All its tables have fixed sizes, and it is not safe for
// concurrent use.
package meter

import (
	"cmp"
	"math/rand/v2"
	"net/netip"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/hugepage"
	"github.com/weir/weir/internal/traffic"
)

// Config is the meter's settings.
type Config struct {
	// Networks are the own networks. With none, any destination is a possible victim.
	Networks []netip.Prefix
	// Trusted are the sources whose packets are never doubtful.
	Trusted []netip.Prefix
	// RunLength is how many consecutive packets a suspect keeps. Zero means DefaultRunLength.
	RunLength int
	// Intakes is how many share the traffic. Zero means one.
	Intakes int
	// Seed keys the hashes and the sampling. The same seed and records give the same result.
	Seed uint64
}

// Meter turns an Intake's loads into suspects.
type Meter struct {
	Calendar Calendar

	// OnSecond, if set, is told of each second in which there was traffic.
	OnSecond func(*Second)

	observer  Observer
	own       *prefixSet // nil when no networks were given
	trusted   *prefixSet
	runLength int
	sampled   *prefixSet // the targets whose floods reach the flow table only in part
	random    rand.PCG
	hash      flow.Hasher
	proofs    *proofs
	targets   targets
	active    []targetID // targets with packets in this second

	suspects    []*Suspect
	bursts      int
	spareBursts []*Burst
	deep        int
	spareProbes [][]Probe
	refusedRate float64 // no burst was this slow at the last search in this tick
	starved     uint32
	looking     bool // the observer is running

	reservoir reservoir
	trail     trail

	now, nextTick int64
	weight        uint32 // the most that a packet has counted for in this second

	second Second

	foreign, unexamined uint64
	warmth              uint32 // keeps the compiler from dropping the reads in warm
}

func (p *packet) sample(s *traffic.Sample, weight float32) {
	*s = traffic.Sample{Record: p.Record, Weight: weight}
	copy(s.Head[:], p.payload())
}

// New returns a meter that shows its suspects to observer.
func New(cfg Config, observer Observer) *Meter {
	hash := flow.NewHasher(cfg.Seed)
	m := &Meter{
		observer: observer, random: *rand.NewPCG(cfg.Seed, 1), nextTick: origin,
		hash: hash, proofs: hugepage.New[proofs](), targets: newTargets(hash), reservoir: newReservoir(),
	}
	m.Configure(cfg)
	return m
}

// Configure applies all settings but the seed, and keeps what has been learned.
func (m *Meter) Configure(cfg Config) {
	m.own, m.trusted, m.runLength = setOf(cfg.Networks), setOf(cfg.Trusted), cmp.Or(cfg.RunLength, DefaultRunLength)
}

// Now is the clock's reading, or during a tick the tick's time.
func (m *Meter) Now() int64 { return m.now }

// Observe meters a load.
func (m *Meter) Observe(l *Load) {
	m.Calendar.add(l.shifts)
	for i, warmed := 0, 0; i < len(l.packets); i++ {
		if i >= warmed {
			warmed = min(i+warmAtOnce, len(l.packets))
			m.warm(l.packets[i:warmed])
		}
		p := &l.packets[i]
		m.tickUntil(p.Time)
		m.second.All.add(uint64(p.weight), uint64(p.weight)*uint64(p.WireLen))
		if p.Has(traffic.MarkCarrier) {
			i++
			m.openTunnel(p, &l.packets[i])
		}
		m.count(p)
	}
	m.tickUntil(l.until)
}

// Finish gives the suspects a last look.
func (m *Meter) Finish() { m.lookAtAll(InputEnd) }

// openTunnel meters the innermost packet of a carrier. A tunnel that carries conversations, or
// traffic for a busy address, is only a tunnel. Any other stays doubtful, as a flood at the
// outer address.
func (m *Meter) openTunnel(carrier *packet, inner *packet) {
	if carrier.verdict.Signal.Doubtful() && (inner.Dst == carrier.Dst || m.underTunnelFlood(carrier.Dst)) {
		return
	}
	genuine := !inner.verdict.Signal.Doubtful()
	// Waiting for a tunnel to settle keeps spoofed carriers from inventing a victim inside.
	if carrier.verdict.Has(flow.Settled) {
		genuine = m.count(inner) || genuine || carrier.Has(traffic.MarkMirror)
	}
	if genuine {
		carrier.verdict.Signal = flow.ProvenOther
	}
}

func (m *Meter) underTunnelFlood(addr traffic.Addr) bool {
	return m.targets.at(m.targets.locate(addr, !m.IsOwn(addr), 0)).claimed.Has(flow.Tunnel)
}

// IsOwn reports whether an address is in the own networks. With none given, all are.
func (m *Meter) IsOwn(a traffic.Addr) bool { return m.own == nil || m.own.contains(a) }

// IsTrusted reports whether an address is one of the trusted sources.
func (m *Meter) IsTrusted(a traffic.Addr) bool {
	return m.trusted != nil && m.trusted.contains(a)
}

// isGroup reports whether a is multicast or broadcast, which nobody answers and is no victim.
func isGroup(a traffic.Addr) bool {
	if a.Is4() {
		return uint32(a.Lo)>>28 == 0xe || uint32(a.Lo) == 0xffffffff
	}
	return a.Hi>>56 == 0xff
}

// answers are what a victim's replies look like when the flow table has not seen what they answer.
var answers = flow.SetOf(flow.SYNACK, flow.StrayRST, flow.ICMP, flow.ICMPError, flow.Reflected)

// SetSampled names the targets of the floods that the intakes get only a sample of.
func (m *Meter) SetSampled(targets []netip.Prefix) { m.sampled = setOf(targets) }

func provenAs(proto uint8) flow.Signal {
	switch proto {
	case traffic.TCP:
		return flow.ProvenTCP
	case traffic.UDP:
		return flow.ProvenUDP
	default:
		return flow.ProvenOther
	}
}

var oneWayUDP = flow.SetOf(flow.Datagram, flow.Stream, flow.Reflected, flow.QUICInitial, flow.DNSQuery)

// count adds a packet to its destination's targets, and reports whether there are any.
func (m *Meter) count(p *packet) bool {
	if s := p.verdict.Signal; s.Doubtful() && (m.IsTrusted(p.Src) || m.sampled != nil && answers.Has(s) && m.sampled.contains(p.Src)) {
		p.verdict.Signal = provenAs(p.Proto)
	}
	v := p.verdict
	m.proofs.note(p.key, v)
	m.weight = max(m.weight, p.weight)
	if v.Has(flow.Refusal) || v.Proves.Doubtful() && v.Has(flow.Reply) || oneWayUDP.Has(v.Signal) {
		m.countAtSource(p)
	}
	if isGroup(p.Dst) {
		return false
	}

	score := uint8(min(p.weight, 2*doubtfulScore))
	remote := !m.IsOwn(p.Dst)
	if remote {
		if !m.IsOwn(p.Src) && !p.Has(traffic.MarkCarrier) { // what it carries may well be ours
			m.foreign++
		}
		score = 0 // an outside address matters only if it may be flooded from here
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
			for n := p.weight; n > 0; n -= 1 + uint32(p.Others) {
				m.attend(t, p)
			}
		}
		if v.Signal.Doubtful() {
			if t.counts.Signals[v.Signal].Packets%4 < p.weight {
				m.consider(id, v.Signal, p.weight)
			}
			if t.claimed.Has(v.Signal) {
				return true
			}
		}
		id = t.parent
	}

	if (!remote || narrowest != 0) && m.reservoir.picks(p.weight, &m.random) {
		m.keep(narrowest, p)
	}
	return narrowest != 0 && (!remote || m.IsOwn(p.Src))
}

// countAtSource notes what a packet tells of the traffic that its sender receives.
func (m *Meter) countAtSource(p *packet) {
	for id := m.targets.locate(p.Src, !m.IsOwn(p.Src), 0); id != 0; id = m.targets.at(id).parent {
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
	Foreign        uint64 // packets neither from nor to the own networks
	EvictedTargets uint64
	RefusedTargets uint64 // times that a busy address was counted only in its prefix
	Unexamined     uint64 // suspicions for which stage 2 had no room
}

// Health returns the counters so far.
func (m *Meter) Health() Health {
	return Health{m.foreign, m.targets.evicted, m.targets.refused, m.unexamined}
}
