package scenario

import (
	"fmt"
	"math"
	"time"
)

// behaviour is one kind of traffic. Its function plans all packets of one session at once.
type behaviour struct {
	plan   func(*session)
	pacing pacing
}

type pacing uint8

const (
	poisson pacing = iota // independent sessions, as many as make up the rate
	lasting               // one session, which keeps up the rate by itself until the end
	even                  // evenly spaced sessions of one packet, which may share state
)

// source is a behaviour at a rate, for a span of time.
type source struct {
	behaviour
	rate     float64       // packets/s; of an attack, its own packets
	from, to time.Duration // a negative from means long before the capture
	envelope envelope
	attack   bool
}

// envelope is the share of the full rate at a time since the source began. Nil means all of it.
type envelope func(time.Duration) float64

// session is what a behaviour plans with.
type session struct {
	*world
	dice
	run     *run
	source  *source
	now     time.Duration
	via     *tunnel
	skip    int     // packets that the sampler passes over before it keeps one
	surveys *survey // when set, packets are only counted
}

func (s *session) emit(p *packet) { s.repeat(p, train{count: 1}) }

func (s *session) repeat(p *packet, t train) {
	p.salt = s.Uint32()
	s.enqueue(p, t)
}

func (s *session) enqueue(p *packet, t train) {
	switch {
	case t.count <= 0:
	case s.surveys != nil:
		s.surveys.add(p, t, s.source.attack)
	case s.skip >= t.count:
		s.skip -= t.count
	default:
		s.run.enqueue(p, t, s.skip)
		s.skip = s.run.misses()
	}
}

// passedOver reports whether the sampler will keep none of the next n packets. A session that
// can bound its length cheaply then need not be planned.
func (s *session) passedOver(n int) bool { return s.surveys == nil && s.skip >= n }

// survey is what a trial of a behaviour's sessions showed.
type survey struct {
	rated   int // packets that count towards the rate, over all sessions
	current int // packets of the session under trial
	most    int
	longest time.Duration
}

func (v *survey) add(p *packet, t train, attack bool) {
	if p.attack == attack {
		v.rated += t.count
	}
	v.current += t.count
	v.most = max(v.most, v.current)
	v.longest = max(v.longest, t.timeOf(p, t.count-1))
}

// arrivals starts a source's sessions.
//
// Under sampling most sessions leave no packet, and planning them would take all the time. So
// only those sessions arrive in which the sampler picks one of the first `bound` packets, and
// bound is more than a session has. That is the same process, as arrivals are independent.
type arrivals struct {
	session
	perSecond float64
	visible   float64 // probability that the sampler picks one of bound packets
}

func newArrivals(r *run, src *source, purpose string) (a *arrivals, first time.Duration) {
	const (
		trials        = 600
		lastingWarmUp = 15 * time.Second
	)
	a = &arrivals{session: session{world: r.world, dice: newDice(r.world.seed, purpose), run: r, source: src}}
	warmUp, packetsEach, bound := time.Duration(0), 1.0, 1
	switch src.pacing {
	case poisson:
		var v survey
		a.surveys = &v
		for range trials {
			v.current = 0
			src.plan(&a.session)
		}
		a.surveys = nil
		warmUp, packetsEach, bound = v.longest, float64(v.rated)/trials, 2*v.most
	case lasting:
		warmUp = lastingWarmUp
	}
	a.visible = 1 - math.Pow(1-1/float64(r.sample), float64(bound))
	a.perSecond = src.rate / packetsEach * a.visible
	if first = src.from; first < 0 {
		first = -warmUp
	}
	if src.pacing == poisson {
		first += a.gap()
	}
	return a, first
}

func (a *arrivals) gap() time.Duration {
	if a.source.pacing == even {
		return interval(a.perSecond)
	}
	return interval(a.perSecond / a.ExpFloat64())
}

func (a *arrivals) arrive(at time.Duration) {
	if e := a.source.envelope; e != nil && !a.chance(e(max(0, at-max(0, a.source.from)))) {
		return
	}
	a.now, a.skip = at, 0
	if a.source.pacing == lasting {
		a.skip = a.run.misses()
	} else if n := a.run.sample; n > 1 {
		a.skip = int(math.Log1p(-a.run.sampler.Float64()*a.visible) / math.Log1p(-1/float64(n)))
	}
	a.source.plan(&a.session)
}

// run merges the sessions of all sources into one stream in time order.
type run struct {
	world   *world
	wire    *wire
	queue   queue
	end     time.Duration
	sample  int
	sampler dice
}

func newRun(p *plan) *run {
	r := &run{
		world: p.world, wire: newWire(p.seed), end: p.Duration,
		sample: max(1, p.Sample), sampler: newDice(p.seed, "sampler"),
	}
	for i := range p.sources {
		src := &p.sources[i]
		if src.rate <= 0 {
			continue
		}
		if a, first := newArrivals(r, src, fmt.Sprint("source ", i)); first < src.to {
			*r.queue.add(first) = event{source: a}
		}
	}
	return r
}

func (r *run) misses() int { return r.sampler.misses(r.sample) }

// enqueue schedules a train from the index on, leaving out what precedes the capture.
func (r *run) enqueue(p *packet, t train, index int) {
	if t.timeOf(p, index) < 0 {
		if t.count == 1 {
			return
		}
		index = int((t.period-1-p.at)/t.period) + r.misses()
	}
	if at := t.timeOf(p, index); index < t.count && at < r.end {
		e := r.queue.add(at)
		e.first, e.train, e.index, e.source = *p, t, index, nil
	}
}

// packets yields what the sampler keeps. A packet is valid until yield returns.
func (r *run) packets(yield func(*packet) bool) {
	var p packet
	for q := &r.queue; len(q.heap) > 0; {
		at, e := q.heap[0].at, q.heap[0].event
		if a := e.source; a != nil {
			if next := at + a.gap(); a.source.pacing != lasting && next < a.source.to {
				q.postponeFirst(next)
			} else {
				q.removeFirst()
			}
			a.arrive(at)
			continue
		}
		p = e.train.nth(&e.first, e.index)
		e.index += 1 + r.misses()
		if next := e.train.timeOf(&e.first, e.index); e.index < e.train.count && next < r.end {
			q.postponeFirst(next)
		} else {
			q.removeFirst()
		}
		if !yield(&p) {
			return
		}
	}
}
