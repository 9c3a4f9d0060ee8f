package bayes

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/meter"
	"github.com/weir/weir/internal/traffic"
)

func TestUnitsCloseEarlyAfterASilence(t *testing.T) {
	var run []meter.Observation
	for i, n := range []int{60, 4, 7, 24} {
		at := meter.Observation{Record: traffic.Record{Time: int64(i) * int64(6*time.Second)}}
		run = append(run, slices.Repeat([]meter.Observation{at}, n)...)
	}
	var sizes []int
	for _, u := range Units(run, DefaultUnitSize) {
		sizes = append(sizes, len(u))
	}
	if want := []int{25, 25, 10, 7}; !slices.Equal(sizes, want) {
		t.Errorf("units of %v packets, want %v", sizes, want)
	}
}

func TestFeaturesOfASpoofedSYNFlood(t *testing.T) {
	u := make(Unit, DefaultUnitSize)
	for i := range u {
		u[i].Verdict.Signal = flow.BareSYN
		u[i].Record = traffic.Record{
			Time: int64(i) * int64(time.Millisecond), Src: traffic.AddrFrom4(uint32(i)), SrcPort: 1234, DstPort: 80,
			Proto: traffic.TCP, TCPFlags: traffic.SYN, IPLen: 40,
		}
	}
	want := [featureCount]float64{logRate: math.Log1p(25 / 0.024), meanSize: 0.04, synShare: 1, sourcesShare: 1, sourceEntropy: 1}
	for i, got := range u.features() {
		if math.Abs(got-want[i]) > 1e-6 {
			t.Errorf("%s is %v, want %v", featureNames[i], got, want[i])
		}
	}
	if name := typeName(typeOf(&u[0])); name != "SYNs under 128 bytes" {
		t.Errorf("the type is %q", name)
	}
}
