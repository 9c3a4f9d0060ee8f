// Package incident describes what weir found: one incident for each attack, with its evidence
// and the rules that would stop it. The JSON form is part of weir's public interface.
package incident

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"time"

	"github.com/weir/weir/internal/rule"
)

// Kind is the broad nature of an incident.
type Kind string

// The kinds.
const (
	Flood      Kind = "flood"
	Exhaustion Kind = "exhaustion" // slow or connection-holding attacks
	Anomaly    Kind = "anomaly"    // unusual, but with no sign of an attack
)

// Severity says whether an incident calls for action.
type Severity string

// An attack alerts and may be mitigated. A notice is only shown.
const (
	Attack Severity = "attack"
	Notice Severity = "notice"
)

// Direction says which end of an attack is in the own networks.
type Direction string

// The directions. Without own networks, everything is inbound.
const (
	Inbound  Direction = "inbound"
	Outbound Direction = "outbound"
	// Transit has neither end in the own networks: it passes through, or has forged sources.
	Transit Direction = "transit"
)

// The patterns that an attack can follow, whatever its vectors.
const (
	CarpetBombing = "carpet-bombing"
	Pulsing       = "pulsing"
	Ramping       = "ramping"
)

// Evidence is one observation, and how far it moves the log-odds of an attack.
type Evidence struct {
	Detector string  `json:"detector"`
	Weight   float64 `json:"weight"`
	Text     string  `json:"text"`
}

// Source is an address or prefix that sent a share of the attack's packets.
type Source struct {
	Prefix netip.Prefix `json:"prefix"`
	Share  float64      `json:"share"`
}

// Timeline is the attack's packet rate in equal steps from Start.
type Timeline struct {
	Start       time.Time `json:"start"`
	StepSeconds float64   `json:"step_seconds"`
	PPS         []float64 `json:"pps"`
}

// Rule is a proposed filter in each of its forms.
type Rule struct {
	Value rule.Rule `json:"value"`
	// SourcesProven is set if Value names sources that finished handshakes, and so are not forged.
	SourcesProven bool `json:"sources_proven,omitempty"`

	ID          string `json:"id"`
	Action      string `json:"action"`
	LimitPPS    uint64 `json:"limit_pps,omitempty"`
	Description string `json:"description"`
	Tcpdump     string `json:"tcpdump"`
	Nftables    string `json:"nftables"`
	// FlowSpec is empty when FlowSpec cannot express the rule, and Note then says why.
	FlowSpec    string  `json:"flowspec"`
	AttackShare float64 `json:"attack_share"`
	// Collateral is the share of peacetime traffic that the rule matches, or nil if there was
	// none to judge by. If no sample matched, it is an upper bound.
	Collateral        *float64 `json:"collateral"`
	CollateralIsBound bool     `json:"collateral_is_bound,omitempty"`
	Note              string   `json:"note,omitempty"`
}

// Incident is one attack, across its vectors, pulses and the hosts of a prefix. Source and
// Ports are empty when none stands out.
type Incident struct {
	ID        string       `json:"id"`
	Kind      Kind         `json:"kind"`
	Severity  Severity     `json:"severity"`
	Direction Direction    `json:"direction"`
	Target    netip.Prefix `json:"target"`
	Source    netip.Prefix `json:"source"`
	Vectors   []string     `json:"vectors"`
	Patterns  []string     `json:"patterns"`
	Protocol  string       `json:"protocol"`
	Ports     []uint16     `json:"ports"`

	Start    time.Time `json:"start"`
	Detected time.Time `json:"detected"`
	End      time.Time `json:"end"`

	// Counted says what Packets and the rates count: "packets", or of an attack over real
	// connections only its "requests", "handshakes" or "stalled segments".
	Counted  string   `json:"counted"`
	Packets  uint64   `json:"packets"`
	Bytes    uint64   `json:"bytes"`
	PeakPPS  uint64   `json:"peak_pps"`
	PeakBPS  uint64   `json:"peak_bps"`
	Timeline Timeline `json:"timeline"`

	// Sources estimates the most source addresses seen in one window of the attack.
	Sources    uint64     `json:"sources"`
	TopSources []Source   `json:"top_sources"`
	Evidence   []Evidence `json:"evidence"`
	Rules      []Rule     `json:"rules"`

	// Only the daemon fills in the rest. While an incident is active, End is its latest sign.
	State      State     `json:"state,omitempty"`
	MergedInto string    `json:"merged_into,omitempty"`
	Groups     []string  `json:"groups,omitempty"`
	Silenced   string    `json:"silenced,omitempty"` // why it raises no alert
	Verdict    Verdict   `json:"verdict,omitempty"`
	Logs       []LogNote `json:"logs,omitempty"`
	Defence    *Defence  `json:"defence,omitempty"`
}

// Hash names an incident by its content, so that duplicates merge.
func (inc *Incident) Hash() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %s %s %d", inc.Kind, inc.Target, inc.Own(), inc.Start.UnixNano()))
	return fmt.Sprintf("%x", sum[:6])
}

// Own returns the end of the incident that is in the own networks. It is not valid for an
// outbound attack in which no source stands out.
func (inc *Incident) Own() netip.Prefix {
	if inc.Direction == Outbound {
		return inc.Source
	}
	return inc.Target
}
