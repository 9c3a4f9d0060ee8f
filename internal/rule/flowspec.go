package rule

import (
	"fmt"
	"strings"
)

// FlowSpec returns the rule as ExaBGP commands, one line for each source prefix. It fails if the
// rule is not valid or has terms that FlowSpec lacks.
func (r Rule) FlowSpec() (string, error) {
	if err := r.Validate(); err != nil {
		return "", err
	}
	if !r.Filters() {
		return "", fmt.Errorf("FlowSpec has no action %s", r.Action)
	}
	if lacking := r.BeyondFlowSpec(); len(lacking) > 0 {
		return "", fmt.Errorf("FlowSpec cannot match on %s", strings.Join(lacking, " or "))
	}
	line := func(source string) string {
		return fmt.Sprintf("announce flow route { match { destination %v; %s%s} then { %s; } }",
			r.Dst.Masked(), source, r.flowSpecTerms(), r.flowSpecAction())
	}
	if len(r.Sources) == 0 {
		return line(""), nil
	}
	var lines []string
	for _, source := range r.sources() {
		lines = append(lines, line(fmt.Sprintf("source %v; ", source)))
	}
	return strings.Join(lines, "\n"), nil
}

// BeyondFlowSpec names the terms in use that FlowSpec cannot express.
func (m *Match) BeyondFlowSpec() []string {
	var names []string
	if len(m.Except) > 0 {
		names = append(names, "excepted sources")
	}
	if m.Ingress != "" {
		names = append(names, "interface")
	}
	if len(m.TTL) > 0 {
		names = append(names, "TTL")
	}
	if len(m.Window) > 0 {
		names = append(names, "TCP window")
	}
	if len(m.Payload) > 0 {
		names = append(names, "payload")
	}
	return names
}

// Routers differ on whether a first fragment "is a fragment" (RFC 5575) or not (RFC 8955). These
// hold under both readings.
var flowSpecFragments = map[Fragments][]string{
	Unfragmented:                    {"!is-fragment&!first-fragment"},
	FirstFragments:                  {"first-fragment"},
	LaterFragments:                  {"is-fragment&!first-fragment"},
	FirstFragments | LaterFragments: {"is-fragment", "first-fragment"},
	Unfragmented | FirstFragments:   {"!is-fragment", "first-fragment"},
}

func (m *Match) flowSpecTerms() string {
	var b strings.Builder
	add := func(component string, alternatives []string) {
		if len(alternatives) > 0 {
			fmt.Fprintf(&b, "%s %s; ", component, group("[ ", " ", " ]", alternatives))
		}
	}
	numbers := func(component string, s Set) { add(component, s.write("=%d", ">=%d&<=%d")) }
	if m.isIPv6() {
		numbers("next-header", m.Protocols)
	} else {
		numbers("protocol", m.Protocols)
	}
	numbers("destination-port", m.DstPorts)
	numbers("source-port", m.SrcPorts)
	numbers("icmp-type", m.ICMPTypes)
	numbers("icmp-code", m.ICMPCodes)
	add("tcp-flags", each(m.TCPFlags, flowSpecFlags))
	numbers("packet-length", m.Length)
	// RFC 8955 keeps port, flag and type components off later fragments by itself.
	if m.narrowsFragments() {
		add("fragment", flowSpecFragments[m.fragmentKinds()])
	}
	return b.String()
}

func flowSpecFlags(f Flags) string {
	var tests []string
	for bit, name := range [...]string{"fin", "syn", "rst", "push", "ack", "urgent", "ece", "cwr"} {
		if f.Value&(1<<bit) != 0 {
			tests = append(tests, name)
		} else if f.Mask&(1<<bit) != 0 {
			tests = append(tests, "!"+name)
		}
	}
	return strings.Join(tests, "&")
}

func (r Rule) flowSpecAction() string {
	if r.Action == Drop {
		return "discard"
	}
	return fmt.Sprintf("rate-limit %d", r.BytesPerSecond())
}

// BytesPerSecond is the limit as FlowSpec states it. One in packets is taken at the longest that
// the rule matches, so that a router never passes fewer than asked.
func (r Rule) BytesPerSecond() uint64 {
	const ethernetMTU = 1500
	longest := uint64(ethernetMTU)
	if lengths := r.Length.merged(); len(lengths) > 0 {
		last := lengths[len(lengths)-1]
		longest = uint64(max(last.Lo, min(last.Hi, ethernetMTU)))
	}
	return r.LimitPPS*longest + r.LimitBPS/8
}
