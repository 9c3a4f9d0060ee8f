package judge

import (
	"math"
	"testing"
)

func TestMergingKeepsThePeak(t *testing.T) {
	for name, c := range map[string]struct{ spike, want float64 }{"steady": {0, 1000}, "with a spike": {4000, 5000}} {
		var long, merged timeline
		long.add(second, c.spike, 0)
		for at := second; at < 3*3600*second; at += finestStep {
			long.add(at, 10, 0)
		}
		merged.absorb(&long)
		if peak := float64(merged.busiestSecond().packets); math.Abs(peak/c.want-1) > 0.05 {
			t.Errorf("%s: the peak is %.0f packets/s, want %.0f", name, peak, c.want)
		}
	}
}
