package scenario

import (
	"slices"

	"github.com/weir/weir/internal/traffic"
)

// vector is one way to attack. Each is also a scenario of the same name.
type vector struct {
	name, summary string
	build         func(*assault) behaviour
	labels        []string // what the truth calls it, when that is not its name
	victim        role     // nil for a web server
	fixedTuple    bool
	holdingRate   float64 // above zero for an exhaustion attack: its default packets/s
}

const xmas = traffic.FIN | traffic.PSH | traffic.URG

var vectors = []vector{
	{name: "syn-flood", summary: "SYNs that are never followed up", fixedTuple: true,
		build: tcpFlood([]uint8{traffic.SYN}, 0)},
	{name: "ack-flood", summary: "ACKs that belong to no connection, with or without data", fixedTuple: true,
		build: tcpFlood([]uint8{traffic.ACK, traffic.ACK, pushAck}, 0, 0, 512, 1200)},
	{name: "rst-flood", summary: "RSTs that belong to no connection", fixedTuple: true,
		build: tcpFlood([]uint8{traffic.RST, rstAck}, 0)},
	{name: "fin-flood", summary: "FINs that belong to no connection", fixedTuple: true,
		build: tcpFlood([]uint8{traffic.FIN, finAck}, 0)},
	{name: "tcp-flag-flood", summary: "segments with impossible flags: none, Xmas or SYN+FIN", fixedTuple: true,
		build: tcpFlood([]uint8{0, xmas, traffic.SYN | traffic.FIN}, 0)},
	{name: "udp-flood", summary: "UDP to one port or to all", fixedTuple: true, build: udpFlood},
	{name: "icmp-flood", summary: "echo requests", fixedTuple: true, build: icmpFlood},
	{name: "gre-flood", summary: "GRE packets at a host that has no tunnel", fixedTuple: true, build: greFlood},
	{name: "fragment-flood", summary: "IP fragments, of whole datagrams or with pieces missing", fixedTuple: true, build: fragmentFlood},

	{name: "synack-reflection", summary: "SYN-ACKs and RSTs from servers that were sent forged SYNs", build: synAckReflection},
	{name: "dns-reflection", summary: "large, fragmented DNS answers", build: dnsAmplifier.reflect,
		labels: []string{"dns-reflection", "fragments"}},
	{name: "ntp-reflection", summary: "bursts of NTP monlist answers", build: ntpAmplifier.reflect},
	{name: "ssdp-reflection", summary: "SSDP answers from thousands of devices", build: ssdpAmplifier.reflect},
	{name: "memcached-reflection", summary: "long memcached answers from a few servers", build: memcachedAmplifier.reflect},
	{name: "cldap-reflection", summary: "CLDAP answers", build: cldapAmplifier.reflect},
	{name: "snmp-reflection", summary: "SNMP answers, most of them small", build: snmpAmplifier.reflect},
	{name: "udp-reflection", summary: "answers from an unknown service, on a port that the seed picks", build: unknownReflection},

	{name: "http-flood", summary: "a botnet's requests, for one path with a changing query or for random paths", build: httpFlood},
	{name: "quic-flood", summary: "QUIC Initials that are never followed up", build: quicFlood, victim: quicServer},
	{name: "dns-query-flood", summary: "one DNS query over and over", build: dnsQueryFlood, victim: nameServer},
	{name: "dns-random-subdomain", summary: "DNS queries for random names in one zone", build: randomSubdomains, victim: nameServer},

	{name: "connection-flood", summary: "finished handshakes that carry no data", build: connectionFlood, holdingRate: 1500},
	{name: "slow-headers", summary: "requests whose headers never end", build: holding(slowHeaders),
		labels: []string{"slow-http"}, holdingRate: 100},
	{name: "slow-body", summary: "requests whose body comes a few bytes at a time", build: holding(slowBody),
		labels: []string{"slow-http"}, holdingRate: 100},
	{name: "slow-read", summary: "clients that keep their receive window shut", build: holding(slowRead), holdingRate: 100},
}

func vectorNamed(name string) vector {
	return vectors[slices.IndexFunc(vectors, func(v vector) bool { return v.name == name })]
}
