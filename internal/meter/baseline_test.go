package meter

import (
	"math"
	"testing"
)

func TestCUSUM(t *testing.T) {
	var sum float32
	for i, want := range []float32{0, 1.5, 4, 6.5, 11, 15.5, 16} {
		if sum = stepCUSUM(sum, []float64{0.5, 3, 4, 4, 9, 9, 9}[i]); sum != want {
			t.Errorf("step %d: sum %v, want %v", i, sum, want)
		}
	}
}

// student feeds one series of a baseline.
type student struct {
	baseline
	second uint32
}

func (s *student) receive(seconds int, rate func(second int) float64) {
	for i := range seconds {
		s.second++
		s.note(0, math.Log1p(rate(i)), s.second)
		s.endSecond(s.second)
	}
}

func steady(rate float64) func(int) float64 { return func(int) float64 { return rate } }

func (s *student) wantUsual(t *testing.T, least, most float64) {
	t.Helper()
	if usual := s.series[0].level().Rate(); usual < least || usual > most {
		t.Errorf("the usual rate is %.0f, want %.0f to %.0f", usual, least, most)
	}
}

func TestBaselineIsReadyInSeconds(t *testing.T) {
	var s student
	s.receive(3, steady(500))
	s.wantUsual(t, 499, 501)
}

func TestAttackThatIsFoundLeavesNoTrace(t *testing.T) {
	var s student
	s.receive(3600, steady(500))
	s.receive(55, steady(100_000))
	s.freeze(s.second + freezeAfter)
	s.receive(200, steady(100_000))
	s.receive(600, steady(500))
	s.wantUsual(t, 499, 501)
}

func TestSlowRampRaisesTheBaselineByADoublingADay(t *testing.T) {
	const day = 24 * 3600
	var s student
	s.receive(3600, steady(500))
	s.receive(day, func(second int) float64 { return 500 * math.Pow(1000, float64(second)/day) })
	s.wantUsual(t, 1000, 2050) // one doubling of headroom, and one for the day
	if z := s.series[0].level().Z(500_000); z < cusumDrift+1 {
		t.Errorf("the top of the ramp is only %.1f deviations up", z)
	}
}

func TestQuietHoursDoNotLowerTheBaseline(t *testing.T) {
	var s student
	s.receive(24*3600, steady(5000))
	s.receive(3600, steady(50))
	s.wantUsual(t, 3500, 5000)
}
