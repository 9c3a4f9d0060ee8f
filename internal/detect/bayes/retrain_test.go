package bayes

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/traffic"
)

// telemetry is units of one-way reports from many meters, which the shipped model takes for a flood.
func telemetry(n int) (lessons []Lesson) {
	random := rand.New(rand.NewPCG(1, 1))
	for range n {
		u := make(Unit, DefaultUnitSize)
		for i := range u {
			u[i].Verdict.Signal = flow.OtherIP
			u[i].Record = traffic.Record{Time: int64(i) * int64(300*time.Microsecond), Src: traffic.AddrFrom4(random.Uint32()), Proto: 132, IPLen: 700}
		}
		lessons = append(lessons, Lesson{Example: u.Example()})
	}
	return lessons
}

func mustShip(t *testing.T) *Model {
	t.Helper()
	m, err := Shipped()
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestFalseAlarmIsUnlearned(t *testing.T) {
	current, lessons := mustShip(t), telemetry(20)
	if misjudged(current, lessons).total() != len(lessons) {
		t.Fatal("the shipped model is right already, so this test shows nothing")
	}
	review, err := Retrain(current, lessons)
	if err != nil || !review.Promoted || misjudged(review.Candidate, lessons).total() > 0 {
		t.Errorf("error %v, promoted %t: %s", err, review.Promoted, review.Note)
	}
}

func TestLessonsThatWouldBlindTheModelAreRejected(t *testing.T) {
	var reference, lies []Lesson
	if err := json.Unmarshal(referenceUnits, &reference); err != nil {
		t.Fatal(err)
	}
	for _, l := range reference {
		if l.Attack {
			lies = append(lies, Lesson{Example: l.Example})
		}
	}
	if review, err := Retrain(mustShip(t), lies); err != nil || review.Promoted {
		t.Errorf("error %v, promoted %t: %s", err, review.Promoted, review.Note)
	}
}

func TestOtherFormatsAreRefused(t *testing.T) {
	_, model := ParseModel([]byte(`{"format":2}`))
	_, examples := ParseExamples([]byte(`{"format":2}`))
	for _, err := range []error{model, examples} {
		if err == nil || !strings.Contains(err.Error(), "format 2") {
			t.Errorf("got %v", err)
		}
	}
}
