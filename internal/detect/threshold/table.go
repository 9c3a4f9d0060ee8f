package threshold

import (
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/traffic"
)

const buckets, ways = 2048, 8

// subject is what one counter is about. The host of a total is zero.
type subject struct {
	rule *rule
	host traffic.Addr
}

type slot struct {
	subject
	breach *breach // which then does the counting
	tally  tally
}

// table holds the counters of one second. Each bucket is a Space-Saving summary: a newcomer takes
// the slot with the lowest score and adds to that score, so whoever has more than an eighth of a
// bucket's packets stays. Tallies start from zero, so they never overstate.
type table struct {
	hash    flow.Hasher
	used    bool
	buckets [buckets]struct{ tags, scores [ways]uint32 }
	slots   [buckets][ways]slot
}

// find returns the subject's slot, and whether it is new.
func (t *table) find(s subject, weight uint32) (*slot, bool) {
	h := t.hash.Addr(traffic.Addr{Hi: s.host.Hi ^ s.rule.salt, Lo: s.host.Lo}, 0)
	b, slots, tag := &t.buckets[h%buckets], &t.slots[h%buckets], uint32(h>>32)|1
	lowest := 0
	for i := range ways {
		if b.tags[i] == tag && slots[i].subject == s {
			b.scores[i] += weight
			return &slots[i], false
		}
		if b.scores[i] < b.scores[lowest] {
			lowest = i
		}
	}
	t.used, b.tags[lowest], slots[lowest] = true, tag, slot{subject: s}
	b.scores[lowest] += weight
	return &slots[lowest], true
}

func (t *table) reset() {
	if t.used {
		clear(t.buckets[:])
		t.used = false
	}
}
