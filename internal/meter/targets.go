package meter

import (
	"net/netip"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/hugepage"
	"github.com/weir/weir/internal/traffic"
)

// MaxTargets is the number of hosts and prefixes that have counters and baselines at once.
const MaxTargets = 1 << 14

const (
	// An address gets a target of its own once its score reaches admission. A proven packet
	// scores 1 and a doubtful one 4, and scores halve every second.
	admission     = 64
	doubtfulScore = 4
	// Only at topScore may it displace a target that is still receiving.
	topScore    = 252
	idleSeconds = 10
)

// Prefix lengths at which traffic is counted, longest first, in bits of the 128-bit form.
var (
	lengths4 = []uint8{128, 96 + 24, 96 + 16}
	lengths6 = []uint8{128, 64, 48, 32}
)

func lengthsOf(a traffic.Addr) []uint8 {
	if a.Is4() {
		return lengths4
	}
	return lengths6
}

// targetID indexes the table. Zero is no target.
type targetID uint16

type targetKey struct {
	addr   traffic.Addr
	length uint8
	// remote separates outside addresses from own ones that share their prefix.
	remote bool
}

func (k targetKey) prefix() netip.Prefix {
	if k.addr.Is4() {
		return netip.PrefixFrom(k.addr.Netip(), int(k.length)-96)
	}
	return netip.PrefixFrom(k.addr.Netip(), int(k.length))
}

// target is a host or prefix. What a proven packet touches comes first.
type target struct {
	key       targetKey
	attention flow.Set // signals that its suspect wants to see
	claimed   flow.Set // signals of an attack on it, which its prefixes are spared
	parent    targetID
	active    bool   // in this second
	counts    Counts // in this second

	suspect  uint16 // index into Meter.suspects, plus one
	children uint16
	born     uint32 // seconds
	lastSeen uint32
	lastRate uint32 // packets in that second
}

// candidate counts an address that has no target yet. Other addresses wear its score down
// instead of adding to it, so a spray of single packets admits nobody.
type candidate struct {
	tag           uint16
	score, second uint8
}

type indexBucket struct {
	tags       [6]uint16
	ids        [6]targetID
	candidates [2]candidate
}

// targets is the table of hosts and prefixes. Every target's prefixes are in it too.
type targets struct {
	hash       flow.Hasher
	index      *[MaxTargets]indexBucket
	all        *[MaxTargets]target
	baselines  *[MaxTargets]baseline
	used       int
	hand       int
	exportHand int
	remotes    int
	// second counts the seconds in which there was any traffic at all. In the others the sensor may
	// just have been off, so they are no part of any baseline.
	second uint32

	evicted, refused uint64
	refusedAt        uint32 // the second of the latest refusal
}

func newTargets(h flow.Hasher) targets {
	table := hugepage.New[struct {
		all   [MaxTargets]target
		index [MaxTargets]indexBucket
	}]()
	return targets{
		hash: h, used: 1, second: 1,
		index: &table.index, all: &table.all, baselines: hugepage.New[[MaxTargets]baseline](),
	}
}

func (ts *targets) at(id targetID) *target { return &ts.all[id%MaxTargets] }

func (ts *targets) slot(k targetKey) (*indexBucket, uint16) {
	h := ts.hash.Addr(k.addr, k.length)
	return &ts.index[h%MaxTargets], uint16(h>>48) | 1
}

func (ts *targets) search(b *indexBucket, tag uint16, k targetKey) targetID {
	for i, t := range &b.tags {
		if t == tag && ts.at(b.ids[i]).key == k {
			return b.ids[i]
		}
		if t == 0 {
			break
		}
	}
	return 0
}

func (ts *targets) find(addr traffic.Addr, length uint8, remote bool) targetID {
	k := targetKey{addr.Mask(length), length, remote}
	b, tag := ts.slot(k)
	return ts.search(b, tag, k)
}

