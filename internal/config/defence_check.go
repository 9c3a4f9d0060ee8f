package config

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/rule"
)

const (
	maxBlackholes      = 1000
	maxManagementPorts = 64
)

// vectors are those that an attack can have, besides the many that end in -reflection.
var vectors = strings.Fields(`syn-flood synack-flood ack-flood fin-flood rst-flood tcp-flag-flood udp-flood quic-flood dns-query-flood
	dns-random-subdomain http-flood icmp-flood fragment-flood fragments gre-flood ip-flood connection-flood slow-http slow-read threshold`)

func (l *loader) checkDefence() {
	d := &l.Defence
	l.checkLadders()
	ladders := append(slices.Sorted(maps.Keys(d.Ladders)), defaultLadder)
	l.checkStance("defence", d.Mode, d.Ladder, d.VectorLadders, ladders)
	for i, g := range l.Groups {
		l.checkStance(item("groups", i), g.Mode, g.Ladder, g.VectorLadders, ladders)
	}
	l.checkManagement()

	within(l, "defence.limits.widest_ipv4", d.Limits.WidestIPv4, 8, 32)
	within(l, "defence.limits.widest_ipv6", d.Limits.WidestIPv6, 19, 128)
	within(l, "defence.limits.blackholes", d.Limits.Blackholes, 0, maxBlackholes)
	within(l, "defence.limits.lifetime", d.Limits.Lifetime, 10*time.Second, 24*time.Hour)
	within(l, "defence.limits.first_lift", d.Limits.FirstLift, 10*time.Second, 24*time.Hour)

	l.failAll("defence.nftables", d.Nftables.Validate())
	l.failAll("defence.xdp", d.XDP.Validate())
	l.failAll("defence.bgp", d.BGP.Validate())
	l.failAll("defence.exabgp", d.ExaBGP.Validate())
	l.failAll("defence.ban_script", d.BanScript.Validate())
}

func within[T int | time.Duration](l *loader, key string, value, least, most T) {
	l.require(value >= least && value <= most, key, "%v is not from %v to %v", value, least, most)
}

// checkChoice passes a key that the file does not have.
func (l *loader) checkChoice(key, noun, word string, known []string) {
	if l.omitted == 0 && l.has(key) && !slices.Contains(known, word) {
		word = word[:min(len(word), maxNameSize)]
		l.require(false, key, "%q is no %s: %s", word, noun, suggest(word, known))
	}
}

func (l *loader) checkLadders() {
	const section = "defence.ladders"
	var known []string
	for _, rung := range defend.DefaultLadder {
		known = append(known, string(rung))
	}
	for _, name := range slices.Sorted(maps.Keys(l.Defence.Ladders)) {
		if !isPlainKey(name) {
			l.fail(section, "a ladder's name is up to 32 letters, digits, - and _")
			continue
		}
		key, rungs := join(section, name), l.Defence.Ladders[name]
		l.require(len(rungs) > 0, key, "needs at least one rung")
		for i, rung := range rungs[:min(len(rungs), len(known)+1)] { // so many hold a mistake for sure
			l.checkChoice(item(key, i), "rung", rung, known)
			l.require(!slices.Contains(rungs[:i], rung), item(key, i), "%.60q is listed twice", rung)
		}
	}
}

// checkStance checks the keys that the defence and the groups share.
func (l *loader) checkStance(section string, mode defend.Mode, ladder string, byVector map[string]string, ladders []string) {
	l.checkChoice(section+".mode", "mode", string(mode), []string{string(defend.Observe), string(defend.Approve), string(defend.Automatic)})
	l.checkChoice(section+".ladder", "ladder", ladder, ladders)
	section += ".vector_ladders"
	for _, vector := range slices.Sorted(maps.Keys(byVector)) {
		l.require(isPlainKey(vector), section, "has a key that is no vector's name, such as syn-flood")
		if !strings.HasSuffix(vector, "-reflection") {
			l.checkChoice(join(section, vector), "vector", vector, vectors)
		}
		l.checkChoice(join(section, vector), "ladder", byVector[vector], ladders)
	}
}

func (l *loader) checkManagement() {
	const sources, ports = "defence.management.sources", "defence.management.ports"
	m := l.Defence.Management
	l.require(len(m.Sources) <= rule.MaxSources, sources, "has more than %d networks", rule.MaxSources)
	l.require(len(m.Ports) <= maxManagementPorts, ports, "has more than %d ports", maxManagementPorts)
	for i, p := range m.Sources {
		l.require(p.Bits() != 0, item(sources, i), "%v would spare every attack: with no sources, the ports stay open to anyone", p)
	}
	for i, port := range m.Ports {
		l.require(port > 0, item(ports, i), "0 is no port")
	}
}
