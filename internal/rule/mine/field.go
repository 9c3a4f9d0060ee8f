package mine

import (
	"math/bits"

	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/traffic"
)

// field is something about a packet that a term can test. Each is a 16-bit number, so that one
// search serves them all.
type field uint8

const (
	protocol field = iota
	srcPort
	dstPort
	tcpFlags
	icmpType
	icmpCode
	fragment
	length
	source // 1 if the packet comes from the family's chosen prefixes
	ttl
	window
	payload // 1 if the payload has the family's chosen prefix
	numFields
)

func (f field) isPortable() bool { return f < ttl }

func (f field) isPort() bool { return f == srcPort || f == dstPort }

func (f field) isTransport() bool { return srcPort <= f && f <= icmpCode || f >= window }

// flagMask leaves out the ECN flags, which say nothing of a packet's purpose.
const flagMask = traffic.ECE - 1

// chosen is the term on the source and payload fields.
var chosen = rule.Values(1)

func (f field) of(s *traffic.Sample) uint16 {
	switch f {
	case protocol:
		return uint16(s.Proto)
	case srcPort:
		return s.SrcPort
	case dstPort:
		return s.DstPort
	case tcpFlags:
		return uint16(s.TCPFlags & flagMask)
	case icmpType:
		return uint16(s.ICMPType)
	case icmpCode:
		return uint16(s.ICMPCode)
	case fragment:
		return uint16(s.Fragment)
	case length:
		return s.IPLen
	case ttl:
		return uint16(s.TTL)
	case window:
		return s.Window
	default:
		return 0
	}
}

// terms holds what each field may be. An empty set leaves the field free.
type terms [numFields]rule.Set

// flagPatterns covers exactly the given flag values with few masks.
func flagPatterns(values rule.Set) []rule.Flags {
	valuesOf := func(f rule.Flags) (members uint64) {
		for v := range flagMask + 1 {
			if f.Allows(v) {
				members |= 1 << v
			}
		}
		return members
	}
	var wanted uint64
	for _, r := range values {
		for v := r.Lo; v <= r.Hi; v++ {
			wanted |= 1 << v
		}
	}
	var patterns []rule.Flags
	for left := wanted; left != 0; {
		f := rule.Flags{Mask: flagMask, Value: uint8(bits.TrailingZeros64(left))}
		for bit := traffic.URG; bit != 0; bit >>= 1 {
			wider := rule.Flags{Mask: f.Mask &^ bit, Value: f.Value &^ bit}
			if wider.Mask != 0 && valuesOf(wider)&^wanted == 0 {
				f = wider
			}
		}
		patterns = append(patterns, f)
		left &^= valuesOf(f)
	}
	return patterns
}