// locate returns the narrowest target that holds addr. With a score, it also moves the narrower
// prefixes towards admission.
func (ts *targets) locate(addr traffic.Addr, remote bool, score uint8) targetID {
	lengths := lengthsOf(addr)
	if remote && score == 0 && (ts.remotes == 0 || ts.find(addr, lengths[len(lengths)-1], remote) == 0) {
		return 0 // the usual case for an outside address, with one miss in the cache at most
	}
	for level, length := range lengths {
		k := targetKey{addr.Mask(length), length, remote}
		b, tag := ts.slot(k)
		if id := ts.search(b, tag, k); id != 0 {
			return id
		}
		if score == 0 {
			continue
		}
		if c := &b.candidates[tag>>1&1]; c.raise(tag, score, uint8(ts.second)) >= admission {
			if id := ts.admit(k, lengths[level+1:], c.score == topScore); id != 0 {
				*c = candidate{}
				return id
			}
		}
	}
	return 0
}

func (c *candidate) raise(tag uint16, by, second uint8) uint8 {
	c.score >>= min(second-c.second, 8)
	c.second = second
	if c.tag != tag {
		if c.score > by {
			c.score--
			return 0
		}
		c.tag, c.score = tag, 0
	}
	before := c.score
	c.score = min(c.score, topScore-by) + by
	if c.score == topScore && before == topScore {
		c.score = admission // it was refused at the top; make it climb again before the next try
	}
	if c.score/admission == before/admission && c.score != topScore {
		return 0 // trying on every packet would cost a search for room each time
	}
	return c.score
}

// admit creates the target, and those of its wider prefixes that are missing.
func (ts *targets) admit(k targetKey, wider []uint8, insist bool) targetID {
	b, tag := ts.slot(k)
	if id := ts.search(b, tag, k); id != 0 {
		return id
	}
	var parent targetID
	if len(wider) > 0 {
		if parent = ts.admit(targetKey{k.addr.Mask(wider[0]), wider[0], k.remote}, wider[1:], insist); parent == 0 {
			return 0
		}
	}
	var id targetID
	if b.tags[len(b.tags)-1] == 0 {
		id = ts.room(parent, insist)
	}
	if id == 0 {
		ts.refused, ts.refusedAt = ts.refused+1, ts.second
		return 0
	}
	*ts.at(id) = target{key: k, parent: parent, born: ts.second, lastSeen: ts.second}
	ts.at(parent).children++
	if k.remote {
		ts.remotes++
	}
	for i, t := range &b.tags {
		if t == 0 {
			b.tags[i], b.ids[i] = tag, id
			break
		}
	}
	return id
}

// room finds a free entry. It evicts an idle target or, if the caller insists, the youngest of
// those nearby, so that a crowd of newcomers displaces its own and not hosts with a history.
func (ts *targets) room(spare targetID, insist bool) targetID {
	if ts.used < MaxTargets {
		ts.used++
		return targetID(ts.used - 1)
	}
	var choice targetID
	for range 16 {
		ts.hand = ts.hand%(MaxTargets-1) + 1
		id := targetID(ts.hand)
		t := ts.at(id)
		if t.children > 0 || t.suspect != 0 || id == spare {
			continue
		}
		if !t.active && ts.second-t.lastSeen >= idleSeconds {
			choice = id
			break
		}
		if insist && (choice == 0 || t.expendable(ts.at(choice))) {
			choice = id
		}
	}
	if choice != 0 {
		ts.evict(choice)
	}
	return choice
}

func (t *target) expendable(than *target) bool {
	if t.born != than.born {
		return t.born > than.born
	}
	return t.lastRate < than.lastRate
}

func (ts *targets) evict(id targetID) {
	t := ts.at(id)
	ts.evicted++
	ts.at(t.parent).children--
	if t.key.remote {
		ts.remotes--
	}
	ts.baselines[id] = baseline{}
	b, _ := ts.slot(t.key)
	for i := range b.ids {
		if b.ids[i] == id {
			copy(b.ids[i:], b.ids[i+1:])
			copy(b.tags[i:], b.tags[i+1:])
			b.ids[len(b.ids)-1], b.tags[len(b.tags)-1] = 0, 0
			return
		}
	}
}
