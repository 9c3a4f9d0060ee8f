package test

import (
	"slices"
	"testing"
	"time"
)

const year = 365 * 24 * time.Hour

func shift(frames []frame, by time.Duration) {
	for i := range frames {
		frames[i].at = frames[i].at.Add(by)
	}
}

// The middle frame of a flood's capture is in the flood, which has most of its packets.
func shiftSecondHalf(by time.Duration) func([]frame) {
	return func(frames []frame) { shift(frames[len(frames)/2:], by) }
}

func shiftMiddleFrame(by time.Duration) func([]frame) {
	return func(frames []frame) { shift(frames[len(frames)/2:][:1], by) }
}

func TestBadClockNeitherInventsNorSplitsAnAttack(t *testing.T) {
	quiet, flood := generate(t, peace), generate(t, floodAfterPeace)
	for name, c := range map[string]struct {
		distort func([]frame)
		// mayBreak is set where the file says that years passed, so that two attacks are a fair reading.
		mayBreak bool
	}{
		"steps back a second":  {distort: shiftSecondHalf(-time.Second)},
		"steps back an hour":   {distort: shiftSecondHalf(-time.Hour)},
		"steps back years":     {distort: shiftSecondHalf(-20 * year)},
		"jumps years ahead":    {distort: shiftSecondHalf(20 * year), mayBreak: true},
		"one far ahead":        {distort: shiftMiddleFrame(20 * year)},
		"one a minute ahead":   {distort: shiftMiddleFrame(time.Minute)},
		"one far behind":       {distort: shiftMiddleFrame(-50 * year)},
		"the first far ahead":  {distort: func(frames []frame) { shift(frames[:1], 20*year) }},
		"the first far behind": {distort: func(frames []frame) { shift(frames[:1], -50*year) }},
		"the last far ahead":   {distort: func(frames []frame) { shift(frames[len(frames)-1:], 20*year) }},
		"whole seconds only": {distort: func(frames []frame) {
			for i := range frames {
				frames[i].at = frames[i].at.Truncate(time.Second)
			}
		}},
	} {
		distorted := func(t *testing.T, original capture) report {
			frames := original.frames(t)
			c.distort(frames)
			return analyze(t, saveFrames(t, frames))
		}
		t.Run(name+"/peace", func(t *testing.T) { distorted(t, quiet).wantNoAttack(t) })
		t.Run(name+"/flood", func(t *testing.T) {
			r := distorted(t, flood)
			if attacks := r.attacks(); c.mayBreak && len(attacks) == 2 && attacks[0].Target == attacks[1].Target {
				r.Incidents = attacks[:1]
			}
			inc := r.wantOneAttack(t, flood.target())
			if length := inc.End.Sub(inc.Start); length < 0 || length > 10*time.Second && !c.mayBreak {
				t.Errorf("a flood of 2 s is said to run from %v to %v", inc.Start, inc.End)
			}
		})
	}
}

func TestEqualTimestampsInventNoAttack(t *testing.T) {
	frames := generate(t, peace).frames(t)
	for i := range frames {
		frames[i].at = frames[0].at
	}
	o := analyzeJSON(t, saveFrames(t, frames))
	decode[report](t, o).wantNoAttack(t)
	wantText(t, o.stderr, "same timestamp")
}

func TestRepeatedCaptureIsNoAttack(t *testing.T) {
	const copies = 20
	for _, scenario := range []string{"web", "dns-server", "resolver", "busy"} {
		t.Run(scenario, func(t *testing.T) {
			c := generate(t, scenario+" --duration 2s")
			r := analyze(t, saveFrames(t, slices.Repeat(c.frames(t), copies)))
			r.wantNoAttack(t)
			if r.Packets != copies*c.Packets || len(r.Warnings) == 0 {
				t.Errorf("want %d packets and a warning, got %d and %q", copies*c.Packets, r.Packets, r.Warnings)
			}
		})
	}
}
