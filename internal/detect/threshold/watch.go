// Package threshold applies the operator's hand-written limits on packets, bits and new flows a
// second. Its memory is bounded, it reads no wall clock, and it is not safe for concurrent use.
package threshold

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/meter"
	"github.com/weir/weir/internal/traffic"
)

const (
	second = int64(time.Second)
	// An active finding is reported every repeatSeconds, and ends after quietSeconds.
	repeatSeconds, quietSeconds = 10, 30
	maxBreaches, maxFindings    = 8192, 256
)

// Watch counts traffic against rules.
type Watch struct {
	// Refused counts the times that a limit was passed and there was no room to follow it up.
	Refused uint64

	isOwn, isTrusted func(traffic.Addr) bool
	book             rulebook
	table            *table
	breaches         map[subject]*breach
	open, ended      []*finding
	anyDue           bool

	second  int64  // the one being counted, as a reading divided by its length
	packet  uint64 // numbers the packets; a carrier and its contents are one
	serial  uint64 // numbers the sightings
	carrier struct {
		src, dst traffic.Addr
		settled  bool
	}
	sighting sighting
}

// New returns a watch over valid rules. Packets from trusted sources do not count inbound.
func New(sets []Set, isOwn, isTrusted func(traffic.Addr) bool) *Watch {
	w := &Watch{isOwn: isOwn, isTrusted: isTrusted, breaches: map[subject]*breach{}}
	w.SetRules(sets)
	return w
}

// SetRules replaces the rules. A finding goes on while any rule that it broke still applies.
func (w *Watch) SetRules(sets []Set) {
	w.book = newRulebook(sets, w.book.rules)
	switch {
	case len(w.book.rules) == 0:
		w.table = nil
	case w.table == nil:
		w.table = &table{hash: flow.NewHasher(rand.Uint64())}
	default:
		w.table.reset()
	}
	gone := func(b *breach) bool { return !w.book.applies(b.subject) }
	w.end(func(f *finding) bool {
		left := slices.DeleteFunc(slices.Clone(f.breaches), gone)
		if len(left) > 0 {
			f.breaches = left
		}
		return len(left) == 0
	})
	for s, b := range w.breaches {
		if gone(b) {
			delete(w.breaches, s)
		}
	}
}

// Observe counts a load. It must be given every one, in order.
func (w *Watch) Observe(l *meter.Load) {
	if w.table == nil {
		return
	}
	l.Each(w.visit)
	w.advance(l.Until())
}

// Finish ends all findings.
func (w *Watch) Finish() {
	w.end(func(*finding) bool { return true })
	clear(w.breaches)
	if w.table != nil {
		w.table.reset()
	}
}

func (w *Watch) visit(r *traffic.Record, v flow.Verdict, weight uint32) {
	w.advance(r.Time)
	in, out := true, true
	if r.Has(traffic.MarkTunnelled) {
		// Spoofed carriers must not invent a victim inside, and no host gets a packet twice.
		in, out = w.carrier.settled && r.Dst != w.carrier.dst, w.carrier.settled && r.Src != w.carrier.src
	} else if w.packet++; r.Has(traffic.MarkCarrier) {
		w.carrier.src, w.carrier.dst, w.carrier.settled = r.Src, r.Dst, v.Has(flow.Settled)
	}
	vectors := vectorsOf(r, v)
	in, out = in && vectors&w.book.masks[inbound] != 0, out && vectors&w.book.masks[outbound] != 0
	if !in && !out {
		return
	}

	s := &w.sighting
	n, size, opens := float64(weight), 8*float64(r.WireLen), float64(bit(v.Has(flow.Opens)))
	s.counts = counts{n, n * size, n * opens}
	s.variance = counts{n * (n - 1), n * (n - 1) * size * size, n * (n - 1) * opens}
	s.at, s.vectors, s.proto = r.Time, vectors, r.Proto
	toOwn := w.isOwn(r.Dst)
	switch {
	case toOwn && in && !r.Dst.Netip().IsMulticast() && !w.isTrusted(r.Src):
		s.host, s.peer = r.Dst, r.Src
		w.count(s, inbound, weight)
	case !toOwn && out && w.isOwn(r.Src):
		s.host, s.peer = r.Src, r.Dst
		w.count(s, outbound, weight)
	}
}

func (w *Watch) count(s *sighting, side side, weight uint32) {
	var p *plan
	p, s.network = w.book.planOf(s.host)
	w.serial++
	for _, r := range p[side] {
		if r.mask&s.vectors == 0 || r.lastPacket == w.packet {
			continue
		}
		about := subject{r, s.host}
		if r.total {
			about.host, r.lastPacket = traffic.Addr{}, w.packet
			r.shares.count(s)
		}
		slot, isNew := w.table.find(about, weight)
		if isNew {
			slot.breach = w.breaches[about]
		}
		if slot.breach != nil {
			w.follow(slot.breach, s)
		} else if slot.tally.count(s); slot.tally.counts.exceeds(&r.limits) {
			w.suspect(slot, s)
		}
	}
}

// advance closes the second being counted if the reading is in a later one.
func (w *Watch) advance(reading int64) {
	if reading >= (w.second+1)*second {
		w.turn(reading / second)
	}
}

func (w *Watch) turn(next int64) {
	w.table.reset()
	for _, r := range w.book.totals {
		clear(r.shares)
	}
	for s, b := range w.breaches {
		if b.turn(next == w.second+1); b.seconds == 0 && b.finding == nil {
			delete(w.breaches, s)
		}
	}
	for _, f := range w.open {
		f.turn(w.second)
		if next-f.reported >= repeatSeconds {
			f.due, w.anyDue = true, true
		}
	}
	w.second = next
	w.end(func(f *finding) bool { return next-f.end/second > quietSeconds })
}

func (w *Watch) end(over func(*finding) bool) {
	w.open = slices.DeleteFunc(w.open, func(f *finding) bool {
		if !over(f) {
			return false
		}
		f.turn(w.second)
		for _, b := range f.breaches {
			delete(w.breaches, b.subject)
		}
		w.ended, w.anyDue = append(w.ended, f), true
		return true
	})
}
