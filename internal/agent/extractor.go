package agent

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/weir/weir/internal/detect/judge"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/meter"
	"github.com/weir/weir/internal/source/live"
)

const (
	// An attack's capture begins with up to firstFrames from the source's history. Each chunk
	// after that is a quarter of the one before, down to fewestFrames, until there are maxFrames.
	firstFrames, fewestFrames, maxFrames = 8000, 50, 30_000
	// A notice gets one chunk.
	noticeFrames = 2000
	chunkPause   = int64(2 * time.Second)
	// chunksAtOnce keeps a storm of incidents from holding up the packets.
	chunksAtOnce = 8

	runsPerIncident = 4
)

// extractor collects each incident's evidence capture and samples. It works in the monitor's
// goroutine, since only that may touch the source.
type extractor struct {
	shell
	source live.Source

	cases []*extraction
	runs  map[netip.Prefix]sampleRun // the latest of each target, until its incident has a name
}

// extraction is the progress of one incident's evidence.
type extraction struct {
	id            string
	target, about netip.Prefix
	attack, over  bool
	frames, quota int
	runs          int
	after, dueAt  int64
}

func newExtractor(s shell, source live.Source) *extractor {
	x := &extractor{shell: s, source: source, runs: map[netip.Prefix]sampleRun{}}
	events.Handle(x.inbox, x.follow)
	return x
}

// step follows each of the monitor's rounds.
func (x *extractor) step(reports []judge.Report, quiet []meter.Observation, now int64) {
	if !x.Step(func() { x.extract(reports, quiet, now) }) {
		x.cases = nil
		clear(x.runs)
	}
}

func (x *extractor) extract(reports []judge.Report, quiet []meter.Observation, now int64) {
	if len(quiet) > 0 {
		x.check(samples.Publish(x.bus, sampleRun{Packets: quiet}))
	}
	for _, r := range reports {
		if len(r.Run) > 0 && len(x.runs) < meter.MaxSuspects {
			x.runs[r.Incident.Target] = sampleRun{Packets: slices.Clone(r.Run), Signals: r.Signals}
		}
	}
	x.serveWaiting()

	chunks := 0
	slices.SortStableFunc(x.cases, func(a, b *extraction) int { return cmp.Compare(a.dueAt, b.dueAt) })
	x.cases = slices.DeleteFunc(x.cases, func(c *extraction) bool {
		if chunks >= chunksAtOnce && !c.over {
			return false
		}
		if (now >= c.dueAt || c.over) && c.frames < maxFrames && (c.attack || c.dueAt == 0) {
			chunks++
			x.sendChunk(c)
			c.dueAt = now + chunkPause
		}
		return c.over
	})
	if len(x.cases) == 0 && len(reports) == 0 && len(x.runs) == meter.MaxSuspects {
		clear(x.runs) // of findings that never became incidents
	}
}

func (x *extractor) follow(e incident.Event) error {
	inc := &e.Incident
	i := slices.IndexFunc(x.cases, func(c *extraction) bool { return c.id == inc.ID })
	if i < 0 {
		if inc.State != incident.Active && e.Revision > 1 {
			return nil
		}
		i, x.cases = len(x.cases), append(x.cases, &extraction{id: inc.ID, target: inc.Target, about: inc.Target, quota: firstFrames})
		if inc.Target.Bits() == 0 { // an own host that sends everywhere
			x.cases[i].about = inc.Own()
		}
	}
	c := x.cases[i]
	c.attack, c.over = inc.Severity == incident.Attack, inc.State != incident.Active

	run, ok := x.runs[c.target]
	delete(x.runs, c.target)
	if !ok || c.runs == runsPerIncident {
		return nil
	}
	c.runs, run.Incident = c.runs+1, c.id
	return samples.Publish(x.bus, run)
}

func (x *extractor) sendChunk(c *extraction) {
	limit := noticeFrames
	if c.attack {
		limit, c.quota = c.quota, max(c.quota/4, fewestFrames)
	}
	pcapng, frames, last := x.source.Evidence(c.about, c.after, limit)
	if c.frames, c.after = c.frames+frames, last; frames > 0 {
		x.Count("frames", uint64(frames))
		x.check(captures.Publish(x.bus, captureChunk{c.id, pcapng}))
	}
}
