package cli

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/traffic"
)

// items splits a list at commas. It keeps empty items, so that an empty list is a mistake and never means "any".
func items(text string) []string {
	list := strings.Split(strings.ToLower(text), ",")
	for i := range list {
		list[i] = strings.TrimSpace(list[i])
	}
	return list
}

// parseSet takes 53,1024-2048.
func parseSet(text string) (set rule.Set, _ error) {
	for _, item := range items(text) {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		lo, badLo := strconv.ParseUint(strings.TrimSpace(from), 10, 16)
		hi, badHi := strconv.ParseUint(strings.TrimSpace(to), 10, 16)
		if badLo != nil || badHi != nil || lo > hi {
			return nil, fmt.Errorf("%q is not a number up to 65535, nor a range such as 1024-2048", item)
		}
		set = append(set, rule.Range{Lo: uint16(lo), Hi: uint16(hi)})
	}
	return set, nil
}

func parseProtocols(text string, dst netip.Prefix) (rule.Set, error) {
	named := map[string]uint8{"tcp": traffic.TCP, "udp": traffic.UDP, "gre": traffic.GRE, "icmp": rule.ICMPProtocol(dst), "icmpv6": traffic.ICMPv6}
	var numbers []uint8
	for _, item := range items(text) {
		number, isNamed := named[item]
		if n, err := strconv.ParseUint(item, 10, 8); err == nil {
			number = uint8(n)
		} else if !isNamed {
			return nil, fmt.Errorf("the protocol %q is not tcp, udp, icmp, gre or a number up to 255", item)
		}
		numbers = append(numbers, number)
	}
	return rule.Values(numbers...), nil
}

// parseTCPFlags takes syn,!ack, which is one alternative.
func parseTCPFlags(text string) ([]rule.Flags, error) {
	byBit := []string{"fin", "syn", "rst", "psh", "ack", "urg", "ece", "cwr"}
	var f rule.Flags
	for _, item := range items(text) {
		name, isClear := strings.CutPrefix(item, "!")
		bit := slices.Index(byBit, name)
		if bit < 0 {
			return nil, fmt.Errorf("%q is not one of %s", name, strings.Join(byBit, ", "))
		} else if f.Mask&(1<<bit) != 0 {
			return nil, fmt.Errorf("%s is named twice", name)
		}
		if f.Mask |= 1 << bit; !isClear {
			f.Value |= 1 << bit
		}
	}
	return []rule.Flags{f}, nil
}

func parseFragments(text string) (rule.Fragments, error) {
	kinds, ok := map[string]rule.Fragments{
		"any": rule.FirstFragments | rule.LaterFragments, "first": rule.FirstFragments, "later": rule.LaterFragments, "none": rule.Unfragmented,
	}[strings.ToLower(text)]
	if !ok {
		return 0, errors.New("the kinds are any, first, later and none")
	}
	return kinds, nil
}
