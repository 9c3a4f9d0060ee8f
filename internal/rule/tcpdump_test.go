package rule_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/rule/ruletest"
	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/traffic"
)

func TestTcpdumpAgreesWithMatcher(t *testing.T) {
	tcpdump := testenv.Program(t, "tcpdump")
	framings := []traffic.Framing{{}, {VLANs: 2}, {VLANs: 1, MPLSLabels: 2}, {VLANs: 1, PPPoE: true}, {Extensions: 1}, {Extensions: 4}}
	for seed, framing := range framings {
		for _, ipv6 := range []bool{false, true} {
			t.Run(fmt.Sprintf("%+v ipv6=%v", framing, ipv6), func(t *testing.T) {
				d := ruletest.NewDice(uint64(seed), ipv6)
				packets := d.Packets(2000, min(int(framing.Extensions), rule.MaxOptionHeaders))
				file := ruletest.Pcap(packets, framing)
				matched := 0
				for range 50 {
					r := d.Rule()
					want := ruletest.Matching(r, packets)
					matched += len(want)
					if got := ruletest.Tcpdump(t, tcpdump, file, r.Tcpdump(framing)); !slices.Equal(got, want) {
						t.Errorf("%v\n%s\ntcpdump matched %d packets, the matcher %d", r, r.Tcpdump(framing), len(got), len(want))
					}
				}
				if matched < len(packets) {
					t.Errorf("only %d matches, too few to show agreement", matched)
				}
			})
		}
	}
}
