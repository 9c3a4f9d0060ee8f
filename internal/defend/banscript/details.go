package banscript

import (
	"fmt"
	"strings"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/incident"
)

// describe returns a ban's arguments, and its input in FastNetMon's words.
func describe(o defend.Order) (ban, string) {
	inc := o.Incident
	if inc == nil {
		inc = &incident.Incident{}
	}
	b := ban{Order: o.ID, Direction: "incoming", PPS: inc.PeakPPS}
	switch inc.Direction {
	case incident.Outbound:
		b.Direction = "outgoing"
	case incident.Transit:
		b.Direction = "other"
	case incident.Inbound:
	}
	protocol := "unknown"
	if inc.Protocol == "tcp" || inc.Protocol == "udp" || inc.Protocol == "icmp" {
		protocol = inc.Protocol
	}
	kind := attackType(inc)

	var text strings.Builder
	fmt.Fprintf(&text, "IP: %v\nAttack type: %s\n", o.Dst.Addr(), kind)
	fmt.Fprintf(&text, "Initial attack power: %d packets per second\nPeak attack power: %[1]d packets per second\n", b.PPS)
	fmt.Fprintf(&text, "Attack direction: %s\nAttack protocol: %s\n", b.Direction, protocol)
	// An incident has the attack's own rates only, so the other lines say zero.
	both := func(incoming, outgoing, format string, value uint64) {
		in, out := value, uint64(0)
		if b.Direction == "outgoing" {
			in, out = out, in
		}
		fmt.Fprintf(&text, "%s "+format+"\n%s "+format+"\n", incoming, in, outgoing, out)
	}
	mbps := inc.PeakBPS / 1e6
	both("Total incoming", "Total outgoing", "traffic: %d mbps", mbps)
	both("Total incoming", "Total outgoing", "pps: %d packets per second", b.PPS)
	both("Total incoming", "Total outgoing", "flows: %d flows per second", 0)
	for _, class := range []string{"ip fragmented", "dropped", "tcp", "syn tcp", "udp", "icmp"} {
		var share uint64
		if class == protocol || class == "syn tcp" && kind == "syn_flood" || class == "ip fragmented" && kind == "ip_fragmentation" {
			share = 1
		}
		both("Incoming", "Outgoing", class+" traffic: %d mbps", share*mbps)
		both("Incoming", "Outgoing", class+" pps: %d packets per second", share*b.PPS)
	}
	return b, text.String()
}

func attackType(inc *incident.Incident) string {
	var vector string
	if len(inc.Vectors) > 0 {
		vector = inc.Vectors[0]
	}
	switch {
	case vector == "syn-flood":
		return "syn_flood"
	case vector == "fragment-flood":
		return "ip_fragmentation"
	case inc.Protocol == "udp" || inc.Protocol == "icmp":
		return inc.Protocol + "_flood"
	}
	return "unknown"
}
