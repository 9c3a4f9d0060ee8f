package route

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/weir/weir/internal/rule"
)

// Accept is the action of a FlowSpec route that lets spared packets pass.
const Accept rule.Action = "accept"

// No route is wider than these, so that a few cannot add up to a default route either.
const widestIPv4, widestIPv6 = 8, 16

// Route is one announcement.
type Route struct {
	// Rule has at most one source, and may have the action Accept.
	rule.Rule
	// NLRI is what the route matches, as it is sent.
	NLRI []byte
	// NextHop and Communities are for a blackhole or a diversion.
	NextHop     netip.Addr
	Communities []Community
}

// Key names what a route matches. A peer holds one route for each.
type Key string

// KeyOf returns the key of an NLRI.
func KeyOf(flowSpec, ipv6 bool, nlri []byte) Key {
	kind, version := "route", 4
	if flowSpec {
		kind = "flow"
	}
	if ipv6 {
		version = 6
	}
	return Key(fmt.Sprintf("%s%d %x", kind, version, nlri))
}

// Key returns the route's key.
func (r Route) Key() Key { return KeyOf(r.IsFlowSpec(), r.Dst.Addr().Is6(), r.NLRI) }

// IsFlowSpec is false for a route to a prefix.
func (r Route) IsFlowSpec() bool { return r.Filters() || r.Action == Accept }

// overrides orders the routes that share a key: the later action wins, and then the lower rate.
func (r Route) overrides(other Route) bool {
	ranks := []rule.Action{rule.Divert, rule.Blackhole, rule.RateLimit, rule.Drop, Accept}
	return cmp.Or(slices.Index(ranks, r.Action)-slices.Index(ranks, other.Action), cmp.Compare(other.BytesPerSecond(), r.BytesPerSecond())) > 0
}

// Same reports whether two routes with one key do the same.
func (r Route) Same(other Route) bool {
	return r.Action == other.Action && r.BytesPerSecond() == other.BytesPerSecond()
}

// serves reports whether r does all that is wanted of a route with its key.
func (r Route) serves(wanted Route) bool { return r.Same(wanted) || r.Filters() && r.overrides(wanted) }

// route gives the flow the action and the limit of like.
func (f flow) route(like rule.Rule) Route {
	like.Match = f.Match
	nlri := f.encode()
	return Route{Rule: like, NLRI: append([]byte{byte(len(nlri))}, nlri...)}
}

func (s Settings) prefixRoute(r rule.Rule) Route {
	a := s.attributes(r.Action)
	r.Dst = r.Dst.Masked()
	communities, _ := a.communities() // they were validated
	return Route{r, append([]byte{byte(r.Dst.Bits())}, prefixBytes(r.Dst)...), a.nextHop(r.Dst), communities}
}

func (a Attributes) nextHop(dst netip.Prefix) netip.Addr {
	if dst.Addr().Is6() {
		return a.NextHopIPv6
	}
	return a.NextHopIPv4
}

// Check returns why the peer can never be sent the rule, or nil.
func (s Settings) Check(r rule.Rule) error {
	if err := r.Validate(); err != nil {
		return err
	}
	widest, hopKey := widestIPv4, "next_hop_ipv4"
	if r.Dst.Addr().Is6() {
		widest, hopKey = widestIPv6, "next_hop_ipv6"
	}
	switch lacking := r.BeyondFlowSpec(); {
	case !s.Takes(r.Action):
		return fmt.Errorf("announce has nothing for the action %s", r.Action)
	case r.Dst.Bits() < widest:
		return fmt.Errorf("%v is a default route or nearly: nothing wider than /%d is announced", r.Dst, widest)
	case len(lacking) > 0:
		return fmt.Errorf("FlowSpec cannot match on %s", strings.Join(lacking, " or "))
	case !r.Filters() && !s.attributes(r.Action).nextHop(r.Dst).IsValid():
		return fmt.Errorf("%s.%s is not set", r.Action, hopKey)
	}
	all := flows(r.Match)
	if len(all) > s.Limit() {
		return fmt.Errorf("the rule needs %d routes, one for each source, and max_rules is %d", len(all), s.Limit())
	}
	for _, f := range all {
		if size := len(f.encode()); size > maxFlowBytes {
			return fmt.Errorf("the rule's terms take %d bytes, and a FlowSpec route holds %d", size, maxFlowBytes)
		}
	}
	return nil
}
