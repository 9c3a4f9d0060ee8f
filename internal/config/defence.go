package config

import (
	"cmp"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"strconv"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/defend/banscript"
	"github.com/weir/weir/internal/defend/bgp"
	"github.com/weir/weir/internal/defend/exabgp"
	"github.com/weir/weir/internal/defend/nft"
	"github.com/weir/weir/internal/defend/xdp"
	"github.com/weir/weir/internal/detect/threshold"
)

const (
	defaultLadder = "default"
	sshPort       = 22
)

// Defence says what is done about attacks, and by which enforcers.
type Defence struct {
	Mode defend.Mode `yaml:"mode"`
	// Ladder and the values of VectorLadders name one of Ladders, or the built-in default.
	Ladder        string              `yaml:"ladder"`
	Ladders       map[string][]string `yaml:"ladders"`
	VectorLadders map[string]string   `yaml:"vector_ladders"`
	Harm          Harm                `yaml:"harm"`
	Uplink        threshold.Rate      `yaml:"uplink"`
	Management    Management          `yaml:"management"`
	Limits        defend.Limits       `yaml:"limits"`

	Nftables nft.Config `yaml:"nftables"`
	XDP      xdp.Config `yaml:"xdp"`
	// BGP holds secrets.
	BGP       bgp.Config       `yaml:"bgp"`
	ExaBGP    exabgp.Config    `yaml:"exabgp"`
	BanScript banscript.Config `yaml:"ban_script"`
}

// Harm is a defend.Harm as the file writes it.
type Harm struct {
	PPS threshold.Rate `yaml:"pps"`
	BPS threshold.Rate `yaml:"bps"`
}

// Management is how operators reach this machine.
type Management struct {
	Sources []netip.Prefix `yaml:"sources"`
	Ports   []uint16       `yaml:"ports"`
}

func defaultDefence() Defence {
	return Defence{
		Mode: defend.Observe, Ladder: defaultLadder, Management: Management{Ports: []uint16{sshPort}}, Limits: defend.DefaultLimits(),
		Nftables: nft.DefaultConfig(), XDP: xdp.DefaultConfig(),
		BGP: bgp.DefaultConfig(), ExaBGP: exabgp.DefaultConfig(), BanScript: banscript.DefaultConfig(),
	}
}

// Enforcers names those that are switched on. The list is not nil.
func (d *Defence) Enforcers() []string {
	names := []string{}
	add := func(name string, enabled bool) {
		if enabled {
			names = append(names, name)
		}
	}
	add(defend.Nftables, d.Nftables.Enabled)
	add(defend.XDP, d.XDP.Enabled)
	add(defend.BGP, d.BGP.Enabled())
	add(defend.ExaBGP, d.ExaBGP.Enabled())
	add(defend.BanScript, d.BanScript.Enabled())
	return names
}

// SameEnforcers reports whether a change to other leaves alone all of the defence that needs a restart.
func (c *Config) SameEnforcers(other *Config) bool {
	sections := func(d *Defence) []any { return []any{d.Nftables, d.XDP, d.BGP, d.ExaBGP, d.BanScript} }
	return reflect.DeepEqual(sections(&c.Defence), sections(&other.Defence))
}

// DefenceSettings returns all but Networks and Local, which only a running daemon knows.
func (c *Config) DefenceSettings() defend.Settings {
	d := &c.Defence
	s := defend.Settings{
		Stance: d.stance(d.Mode, d.Ladder, nil, d.Harm), Groups: map[string]defend.Stance{},
		Hosts: c.Allow.Hosts, Sources: c.Allow.Sources,
		Management: d.Management.Sources, ManagementPorts: slices.Clone(d.Management.Ports),
		UplinkBPS: float64(d.Uplink), Limits: d.Limits,
	}
	_, text, _ := net.SplitHostPort(c.API.Listen) // Load has checked it
	if port, _ := strconv.ParseUint(text, 10, 16); port > 0 && !slices.Contains(s.ManagementPorts, uint16(port)) {
		s.ManagementPorts = append(s.ManagementPorts, uint16(port))
	}
	for _, g := range c.Groups {
		stance := d.stance(g.Mode, g.Ladder, g.VectorLadders, g.Harm)
		stance.Networks = g.Networks
		s.Groups[g.Name] = stance
	}
	return s
}

// stance lays a group's vectors over those of the top level.
func (d *Defence) stance(mode defend.Mode, ladder string, vectors map[string]string, harm Harm) defend.Stance {
	s := defend.Stance{
		Mode: mode, Ladder: d.rungs(ladder), Vectors: map[string][]defend.Rung{},
		Harm: defend.Harm{PPS: float64(harm.PPS), BPS: float64(harm.BPS)},
	}
	for _, layer := range []map[string]string{d.VectorLadders, vectors} {
		for vector, name := range layer {
			s.Vectors[vector] = d.rungs(name)
		}
	}
	return s
}

func (d *Defence) rungs(ladder string) (rungs []defend.Rung) {
	names, defined := d.Ladders[ladder]
	if !defined {
		return slices.Clone(defend.DefaultLadder)
	}
	for _, name := range names {
		rungs = append(rungs, defend.Rung(name))
	}
	return rungs
}

// settleDefence applies --enforce, and fills in what XDP and the groups take from the top level.
func (l *loader) settleDefence(enforce string) {
	d := &l.Defence
	switch enforce {
	case "":
	case defend.Nftables:
		d.Mode, d.Nftables.Enabled = defend.Automatic, true
	case defend.XDP:
		d.Mode, d.XDP.Enabled = defend.Automatic, true
	default:
		l.fail("--enforce", "%.60q is not nftables or xdp", enforce)
	}
	if d.XDP.Enabled && len(d.XDP.Interfaces) == 0 {
		d.XDP.Interfaces = slices.Clone(l.Interfaces)
	}
	for i := range l.Groups {
		g := &l.Groups[i]
		g.Mode, g.Ladder = cmp.Or(g.Mode, d.Mode), cmp.Or(g.Ladder, d.Ladder)
		if !l.has(item("groups", i) + ".harm") {
			g.Harm = d.Harm
		}
	}
}
