package config

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/gaissmai/bart"

	"github.com/weir/weir/internal/incident"
)

// Policy says which groups an incident is in and who hears of it. It never changes, so it is safe
// for concurrent use.
type Policy struct {
	groups    []policyGroup
	byNetwork bart.Table[int] // indexes of groups
	grouped   bart.Lite
	allowed   bart.Lite
	windows   []schedule
	receivers []string
	hearsAll  map[string]bool
}

type policyGroup struct {
	name    string
	alerts  []string
	windows []schedule
}

// Placement is where an incident belongs. Its lists are in the order of the file.
type Placement struct {
	Groups []string
	// Receivers is empty while the incident is silenced.
	Receivers []string
	// Silenced is "allowlist", "maintenance: NAME" or empty.
	Silenced    string
	Allowlisted bool
}

// NewPolicy returns the policy of a configuration that Load has passed.
func NewPolicy(c *Config) *Policy {
	p := &Policy{windows: schedules(c.Maintenance), hearsAll: map[string]bool{}}
	for _, r := range c.Receivers {
		p.receivers, p.hearsAll[r.Name] = append(p.receivers, r.Name), true
	}
	for i, g := range c.Groups {
		p.groups = append(p.groups, policyGroup{g.Name, slices.Clone(g.Alerts), schedules(g.Maintenance)})
		for _, network := range g.Networks {
			p.byNetwork.Insert(network, i)
			p.grouped.Insert(network)
		}
		for _, name := range g.Alerts {
			p.hearsAll[name] = slices.Contains(c.Alerts, name)
		}
	}
	for _, network := range c.Allow.Hosts {
		p.allowed.Insert(network)
	}
	return p
}

func schedules(windows []Window) (all []schedule) {
	for _, w := range windows {
		if s, err := w.schedule(); err == nil {
			all = append(all, s)
		}
	}
	return all
}

// maintenance returns why the windows silence an incident, if they do.
func maintenance(windows []schedule, at time.Time) string {
	for i := range windows {
		if windows[i].isOpen(at) {
			return "maintenance: " + windows[i].name
		}
	}
	return ""
}

// Place places an incident by its own end, which may be invalid.
func (p *Policy) Place(own netip.Prefix, at time.Time) Placement {
	own = own.Masked()
	place := Placement{Allowlisted: covers(&p.allowed, own), Silenced: maintenance(p.windows, at)}
	// Hosts in no group have no window of their own, so their part of an attack is still heard.
	allResting, firstReason := covers(&p.grouped, own), ""
	named := map[string]bool{}
	for _, i := range p.groupsOf(own) {
		g := &p.groups[i]
		place.Groups = append(place.Groups, g.name)
		if reason := maintenance(g.windows, at); reason != "" {
			firstReason = cmp.Or(firstReason, reason)
			continue
		}
		allResting = false
		for _, name := range g.alerts {
			named[name] = true
		}
	}
	if place.Allowlisted {
		place.Silenced = incident.Allowlisted
	} else if allResting {
		place.Silenced = cmp.Or(place.Silenced, firstReason)
	}
	for _, name := range p.receivers {
		if place.Silenced == "" && (p.hearsAll[name] || named[name]) {
			place.Receivers = append(place.Receivers, name)
		}
	}
	return place
}

// groupsOf returns the most specific group that covers a prefix, and the groups inside it.
func (p *Policy) groupsOf(own netip.Prefix) (groups []int) {
	if i, ok := p.byNetwork.LookupPrefix(own); ok {
		groups = append(groups, i)
	}
	for _, i := range p.byNetwork.Subnets(own) {
		groups = append(groups, i)
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

// covers reports whether every address of a prefix is in the set, in one network or in several.
func covers(set *bart.Lite, p netip.Prefix) bool {
	if !p.IsValid() || !set.OverlapsPrefix(p) {
		return false
	}
	if set.LookupPrefix(p) {
		return true
	}
	bytes := p.Addr().AsSlice()
	bytes[p.Bits()/8] |= 0x80 >> (p.Bits() % 8)
	upper, _ := netip.AddrFromSlice(bytes)
	return covers(set, netip.PrefixFrom(p.Addr(), p.Bits()+1)) && covers(set, netip.PrefixFrom(upper, p.Bits()+1))
}
