// Package route turns a plan into the BGP routes of one peer, for whichever speaker announces them.
package route

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/rule"
)

// The kinds of route that a peer can be sent.
const (
	FlowSpec  = "flowspec"
	Blackhole = "blackhole"
	Divert    = "divert"
)

// The bounds of a peer's routes. Small routers hold a few hundred FlowSpec routes.
const (
	DefaultMaxRules = 100
	mostRules       = 10_000
	mostCommunities = 32
)

// Attributes tell a router what to do with a blackhole or a diversion.
type Attributes struct {
	// Communities are AS:N, AS:N:N or well-known names. "none" stands for an empty list.
	Communities []string   `yaml:"communities,omitempty"`
	NextHopIPv4 netip.Addr `yaml:"next_hop_ipv4,omitempty"`
	NextHopIPv6 netip.Addr `yaml:"next_hop_ipv6,omitempty"`
}

// DefaultBlackhole has the communities of RFC 7999, and the next hops that routers customarily discard.
func DefaultBlackhole() Attributes {
	return Attributes{[]string{"65535:666", "no-export"}, netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("100::1")}
}

// Or fills in from other what a lacks.
func (a Attributes) Or(other Attributes) Attributes {
	if len(a.Communities) == 0 {
		a.Communities = other.Communities
	}
	a.NextHopIPv4, a.NextHopIPv6 = cmp.Or(a.NextHopIPv4, other.NextHopIPv4), cmp.Or(a.NextHopIPv6, other.NextHopIPv6)
	return a
}

// Validate returns the first mistake, beginning with its key.
func (a Attributes) Validate() error {
	if _, err := a.communities(); err != nil {
		return fmt.Errorf("communities: %w", err)
	}
	if hop := a.NextHopIPv4; hop.IsValid() && (!hop.Is4() || !hop.IsGlobalUnicast()) {
		return fmt.Errorf("next_hop_ipv4: %v is no IPv4 unicast address", hop)
	}
	if hop := a.NextHopIPv6; hop.IsValid() && (hop.Unmap().Is4() || !hop.IsGlobalUnicast() || hop.Zone() != "") {
		return fmt.Errorf("next_hop_ipv6: %v is no IPv6 unicast address", hop)
	}
	return nil
}

// Community is the two numbers of a standard community, or the three of a large one.
type Community []uint32

var wellKnown = map[string]string{
	"blackhole": "65535:666", "graceful-shutdown": "65535:0", "no-export": "65535:65281",
	"no-advertise": "65535:65282", "no-export-subconfed": "65535:65283", "no-peer": "65535:65284",
}

func (a Attributes) communities() ([]Community, error) {
	if slices.Equal(a.Communities, []string{"none"}) {
		return nil, nil
	}
	if len(a.Communities) > mostCommunities {
		return nil, fmt.Errorf("there are more than %d", mostCommunities)
	}
	var all []Community
	for _, text := range a.Communities {
		parts := strings.Split(cmp.Or(wellKnown[strings.ToLower(text)], text), ":")
		bits := map[int]int{2: 16, 3: 32}[len(parts)]
		var c Community
		for _, part := range parts {
			n, err := strconv.ParseUint(part, 10, bits)
			if err != nil || bits == 0 {
				return nil, fmt.Errorf("%.40q is not two numbers up to 65535 (64500:666), a large community (4200000000:0:666) or a name such as no-export", text)
			}
			c = append(c, uint32(n))
		}
		if !slices.ContainsFunc(all, func(other Community) bool { return slices.Equal(c, other) }) {
			all = append(all, c)
		}
	}
	return all, nil
}

// Settings say what one peer is sent.
type Settings struct {
	// Announce has the kinds of route. If it is empty, that is FlowSpec.
	Announce []string
	// MaxRules bounds the routes of all kinds. Zero stands for DefaultMaxRules.
	MaxRules          int
	Blackhole, Divert Attributes
}

// Validate returns the first mistake, beginning with its key.
func (s Settings) Validate() error {
	for _, kind := range s.Announce {
		if kind != FlowSpec && kind != Blackhole && kind != Divert {
			return fmt.Errorf("announce: %.40q is not flowspec, blackhole or divert", kind)
		}
	}
	if s.MaxRules < 0 || s.MaxRules > mostRules {
		return fmt.Errorf("max_rules: must be from 1 to %d", mostRules)
	}
	return errors.Join(s.validate(rule.Blackhole, Blackhole), s.validate(rule.Divert, Divert))
}

func (s Settings) validate(action rule.Action, key string) error {
	a := s.attributes(action)
	if err := a.Validate(); err != nil {
		return fmt.Errorf("%s.%w", key, err)
	}
	if s.Takes(action) && !a.NextHopIPv4.IsValid() && !a.NextHopIPv6.IsValid() {
		return fmt.Errorf("%s: needs next_hop_ipv4 or next_hop_ipv6", key)
	}
	return nil
}

func (s Settings) attributes(action rule.Action) Attributes {
	if action == rule.Divert {
		return s.Divert
	}
	return s.Blackhole
}

// Limit is the most routes that the peer is sent.
func (s Settings) Limit() int { return cmp.Or(s.MaxRules, DefaultMaxRules) }

// Takes reports whether the peer is sent the rules that have this action.
func (s Settings) Takes(action rule.Action) bool {
	switch action {
	case rule.Drop, rule.RateLimit:
		return len(s.Announce) == 0 || slices.Contains(s.Announce, FlowSpec)
	case rule.Blackhole:
		return slices.Contains(s.Announce, Blackhole)
	case rule.Divert:
		return slices.Contains(s.Announce, Divert)
	}
	return false
}

// Actions returns those that at least one of the peers takes.
func Actions(peers ...Settings) []rule.Action {
	return slices.DeleteFunc([]rule.Action{rule.Drop, rule.RateLimit, rule.Blackhole, rule.Divert}, func(a rule.Action) bool {
		return !slices.ContainsFunc(peers, func(s Settings) bool { return s.Takes(a) })
	})
}
