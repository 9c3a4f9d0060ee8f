package flow

import (
	"time"

	"github.com/weir/weir/internal/traffic"
)

const (
	bucketBits   = 17
	tableBuckets = 1 << bucketBits // 8 MiB
	bucketWays   = 3

	// Capacity is the number of flows that a table can follow at once.
	Capacity = tableBuckets * bucketWays
)

// beat is the table's unit of time, 134 ms, so that a time fits in 16 bits.
type beat uint16

const beatShift = 27

const (
	pause       = beat(750 * time.Millisecond >> beatShift)
	dormant     = beat(30 * time.Second >> beatShift)
	datagramTTL = beat(2 * time.Minute >> beatShift)
	// bucketTTL empties a bucket before the 16-bit times in it can wrap around.
	bucketTTL = uint32(time.Hour >> beatShift)
)

type state uint16

const (
	openedUpward state = 1 << iota
	proven
	twoWay
	shookHands
	established // a connection has nothing left to prove
	spoke       // a connection has carried data
	closed
	waiting // the opener has sent data and had none back since
	inRequest
	trickled // the opener has paused and gone on, with no answer in between
	windowClosed
	advanced   // sequence numbers have moved forward plausibly
	lastReply  // the latest packet went to the opener
	fragmented // a pair of hosts whose first fragments are proven
)

type entry struct {
	tag uint32 // 0 when free
	// For TCP, the opener's latest numbers. Otherwise the first four bytes of the latest
	// payload, and a digest of more.
	seq, ack uint32
	last     beat
	state    state
	opening  Signal
	count    uint8 // packets from the opener (TCP), or in a row from one end; stops at 255
	run      uint8 // repeats of the same numbers (TCP), or how much the payloads look like a session
	scale    uint8 // the opener's window scale (TCP), or how many bytes the digest covers
}

func (e *entry) is(s state) bool { return e.state&s != 0 }

func (e *entry) isReply(k Key) bool { return e.is(openedUpward) != k.upward() }

func (e *entry) set(s state, on bool) {
	if on {
		e.state |= s
	} else {
		e.state &^= s
	}
}

// prove marks the flow as proven and, the first time, returns the signal that opened it.
func (e *entry) prove() Signal {
	if e.is(proven) {
		return 0
	}
	e.state |= proven
	return e.opening
}

// bucket fills one cache line.
type bucket struct {
	ways    [bucketWays]entry
	touched uint32
}

// Table follows flows. A new flow replaces an unproven one if it can, so spoofed packets
// displace each other and at most one proven flow in each bucket.
type Table struct {
	Hasher
	buckets *[tableBuckets]bucket
	now     uint32 // in beats

	// Displaced counts proven flows that were still in use when another took their place.
	Displaced uint64
}

// NewTable returns an empty table.
func NewTable(h Hasher) *Table {
	t := &Table{Hasher: h, buckets: new([tableBuckets]bucket)}
	useHugePages(t.buckets[:])
	return t
}

func (t *Table) bucket(k Key) *bucket { return &t.buckets[k>>(64-bucketBits)] }

func tagOf(k Key) uint32 { return uint32(k>>15) | 1 }

// Prepare works out the records' keys and starts to fetch their buckets, so that the cache misses
// overlap instead of queueing up.
func (t *Table) Prepare(records []traffic.Record, keys []Key) {
	keys = keys[:len(records)]
	h := t.Hasher
	for i := range records {
		r := &records[i]
		ports := portMask(r)
		keys[i] = h.join(h.end(r.Src, r.SrcPort&ports), h.end(r.Dst, r.DstPort&ports), r.Proto)
	}
	prefetch(t.buckets, keys)
}

func (t *Table) find(k Key) *entry {
	b, tag := t.bucket(k), tagOf(k)
	if t.now-b.touched > bucketTTL {
		b.ways = [bucketWays]entry{}
	}
	b.touched = t.now
	// Which way holds the flow cannot be predicted, so it is computed.
	if e := &b.ways[min(bit(b.ways[1].tag == tag)+2*bit(b.ways[2].tag == tag), bucketWays-1)]; e.tag == tag {
		return e
	}
	return nil
}

// open starts the flow afresh in e, which find returned and may be nil.
func (t *Table) open(e *entry, k Key, opening Signal) *entry {
	if e == nil {
		e = t.vacate(t.bucket(k))
	}
	*e = entry{tag: tagOf(k), last: beat(t.now), opening: opening, count: 1}
	e.set(openedUpward, k.upward())
	return e
}

func (t *Table) vacate(b *bucket) *entry {
	const expendable = 1 << 16
	var choice *entry
	best := -1
	for i := range b.ways {
		e := &b.ways[i]
		if e.tag == 0 {
			return e
		}
		idle := beat(t.now) - e.last
		score := int(idle)
		if !e.is(proven) || e.is(closed) || idle > 10*dormant {
			score += expendable
		}
		if score > best {
			choice, best = e, score
		}
	}
	if best < int(dormant) {
		t.Displaced++
	}
	return choice
}

// Track adds a packet, whose key is k, to its flow. now must never decrease.
func (t *Table) Track(b *traffic.Batch, r *traffic.Record, k Key, now int64) Verdict {
	t.now = uint32(now >> beatShift)
	var v Verdict
	switch {
	case r.Fragment == traffic.LaterFragment:
		return t.laterFragment(k)
	case r.Proto == traffic.TCP:
		v = t.segment(b, r, k)
	case r.IsICMP():
		v = t.icmp(r, b.Payload(r), k)
	default:
		v = t.datagram(r, b.Payload(r), k)
	}
	if r.Fragment == traffic.FirstFragment && (!v.Signal.Doubtful() || v.Signal == Stream) {
		t.vouchForFragments(r)
	}
	return v
}

// Vindicated reports whether the flow of an earlier packet with this signal has since proved
// it ordinary. It is false for signals that nothing proves, and for flows that were forgotten.
func (t *Table) Vindicated(k Key, s Signal) bool {
	e := t.find(k)
	if e == nil {
		return false
	}
	switch s {
	case SYN, BareSYN, SYNACK, QUICInitial:
		return e.is(proven)
	case StrayACK, StrayData, StrayFIN:
		return e.is(twoWay|shookHands) || e.is(advanced) && e.run < maxRepeats
	case Handshake:
		return e.is(spoke)
	case Datagram, Stream, Reflected:
		return e.is(twoWay) && e.count < 255 || e.run >= sessionScore && s == Datagram
	default:
		return false
	}
}
