package exabgp

import (
	"fmt"
	"strings"

	"github.com/weir/weir/internal/defend/bgp/route"
	"github.com/weir/weir/internal/rule"
)

// describe returns a route as it follows announce or withdraw.
func describe(r route.Route) (string, error) {
	if r.IsFlowSpec() {
		filter := r.Rule
		if r.Action == route.Accept {
			filter.Action = rule.Drop
		}
		text, err := filter.FlowSpec()
		if r.Action == route.Accept {
			text = strings.Replace(text, "then { discard; }", "then { accept; }", 1)
		}
		return strings.TrimPrefix(text, "announce "), err
	}
	var standard, large string
	for _, c := range r.Communities {
		if len(c) == 2 {
			standard += fmt.Sprintf("%d:%d ", c[0], c[1])
		} else {
			large += fmt.Sprintf("%d:%d:%d ", c[0], c[1], c[2])
		}
	}
	text := fmt.Sprintf("route %v next-hop %v", r.Dst, r.NextHop)
	if standard != "" {
		text += " community [ " + standard + "]"
	}
	if large != "" {
		text += " large-community [ " + large + "]"
	}
	return text, nil
}
