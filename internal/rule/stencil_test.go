package rule_test

import (
	"testing"

	"github.com/weir/weir/internal/rule/ruletest"
	"github.com/weir/weir/internal/traffic"
)

func TestAStencilFitsOnlyFramesThatTheRuleMatches(t *testing.T) {
	for _, ipv6 := range []bool{false, true} {
		d := ruletest.NewDice(1, ipv6)
		packets := append(d.Packets(3000, 0), d.Packets(500, 1)...)
		windows := make([]traffic.Window, len(packets))
		for i, p := range packets {
			copy(windows[i][:], ruletest.Frame(p.Bytes, traffic.Framing{}))
		}
		fitted := 0
		for range 300 {
			r := d.Rule()
			matched := map[int]bool{}
			var stencil traffic.Stencil
			for _, i := range ruletest.Matching(r, packets) {
				var b traffic.Batch
				frame := ruletest.Frame(packets[i].Bytes, traffic.Framing{})
				if matched[i] = true; len(matched) <= 3 && !b.DecodeFrame(traffic.LinkEthernet, 0, frame, 0).Skips() {
					stencil.Cut(traffic.LinkEthernet, frame, &b.Records[0], r.Reads(), r.Dst.Bits())
				}
			}
			for i := range windows {
				if !stencil.Fits(&windows[i]) {
					continue
				}
				if fitted++; !matched[i] {
					t.Fatalf("%v\ndoes not match %x, but its stencil fits", r, packets[i].Bytes)
				}
			}
		}
		if fitted < 1000 {
			t.Errorf("only %d frames fit, too few to show anything", fitted)
		}
	}
}
