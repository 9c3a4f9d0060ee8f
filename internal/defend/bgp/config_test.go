package bgp

import (
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/rule"
)

func onePeer() Config {
	cfg := DefaultConfig()
	cfg.LocalAS, cfg.RouterID = 64512, netip.MustParseAddr("10.0.0.1")
	cfg.Peers = []Peer{{Address: netip.MustParseAddr("127.0.0.2"), AS: 64512, Password: "sesame"}}
	return cfg
}

func TestMistakesBeginWithTheirKey(t *testing.T) {
	if cfg := DefaultConfig(); cfg.Validate() != nil || cfg.Enabled() {
		t.Error("the default should be valid and off")
	}
	for key, spoil := range map[string]func(*Config){
		"local_as":                       func(c *Config) { c.LocalAS = 0 },
		"router_id":                      func(c *Config) { c.RouterID = netip.IPv6Loopback() },
		"restart_time":                   func(c *Config) { c.RestartTime = 2 * time.Hour },
		"blackhole.communities":          func(c *Config) { c.Blackhole.Communities = []string{"65536:1"} },
		"divert.next_hop_ipv4":           func(c *Config) { c.Divert.NextHopIPv4 = netip.MustParseAddr("100::1") },
		"peers[1].address":               func(c *Config) { c.Peers = append(c.Peers, c.Peers[0]) },
		"peers[0].as":                    func(c *Config) { c.Peers[0].AS = 0 },
		"peers[0].local_address":         func(c *Config) { c.Peers[0].LocalAddress = netip.IPv6Loopback() },
		"peers[0].password":              func(c *Config) { c.Peers[0].Password = strings.Repeat("sesame", 14) },
		"peers[0].hold_time":             func(c *Config) { c.Peers[0].HoldTime = time.Second },
		"peers[0].announce":              func(c *Config) { c.Peers[0].Announce = []string{"rtbh"} },
		"peers[0].max_rules":             func(c *Config) { c.Peers[0].MaxRules = -1 },
		"peers[0].divert":                func(c *Config) { c.Peers[0].Announce = []string{"divert"} },
		"peers[0].blackhole.communities": func(c *Config) { c.Peers[0].Blackhole.Communities = []string{"1:2\nshutdown"} },
	} {
		cfg := onePeer()
		spoil(&cfg)
		if err := cfg.Validate(); err == nil || !strings.HasPrefix(err.Error(), key+": ") || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%s: got %v", key, err)
		}
	}
}

func TestPeerGetsOnlyFlowSpecUnlessItSaysOtherwise(t *testing.T) {
	e, err := Open(onePeer(), "", slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer e.Close()
	traits := e.Traits()
	if !slices.Equal(traits.Actions, []rule.Action{rule.Drop, rule.RateLimit}) || traits.MaxRules != 100 {
		t.Errorf("the traits are %+v", traits)
	}
	if s := traits.Spares; len(s) != 2 || !s[0].SrcPorts.Is(179) || !s[1].DstPorts.Is(179) || s[0].Sources[0] != s[1].Dst {
		t.Errorf("the spares are %v", s)
	}
	host := rule.Match{Dst: netip.MustParsePrefix("198.51.100.1/32")}
	if e.Check(rule.Rule{Action: rule.Drop, Match: host}) != nil || e.Check(rule.Rule{Action: rule.Blackhole, Match: host}) == nil {
		t.Error("Check should pass a drop, and refuse a blackhole")
	}
}
