// Package bgp announces FlowSpec, blackhole and diversion routes to routers, through an embedded GoBGP.
package bgp

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/weir/weir/internal/defend/bgp/route"
)

const (
	bgpPort         = 179
	defaultHoldTime = 90 * time.Second
	maxHoldTime     = 65535 * time.Second
	maxRestartTime  = 4095 * time.Second // RFC 4724 has 12 bits for it
	maxPassword     = 80                 // TCP_MD5SIG_MAXKEYLEN
	maxPeers        = 32
)

// Config describes weir as a BGP speaker. It is off without Peers.
type Config struct {
	LocalAS uint32 `yaml:"local_as,omitempty"`
	// RouterID has the form of an IPv4 address.
	RouterID netip.Addr `yaml:"router_id,omitempty"`
	// GracefulRestart asks the peers to keep the routes for RestartTime once a session is lost.
	GracefulRestart bool             `yaml:"graceful_restart"`
	RestartTime     time.Duration    `yaml:"restart_time"`
	Blackhole       route.Attributes `yaml:"blackhole"`
	Divert          route.Attributes `yaml:"divert,omitempty"`
	Peers           []Peer           `yaml:"peers,omitempty"`
}

// Peer is a router that weir connects to. It needs only Address and AS.
type Peer struct {
	Address      netip.Addr `yaml:"address"`
	Port         uint16     `yaml:"port,omitempty"`
	AS           uint32     `yaml:"as"`
	LocalAddress netip.Addr `yaml:"local_address,omitempty"`
	// Password is a secret: the key of TCP MD5 signatures.
	Password string `yaml:"password,omitempty"`
	// Multihop is how many hops away a peer in another AS may be.
	Multihop uint8         `yaml:"multihop,omitempty"`
	HoldTime time.Duration `yaml:"hold_time,omitempty"`
	// Announce has any of flowspec, blackhole and divert. If it is empty, that is flowspec.
	Announce []string `yaml:"announce,omitempty"`
	MaxRules int      `yaml:"max_rules,omitempty"`
	// Blackhole and Divert take what they lack from the Config's.
	Blackhole route.Attributes `yaml:"blackhole,omitempty"`
	Divert    route.Attributes `yaml:"divert,omitempty"`
}

// DefaultConfig has no peers.
func DefaultConfig() Config {
	return Config{GracefulRestart: true, RestartTime: 2 * time.Minute, Blackhole: route.DefaultBlackhole()}
}

// Enabled reports whether there is a peer.
func (c Config) Enabled() bool { return len(c.Peers) > 0 }

// Validate returns the mistakes, each beginning with its key. It shows no password.
func (c Config) Validate() error {
	if err := (route.Settings{Blackhole: c.Blackhole, Divert: c.Divert}).Validate(); err != nil {
		return err // each peer would repeat it
	}
	var problems []error
	require := func(ok bool, format string, args ...any) {
		if !ok {
			problems = append(problems, fmt.Errorf(format, args...))
		}
	}
	require(!c.Enabled() || c.LocalAS != 0, "local_as: is needed with peers")
	require(!c.Enabled() || c.RouterID.Is4() && !c.RouterID.IsUnspecified(), "router_id: needs an IPv4 address, such as one of this machine's")
	require(!c.GracefulRestart || c.RestartTime >= time.Second && c.RestartTime <= maxRestartTime, "restart_time: must be from 1s to %v", maxRestartTime)
	require(len(c.Peers) <= maxPeers, "peers: there are more than %d", maxPeers)
	for i, p := range c.Peers {
		key := fmt.Sprintf("peers[%d]", i)
		require(isUnicast(p.Address), "%s.address: needs the router's IP address", key)
		require(!p.Address.IsValid() || !slices.ContainsFunc(c.Peers[:i], func(o Peer) bool { return o.Address == p.Address }),
			"%s.address: %v is a peer already", key, p.Address)
		require(p.AS != 0, "%s.as: needs the router's AS number", key)
		require(!p.LocalAddress.IsValid() || isUnicast(p.LocalAddress) && p.LocalAddress.Is4() == p.Address.Is4(),
			"%s.local_address: %v is no address of the peer's IP version", key, p.LocalAddress)
		require(len(p.Password) <= maxPassword, "%s.password: is longer than %d bytes", key, maxPassword)
		require(p.holdTime() >= 3*time.Second && p.holdTime() <= maxHoldTime, "%s.hold_time: must be from 3s to %v", key, maxHoldTime)
		for _, err := range split(c.settings(p).Validate()) {
			problems = append(problems, fmt.Errorf("%s.%w", key, err))
		}
	}
	return errors.Join(problems...)
}

func split(err error) []error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return joined.Unwrap()
	}
	if err != nil {
		return []error{err}
	}
	return nil
}

func isUnicast(a netip.Addr) bool {
	return a.IsValid() && !a.IsUnspecified() && !a.IsMulticast() && !a.Is4In6()
}

func (c Config) settings(p Peer) route.Settings {
	return route.Settings{Announce: p.Announce, MaxRules: p.MaxRules, Blackhole: p.Blackhole.Or(c.Blackhole), Divert: p.Divert.Or(c.Divert)}
}

func (p Peer) port() uint16            { return cmp.Or(p.Port, bgpPort) }
func (p Peer) holdTime() time.Duration { return cmp.Or(p.HoldTime, defaultHoldTime) }
