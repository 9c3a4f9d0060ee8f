package threshold

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/traffic"
)

// Rule is a limit on one kind of traffic. Passing any of its rates breaks it. Fields that are
// left zero mean inbound, all, no limit, per host and one second.
type Rule struct {
	Name      string             `yaml:"name"`
	Direction incident.Direction `yaml:"direction"`
	Vector    Vector             `yaml:"vector"`
	PPS       Rate               `yaml:"pps"`
	BPS       Rate               `yaml:"bps"`
	Flows     Rate               `yaml:"flows"` // new ones
	Per       Scope              `yaml:"per"`
	For       time.Duration      `yaml:"for"`
}

// Set is a group's rules, or without networks the global ones. A host gets the global rules and
// those of the most specific set that holds it, which replace global ones of the same name.
type Set struct {
	Group    string
	Networks []netip.Prefix
	Rules    []Rule
}

// Scope says whose traffic is added up.
type Scope string

// The scopes.
const (
	PerHost Scope = "host"
	Total   Scope = "total" // of all the hosts that get the rule
)

// Vector names the packets that a rule counts.
type Vector string

// vectors are in the order of the bits that vectorsOf sets.
var vectors = []Vector{"all", "tcp", "udp", "icmp", "other", "syn", "fragment", "reflection", "dns", "unproven"}

func vectorsOf(r *traffic.Record, v flow.Verdict) uint16 {
	tcp, udp, icmp := r.Proto == traffic.TCP, r.Proto == traffic.UDP, r.IsICMP()
	return 1 | bit(tcp)<<1 | bit(udp)<<2 | bit(icmp)<<3 | bit(!tcp && !udp && !icmp)<<4 |
		bit(tcp && r.TCPFlags&(traffic.SYN|traffic.ACK) == traffic.SYN)<<5 |
		bit(r.Fragment != traffic.Whole)<<6 |
		bit(v.Signal == flow.Reflected)<<7 |
		bit(r.DstPort == 53)<<8 |
		bit(v.Signal.Doubtful())<<9
}

func bit(b bool) uint16 {
	if b {
		return 1
	}
	return 0
}

// Rate is a number a second.
type Rate float64

const maxRate, maxFor = 1e15, time.Hour

var multiples = map[string]float64{"k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}

// UnmarshalText takes 20000, 20k, 1.5M or 1G.
func (r *Rate) UnmarshalText(text []byte) error {
	number, scale := strings.ToLower(string(text)), 1.0
	for suffix, multiple := range multiples {
		if rest, ok := strings.CutSuffix(strings.ToLower(string(text)), suffix); ok {
			number, scale = strings.TrimSpace(rest), multiple
		}
	}
	n, err := strconv.ParseFloat(number, 64)
	if n *= scale; err == nil && n >= 1 && n <= maxRate {
		*r = Rate(n)
		return nil
	}
	return fmt.Errorf("%q is not a rate of 1 or more, such as 20000, 20k, 1.5M or 1G", text)
}

func (r Rule) withDefaults() Rule {
	r.Direction, r.Vector = cmp.Or(r.Direction, incident.Inbound), cmp.Or(r.Vector, "all")
	r.Per, r.For = cmp.Or(r.Per, PerHost), cmp.Or(r.For, time.Second)
	return r
}

// Validate returns all that is wrong with the rule, joined. An error about one key begins with it.
func (r Rule) Validate() error {
	r = r.withDefaults()
	var errs []error
	if r.Direction != incident.Inbound && r.Direction != incident.Outbound {
		errs = append(errs, fmt.Errorf("direction: %q is neither inbound nor outbound", r.Direction))
	}
	if !slices.Contains(vectors, r.Vector) {
		errs = append(errs, fmt.Errorf("vector: %q is not one of %v", r.Vector, vectors))
	}
	if r.Per != PerHost && r.Per != Total {
		errs = append(errs, fmt.Errorf("per: %q is neither host nor total", r.Per))
	}
	if r.For < 0 || r.For > maxFor || r.For%time.Second != 0 {
		errs = append(errs, fmt.Errorf("for: %v is not whole seconds from 1s to 1h", r.For))
	}
	if r.PPS <= 0 && r.BPS <= 0 && r.Flows <= 0 {
		errs = append(errs, errors.New("the rule needs pps, bps or flows"))
	}
	return errors.Join(errs...)
}
