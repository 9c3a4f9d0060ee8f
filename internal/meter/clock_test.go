package meter

import (
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/internal/traffic"
)

func TestClock(t *testing.T) {
	const ms, year = int64(time.Millisecond), int64(365 * 24 * time.Hour)
	const hour = longestGap / ms
	for name, c := range map[string]struct {
		stamps, want []int64 // in milliseconds
	}{
		"steady":             {[]int64{0, 5, 3000}, []int64{0, 5, 3000}},
		"slight disorder":    {[]int64{0, 10, 8, 12}, []int64{0, 10, 10, 12}},
		"step back":          {[]int64{9000, 9010, 0, 10, 20}, []int64{0, 10, 10, 20, 30}},
		"outlier ahead":      {[]int64{0, 10, year / ms, 20}, []int64{0, 10, 10, 20}},
		"outlier behind":     {[]int64{9000, 9010, 0, 9020}, []int64{0, 10, 10, 20}},
		"jump of years":      {[]int64{0, 10, 10 * year / ms, 10*year/ms + 10}, []int64{0, 10, 10 + hour, 20 + hour}},
		"clock stands still": {[]int64{7, 7, 7}, []int64{0, 0, 0}},
	} {
		records := make([]traffic.Record, len(c.stamps))
		for i, stamp := range c.stamps {
			records[i].Time = 50*year + stamp*ms
		}
		var clock Clock
		var got []int64
		for i := range records {
			got = append(got, (clock.advance(records[i:])-origin)/ms)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: readings %v, want %v", name, got, c.want)
		}
		var calendar Calendar
		calendar.add(clock.shifts)
		if first, last := calendar.Began(), calendar.Wall(clock.now); first.UnixNano() != records[0].Time || last.UnixNano() != records[len(records)-1].Time {
			t.Errorf("%s: the calendar runs from %v to %v", name, first, last)
		}
	}
}

func TestMillionsOfJumpsDoNotOverflowTheClock(t *testing.T) {
	var c Clock
	for i := range int64(3_000_000) {
		before := c.now
		if c.advance([]traffic.Record{{Time: i % 1_000_000 * longestGap}}) < before {
			t.Fatalf("the clock ran backwards at jump %d", i)
		}
		c.shifts = c.shifts[:0]
	}
}
