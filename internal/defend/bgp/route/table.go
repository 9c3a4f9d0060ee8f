package route

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/rule"
)

// Table is the routes that one peer is to have. The zero value is empty.
type Table struct {
	Routes map[Key]Route
	// Until is when the first of its orders expires. It is zero if there is none.
	Until time.Time

	needs   map[string][]Route // by order
	refused map[string]defend.Reading
}

// filter is a flow with the action and the limit of an order.
type filter struct {
	flow
	like rule.Rule
}

type builder struct {
	Settings
	Table
	spared        []flow
	drops, limits []filter
}

// Build returns the table for the orders that have not expired and that the peer takes. An order
// gets all of its routes or none. Those that had a place in the last table keep it.
func (s Settings) Build(plan defend.Plan, last Table, now time.Time) Table {
	b := builder{Settings: s, Table: Table{Routes: map[Key]Route{}, needs: map[string][]Route{}, refused: map[string]defend.Reading{}}}
	for _, m := range plan.Spared {
		b.spared = append(b.spared, flows(m)...)
	}
	for _, hadPlace := range []bool{true, false} {
		for _, o := range plan.Orders {
			if (last.needs[o.ID] != nil) != hadPlace || !s.Takes(o.Action) || !o.Expires.After(now) {
				continue
			}
			if b.Until.IsZero() || o.Expires.Before(b.Until) {
				b.Until = o.Expires
			}
			if err := s.Check(o.Rule); err != nil {
				b.refused[o.ID] = defend.Reading{Problem: err.Error(), Final: true}
			} else if err := b.admit(o); err != nil {
				b.refused[o.ID] = defend.Reading{Problem: err.Error(), Final: errors.Is(err, errSpared)}
			}
		}
	}
	return b.Table
}

var errSpared = errors.New("spared traffic")

func (b *builder) admit(o defend.Order) error {
	var own []filter
	var routes []Route
	if o.Filters() {
		for _, f := range flows(o.Match) {
			if !slices.ContainsFunc(b.spared, f.within) {
				own = append(own, filter{f, o.Rule})
			}
		}
		if len(own) == 0 {
			return fmt.Errorf("the rule matches only %w", errSpared)
		}
		var err error
		if routes, err = b.flowRoutes(own); err != nil {
			return err
		}
	} else {
		routes = []Route{b.prefixRoute(o.Rule)}
	}

	added := map[Key]bool{}
	for _, r := range routes {
		if _, there := b.Routes[r.Key()]; !there {
			added[r.Key()] = true
		}
	}
	if free := b.Limit() - len(b.Routes); len(added) > free {
		return fmt.Errorf("the rule needs %d more routes, and max_rules leaves %d", len(added), free)
	}
	for _, r := range routes {
		if old, there := b.Routes[r.Key()]; !there || r.overrides(old) {
			b.Routes[r.Key()] = r
		}
	}
	b.needs[o.ID] = routes
	if o.Action == rule.Drop {
		b.drops = append(b.drops, own...)
	} else {
		b.limits = append(b.limits, own...)
	}
	return nil
}

// flowRoutes adds to an order's own routes those that put drops before limits, and spared traffic before both.
func (b *builder) flowRoutes(own []filter) ([]Route, error) {
	drops, limits := own, b.limits
	if own[0].like.Action == rule.RateLimit {
		drops, limits = b.drops, own
	}
	all := slices.Clone(own)
	for _, drop := range drops {
		for _, limit := range limits {
			if !drop.overlaps(limit.flow) || drop.compare(limit.flow) <= 0 {
				continue
			}
			parts := drop.ahead(limit.flow)
			if parts == nil {
				return nil, fmt.Errorf("FlowSpec would limit packets that are to be dropped: %v", drop.Match)
			}
			for _, part := range parts {
				if !slices.ContainsFunc(b.spared, part.within) {
					all = append(all, filter{part, drop.like})
				}
			}
		}
	}

	var routes []Route
	for _, f := range all {
		routes = append(routes, f.route(f.like))
		for _, spared := range b.spared {
			if !spared.overlaps(f.flow) {
				continue
			}
			parts := spared.ahead(f.flow)
			if parts == nil {
				return nil, fmt.Errorf("FlowSpec would put the rule before %w: %v", errSpared, spared.Match)
			}
			for _, part := range parts {
				routes = append(routes, part.route(rule.Rule{Action: Accept}))
			}
		}
	}
	return routes, nil
}

// Readings says how each order stands, given the routes that are out. An order that lacks one
// has the problem that missing returns for it.
func (t Table) Readings(out map[Key]Route, missing func(Route) string) map[string]defend.Reading {
	readings := map[string]defend.Reading{}
	maps.Copy(readings, t.refused)
	for id, routes := range t.needs {
		var reading defend.Reading
		if i := slices.IndexFunc(routes, func(r Route) bool { return !out[r.Key()].serves(r) }); i >= 0 {
			reading.Problem = missing(routes[i])
			if !t.Routes[routes[i].Key()].serves(routes[i]) {
				reading.Problem = "the same prefix is blackholed"
			}
		}
		readings[id] = reading
	}
	return readings
}

// Step is one change. It withdraws Key unless Announce is set.
type Step struct {
	Key      Key
	Announce bool
}

// Steps lead from the routes that are out to the table. They make room first, and never leave a
// filter out without the routes that spare traffic from it.
func (t Table) Steps(out map[Key]Route) []Step {
	var staleFilters, accepts, staleAccepts, filters []Step
	for _, key := range slices.Sorted(maps.Keys(out)) {
		switch _, wanted := t.Routes[key]; {
		case wanted:
		case out[key].Action == Accept:
			staleAccepts = append(staleAccepts, Step{key, false})
		default:
			staleFilters = append(staleFilters, Step{key, false})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(t.Routes)) {
		switch r := t.Routes[key]; {
		case r.Same(out[key]):
		case r.Action == Accept:
			accepts = append(accepts, Step{key, true})
		default:
			filters = append(filters, Step{key, true})
		}
	}
	return slices.Concat(staleFilters, accepts, staleAccepts, filters)
}
