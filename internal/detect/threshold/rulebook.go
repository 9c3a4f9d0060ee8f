package threshold

import (
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"

	"github.com/gaissmai/bart"

	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/traffic"
)

// side indexes what is kept for each direction.
type side uint8

const (
	inbound side = iota
	outbound
)

// ruleID is what must stay the same over a reload for a rule to be the same rule.
type ruleID struct {
	group, name string
	side        side
	total       bool
}

// rule is a Rule in use.
type rule struct {
	ruleID
	vector  Vector
	mask    uint16
	limits  counts // infinite where there is none
	seconds int64
	salt    uint64

	// Of a total only.
	shares     shares // in this second
	lastPacket uint64
}

// plan is the rules of the hosts of one group, or of those in none.
type plan [2][]*rule

// member is one network of a group.
type member struct {
	plan    *plan
	network netip.Prefix
}

type rulebook struct {
	rules  map[ruleID]*rule
	totals []*rule
	masks  [2]uint16 // the vectors that any rule counts
	global *plan
	groups *bart.Table[member] // nil if there are none
}

// newRulebook reuses the rules of the old book that stay, so that their counters still name them.
func newRulebook(sets []Set, old map[ruleID]*rule) rulebook {
	book := rulebook{rules: map[ruleID]*rule{}, global: new(plan)}
	var global []*rule
	for _, set := range sets {
		if len(set.Networks) == 0 {
			global = append(global, book.add(set, old)...)
		}
	}
	book.global.add(global, nil)
	for _, set := range sets {
		if len(set.Networks) == 0 {
			continue
		}
		p := new(plan)
		p.add(book.add(set, old), nil)
		p.add(global, set.Rules)
		if book.groups == nil {
			book.groups = new(bart.Table[member])
		}
		for _, network := range set.Networks {
			book.groups.Insert(network, member{p, network})
		}
	}
	return book
}

func (book *rulebook) add(set Set, old map[ruleID]*rule) (added []*rule) {
	for _, spec := range set.Rules {
		spec = spec.withDefaults()
		id := ruleID{set.Group, spec.Name, side(bit(spec.Direction == incident.Outbound)), spec.Per == Total}
		r := old[id]
		if r == nil {
			r = &rule{ruleID: id, salt: rand.Uint64()}
		}
		r.vector, r.mask = spec.Vector, 1<<uint(slices.Index(vectors, spec.Vector))
		r.limits, r.seconds = counts{limit(spec.PPS), limit(spec.BPS), limit(spec.Flows)}, int64(spec.For)/second
		if r.total {
			r.shares = shares{}
			book.totals = append(book.totals, r)
		}
		book.rules[id] = r
		book.masks[r.side] |= r.mask
		added = append(added, r)
	}
	return added
}

func limit(r Rate) float64 {
	if r <= 0 {
		return math.Inf(1)
	}
	return float64(r)
}

func (p *plan) add(rules []*rule, replacements []Rule) {
	for _, r := range rules {
		if !slices.ContainsFunc(replacements, func(o Rule) bool { return o.Name == r.name }) {
			p[r.side] = append(p[r.side], r)
		}
	}
}

// planOf returns a host's rules, and the network that puts it in a group.
func (book *rulebook) planOf(host traffic.Addr) (*plan, netip.Prefix) {
	if book.groups != nil {
		if m, ok := book.groups.Lookup(host.Netip()); ok {
			return m.plan, m.network
		}
	}
	return book.global, netip.Prefix{}
}

func (book *rulebook) applies(s subject) bool {
	if s.rule.total {
		return book.rules[s.rule.ruleID] == s.rule
	}
	p, _ := book.planOf(s.host)
	return slices.Contains(p[s.rule.side], s.rule)
}
