package flow

import (
	"math/bits"
	"time"

	"github.com/weir/weir/internal/hugepage"
	"github.com/weir/weir/internal/traffic"
)

const (
	bucketBits   = 17
	tableBuckets = 1 << bucketBits // 8 MiB
	bucketWays   = 3

	// Capacity is the number of flows that a whole table can follow at once.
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
	repeated   // the latest payload was the same as the one before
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
	buckets []bucket
	shift   uint   // turns a key into an index
	now     uint32 // in beats

	// Displaced counts proven flows that were still in use when another took their place.
	Displaced uint64
}

// NewTable returns an empty table, for one of that many even shares of the traffic. Together they
// take about the memory of one, and so fit the same caches.
func NewTable(h Hasher, shares int) *Table {
	const fewestBits = bucketBits - 2
	size := max(bucketBits-bits.Len(uint(shares/2)), fewestBits)
	return &Table{Hasher: h, buckets: hugepage.Make[bucket](1 << size), shift: uint(64 - size)}
}

// Clear forgets all flows.
func (t *Table) Clear() { clear(t.buckets) }

func (t *Table) bucket(k Key) *bucket { return &t.buckets[k>>(t.shift&63)] }

func tagOf(k Key) uint32 { return uint32(k>>15) | 1 }

func (t *Table) touch(b *bucket) {
	if t.now-b.touched > bucketTTL {
		b.ways = [bucketWays]entry{}
	}
	b.touched = t.now
}

func (b *bucket) find(k Key) *entry {
	tag := tagOf(k)
	// Which way holds the flow cannot be predicted, so it is computed.
	if e := &b.ways[bit(b.ways[1].tag == tag)|2*bit(b.ways[2].tag == tag)]; e.tag == tag {
		return e
	}
	return nil
}

func (t *Table) find(k Key) *entry {
	b := t.bucket(k)
	t.touch(b)
	return b.find(k)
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

// Track adds the records, which are in b and came at about now, to their flows, and fills in a
// key and a verdict for each. now must never decrease.
func (t *Table) Track(b *traffic.Batch, records []traffic.Record, now int64, keys []Key, verdicts []Verdict) {
	t.now = uint32(now >> beatShift)
	keys, verdicts = keys[:len(records)], verdicts[:len(records)]
	h := t.Hasher
	for i := range records {
		r := &records[i]
		ports := portMask(r)
		keys[i] = h.join(h.end(r.Src, r.SrcPort&ports), h.end(r.Dst, r.DstPort&ports), r.Proto)
	}
	// Buckets are asked for a few at a time and well ahead, so that fetching them overlaps the work.
	const ahead, atOnce = 16, 2
	prefetch(t.buckets, t.shift, keys[:min(ahead, len(keys))])
	for i, k := range keys {
		if next := i + ahead; i%atOnce == 0 && next < len(keys) {
			prefetch(t.buckets, t.shift, keys[next:min(next+atOnce, len(keys))])
		}
		r, bucket := &records[i], t.bucket(k)
		t.touch(bucket)
		e := bucket.find(k)
		var v Verdict
		switch {
		case r.Proto == traffic.TCP && e != nil && e.is(established) && carriesOn(r):
			v = e.converse(b, r, k, beat(t.now))
		case r.Fragment == traffic.LaterFragment:
			v = t.laterFragment(e)
		case r.Proto == traffic.TCP:
			v = t.segment(e, b, r, k)
		case r.IsICMP():
			v = t.icmp(e, b, r, k)
		default:
			v = t.datagram(e, b, r, k)
		}
		if r.Fragment == traffic.FirstFragment {
			t.vouchForFragments(r, !v.Signal.Doubtful() || v.Signal == Stream)
		}
		verdicts[i] = v
	}
}
