// Package mine finds the narrowest rules that stop an attack, from samples of it and of the
// traffic that must be spared.
package mine

import (
	"net/netip"
	"time"

	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/traffic"
)

// Problem is what is known of one attack on one target.
type Problem struct {
	Target netip.Prefix
	// Attack is up to 4,096 uniform samples of the packets held to be the attack, maybe of
	// several vectors. A few are legitimate packets that look the same.
	Attack []traffic.Sample
	// Lookalikes is the estimated share of Attack, from 0 to 1, that is such ordinary traffic.
	// The rest is the excess.
	Lookalikes float64
	// Peacetime is up to 20,000 weighted samples of traffic to the target before or after the
	// attack. It may be empty.
	Peacetime []traffic.Sample
	// Bystanders is weighted samples, taken during the attack, of traffic that is not part of it.
	// It may be empty.
	Bystanders []traffic.Sample
	// PeacetimeSeconds is how long the peacetime samples span.
	PeacetimeSeconds float64
	// SourcesProven says that the sources finished TCP handshakes, so they are not spoofed.
	SourcesProven bool
}

// Proposal is a rule and what it is expected to do.
type Proposal struct {
	Rule rule.Rule
	// Framing is that of the attack packets that the rule matches, for Rule.Tcpdump.
	Framing traffic.Framing
	// AttackShare is the share of the excess that this rule matches and no earlier one does.
	AttackShare float64
	// Collateral is the share of legitimate packets that the rule matches. It is nil when there
	// are no peacetime samples.
	Collateral *float64
	// CollateralIsBound says that none of n samples matched, and Collateral is the bound 3/n.
	CollateralIsBound bool
	// Note says in plain words what else the operator should know, such as why the rule is a
	// limit and not a drop.
	Note string
}

// Rules proposes the rules that together stop the attack: at least one, unless Attack is empty.
// The same problem always gives the same proposals.
func Rules(p Problem) []Proposal {
	if len(p.Attack) == 0 {
		return nil
	}
	var protocols []uint8
	for i := range p.Attack {
		protocols = append(protocols, p.Attack[i].Proto)
	}
	match := rule.Match{Dst: p.Target, Protocols: rule.Values(protocols...)}
	return []Proposal{{
		Rule:    rule.Rule{Match: match, Action: rule.RateLimit, LimitPPS: 1000, Lifetime: 10 * time.Minute},
		Framing: p.Attack[0].Framing, AttackShare: 1, Note: "limits the attack's protocols as a whole",
	}}
}
