package defend

import (
	"net/netip"
	"time"
)

// Mode says who decides on a measure.
type Mode string

// The modes.
const (
	Observe   Mode = "observe"
	Approve   Mode = "approve"
	Automatic Mode = "automatic"
)

// Rung is one step of a ladder.
type Rung string

// The rungs. The first three are local, and the rest upstream.
const (
	DropRung      Rung = "drop"
	SYNProxyRung  Rung = "syn-proxy"
	RateLimitRung Rung = "rate-limit"
	FlowSpecRung  Rung = "flowspec"
	DivertRung    Rung = "divert"
	BlackholeRung Rung = "blackhole"
	BanRung       Rung = "ban-script"
)

// DefaultLadder has every rung, mildest first. One that no enforcer can take is passed over, and
// the last three are taken only above a Harm.
var DefaultLadder = []Rung{DropRung, SYNProxyRung, RateLimitRung, FlowSpecRung, DivertRung, BlackholeRung, BanRung}

// The names of the enforcers.
const (
	Nftables  = "nftables"
	XDP       = "xdp"
	BGP       = "bgp"
	ExaBGP    = "exabgp"
	BanScript = "ban-script"
	Simulated = "simulated"
)

// Harm is the size from which an attack hurts others, so that giving up its target is the lesser
// evil. Passing either rate is enough. The zero value is never passed.
type Harm struct{ PPS, BPS float64 }

// Stance is how the hosts of one group are defended.
type Stance struct {
	// Networks are the group's.
	Networks []netip.Prefix
	Mode     Mode
	// Ladder is for the vectors that Vectors does not name.
	Ladder  []Rung
	Vectors map[string][]Rung
	Harm    Harm
}

// Settings are what can be changed while a defender runs.
type Settings struct {
	// Networks are the own networks. With none, nothing can be enforced.
	Networks []netip.Prefix
	// Stance is for the hosts that are in none of Groups.
	Stance Stance
	Groups map[string]Stance

	// Hosts and Sources are the allowlists.
	Hosts, Sources []netip.Prefix
	// Local are this machine's addresses. They are never blackholed, and keep ManagementPorts open to
	// Management, or to anyone if that is empty. All traffic from Management is spared.
	Local           []netip.Prefix
	Management      []netip.Prefix
	ManagementPorts []uint16

	// UplinkBPS is the capacity of the links that traffic comes in by, or zero if it is not known.
	UplinkBPS float64
	Limits    Limits
}

// Limits are the guards' numbers.
type Limits struct {
	// WidestIPv4 and WidestIPv6 are the shortest prefixes that a rule may have as its own end.
	WidestIPv4 int `yaml:"widest_ipv4"`
	WidestIPv6 int `yaml:"widest_ipv6"`
	// Blackholes bounds the blackholes and bans at once.
	Blackholes int `yaml:"blackholes"`
	// Lifetime is how long a rule outlives weir's last word on it.
	Lifetime time.Duration `yaml:"lifetime"`
	// FirstLift is how long a rule whose drops are invisible stays before it is lifted for a look.
	// That doubles each time that the attack is still there, up to 16 times.
	FirstLift time.Duration `yaml:"first_lift"`
}

// DefaultLimits suit most networks.
func DefaultLimits() Limits {
	return Limits{WidestIPv4: 16, WidestIPv6: 32, Blackholes: 10, Lifetime: 5 * time.Minute, FirstLift: 5 * time.Minute}
}
