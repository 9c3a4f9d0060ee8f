package config

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

const defended = `interfaces: eth0
allow: {hosts: 10.0.0.9, sources: 198.51.100.7}
defence:
  mode: approve
  ladders:
    default: drop, blackhole
    gentle: rate-limit
  vector_ladders: {syn-flood: gentle, udp-flood: gentle}
  harm: {bps: 8G}
  uplink: 10G
  management: {sources: 203.0.113.0/24}
  limits: {blackholes: 2}
  xdp: true
  exabgp: {pipe: in}
  bgp:
    local_as: 64512
    router_id: 192.0.2.1
    peers: {address: 192.0.2.2, as: 64513, password: SECRET}
groups:
  - {name: a, networks: 10.0.0.0/24}
  - {name: b, networks: 10.0.1.0/24, mode: observe, ladder: gentle, vector_ladders: {syn-flood: default}, harm: {pps: 1M}}
`

func TestGroupsInheritTheDefence(t *testing.T) {
	c := must(load(t, Flags{}, defended))
	const top = "approve [drop blackhole] map[syn-flood:[rate-limit] udp-flood:[rate-limit]] {0 8e+09}}"
	expect(t, c.DefenceSettings(), "{[] {[] "+top+" map[a:{[10.0.0.0/24] "+top+
		" b:{[10.0.1.0/24] observe [rate-limit] map[syn-flood:[drop blackhole] udp-flood:[rate-limit]] {1e+06 0}}] "+
		"[10.0.0.9/32] [198.51.100.7/32] [] [203.0.113.0/24] [22 8470] 1e+10 {16 32 2 5m0s 5m0s}}")
	summary := c.Summary()
	expect(t, []any{summary.Mode, summary.Enforcers, summary.Warnings, c.Defence.XDP.Interfaces}, "[approve [xdp bgp exabgp] [] [eth0]]")
	expect(t, strings.Contains(fmt.Sprint(summary), "SECRET"), "false")

	var wire bytes.Buffer
	var back Config
	if err := errors.Join(gob.NewEncoder(&wire).Encode(c), gob.NewDecoder(&wire).Decode(&back)); err != nil || !reflect.DeepEqual(c, back) {
		t.Errorf("%v: sent %+v, got %+v", err, c, back)
	}
	back.Defence.Mode = "automatic"
	expect(t, c.SameEnforcers(&back), "true")
	back.Defence.BGP.Peers[0].Password = "other"
	expect(t, c.SameEnforcers(&back), "false")
}

func TestEnforceLeavesAGroupItsOwnMode(t *testing.T) {
	c := must(load(t, Flags{Enforce: "nftables"}, defended))
	expect(t, []any{c.Defence.Nftables.Enabled, c.Defence.Mode, c.Groups[0].Mode, c.Groups[1].Mode}, "[true automatic automatic observe]")
	c = must(load(t, Flags{}, "groups: {name: a, networks: 10.0.0.1, mode: automatic}"))
	expect(t, c.DefenceSettings().Stance, "{[] observe [drop syn-proxy rate-limit flowspec divert blackhole ban-script] map[] {0 0}}")
	expect(t, len(c.Summary().Warnings), "1")
}

func TestMistakesInTheDefence(t *testing.T) {
	_, err := load(t, Flags{Enforce: "bgp"}, `defense: {}
defence:
  mode: auto
  ladders: {a: [drop, drop, black-hole], b: [], "c d": drop}
  vector_ladders: {syn-flood: defaults, udp_flood: a, ntp-reflection: a}
  management: {sources: 0.0.0.0/0, ports: 0}
  limits: {widest_ipv4: 7, widest_ipv6: 18, lifetime: 9s}
  nftables: maybe
  bgp:
    peers: {address: 192.0.2.2, as: 1, password: `+strings.Repeat("SECRET", 20)+`}
    local_as: 1
    router_id: 192.0.2.1
groups: {name: g, networks: 10.0.0.1, mode: ""}
`)
	expect(t, err, `--enforce: "bgp" is not nftables or xdp
weir.yaml:1: defense: unknown key: did you mean defence?
weir.yaml:3: defence.mode: "auto" is no mode: did you mean automatic?
weir.yaml:4: defence.ladders.a[1]: "drop" is listed twice
weir.yaml:4: defence.ladders.a[2]: "black-hole" is no rung: did you mean blackhole?
weir.yaml:4: defence.ladders.b: needs at least one rung
weir.yaml:4: defence.ladders: a ladder's name is up to 32 letters, digits, - and _
weir.yaml:5: defence.vector_ladders.syn-flood: "defaults" is no ladder: did you mean default?
weir.yaml:5: defence.vector_ladders.udp_flood: "udp_flood" is no vector: did you mean udp-flood?
weir.yaml:6: defence.management.sources[0]: 0.0.0.0/0 would spare every attack: with no sources, the ports stay open to anyone
weir.yaml:6: defence.management.ports[0]: 0 is no port
weir.yaml:7: defence.limits.widest_ipv4: 7 is not from 8 to 32
weir.yaml:7: defence.limits.widest_ipv6: 18 is not from 19 to 128
weir.yaml:7: defence.limits.lifetime: 9s is not from 10s to 24h0m0s
weir.yaml:8: defence.nftables: "maybe" is not true or false
weir.yaml:10: defence.bgp.peers[0].password: is longer than 80 bytes
weir.yaml:13: groups[0].mode: "" is no mode: the choices are observe, approve, automatic`)
}

func TestEveryDocumentedVectorTakesALadder(t *testing.T) {
	_, table, _ := strings.Cut(string(must(os.ReadFile("../../docs/detection.md"))), "## Vectors")
	table, _, _ = strings.Cut(table, "| `surge`") // notices are not defended against
	names := regexp.MustCompile("`([a-z-]+)`").FindAllStringSubmatch(table, -1)
	expect(t, len(names) >= len(vectors), "true")
	for _, name := range names {
		_, err := load(t, Flags{}, "defence: {vector_ladders: {"+name[1]+": default}}")
		expect(t, err, "<nil>")
	}
}
