// Package judge weighs the detectors' evidence and merges what it finds into one incident per
// attack, across vectors, pulses and the hosts of a prefix.
package judge

import (
	"net/netip"
	"slices"
	"time"

	"github.com/weir/weir/internal/detect"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/meter"
)

const (
	// Evidence that sums to attackScore makes an attack, and to noticeScore a notice.
	attackScore = 6
	noticeScore = 5

	// An incident ends after this long without a sign of it, so that pulses stay one incident.
	// Slow attacks pause for longer.
	quietFlood      = int64(30 * time.Second)
	quietExhaustion = int64(2 * time.Minute)

	// An open incident holds on to its suspect, so notices must leave room for attacks.
	maxOpenNotices = meter.MaxSuspects / 8

	// MaxIncidents is how many incidents of each severity are kept.
	MaxIncidents = 2000
)

// Judge is stage 2. It observes a meter.
type Judge struct {
	// Networks are the own networks, and Tuning gives the settings for a target. Both may be
	// changed between loads.
	Networks []netip.Prefix
	Tuning   func(netip.Prefix) detect.Tuning

	meter     *meter.Meter
	detectors []detect.Detector

	open     []*dossier
	findings map[*meter.Burst]*finding // for the windows that are running
	closed   []incident.Incident
	unmined  []unmined
	kept     map[incident.Severity]int

	follower

	// Omitted counts incidents past MaxIncidents.
	Omitted uint64
}

// New returns a judge, and the meter that feeds it.
func New(cfg meter.Config, detectors ...detect.Detector) (*Judge, *meter.Meter) {
	j := &Judge{
		Networks: cfg.Networks, Tuning: func(netip.Prefix) detect.Tuning { return detect.DefaultTuning }, detectors: detectors,
		findings: map[*meter.Burst]*finding{}, kept: map[incident.Severity]int{},
	}
	j.meter = meter.New(cfg, j)
	return j, j.meter
}

// Look runs the detectors on a burst, if it has grown enough since they last studied it.
func (j *Judge) Look(s *meter.Suspect, b *meter.Burst, moment meter.Moment) {
	if worthExamining(b, moment) && !s.Covered(b.Signal) {
		c := detect.Case{Tuning: j.Tuning(s.Prefix), Suspect: s, Burst: b, Now: j.meter.Now(), Moment: moment}
		for _, d := range j.detectors {
			d.Examine(&c)
		}
		if c.Kind != "" {
			j.decide(&c)
		}
		if c.Studied() || c.Kind != "" {
			b.Examined = b.Packets
		}
	}
	if moment != meter.Meanwhile {
		j.fileWindow(s, b)
	}
}

func worthExamining(b *meter.Burst, moment meter.Moment) bool {
	switch {
	case b.Packets == b.Examined:
		return false
	case moment != meter.Meanwhile:
		return true
	case b.Confirmed:
		return false
	case b.Onset < b.Start: // it began suddenly, so every moment counts
		return b.Packets > b.Examined+b.Examined/8
	default:
		return b.Packets > 2*b.Examined
	}
}

func (j *Judge) decide(c *detect.Case) {
	transit := c.Suspect.Remote && c.Probes().Share(func(p *meter.Probe) bool { return j.meter.IsOwn(p.Src) }) < 0.5
	if transit {
		c.NoticeOnly = true
		c.Add("judge", 0, "neither end is in the own networks: it passes through, or own hosts send it with forged sources")
	}
	f := &finding{
		kind: c.Kind, severity: incident.Notice, score: c.Score(), packets: c.Burst.Packets,
		vectors: c.Vectors, evidence: c.Evidence, member: c.Member, sourcesProven: c.SourcesProven, foundAt: c.Now,
	}
	if c.Kind != incident.Anomaly && f.score < noticeScore {
		return
	}
	if f.score >= attackScore && !c.NoticeOnly {
		f.severity = incident.Attack
	}
	target, ok := j.targetOf(c)
	if !ok {
		return
	}
	// An attack that was found stays found, even if the rest of its window waters it down.
	if earlier := j.findings[c.Burst]; earlier != nil {
		if earlier.outranks(f) {
			return
		}
		f.foundAt = earlier.foundAt
	}

	d := j.dossierFor(target, c, f)
	if d == nil {
		return
	}
	j.findings[c.Burst] = f
	d.confirm(c, f, target)
	d.transit = transit && d.severity != incident.Attack
	j.mergeNeighbours(d)
}

// dossierFor returns the open dossier that a finding belongs in, or nil if it adds nothing.
func (j *Judge) dossierFor(target netip.Prefix, c *detect.Case, f *finding) *dossier {
	var home *dossier
	for _, d := range j.open {
		switch {
		case d.remote != c.Suspect.Remote || !d.target.Overlaps(target):
		case f.kind == incident.Anomaly && d.kind != incident.Anomaly:
			if d.claims(c.Suspect, c.Burst.Signal) || d.latestSign() > c.Now-2*second {
				return nil // an attack is not a surge besides
			}
		case home == nil && d.takes(target, c, f):
			home = d
		}
	}
	if home != nil {
		return home
	}
	if f.severity == incident.Notice && j.countOpen(func(d *dossier) bool { return d.severity == incident.Notice }) >= maxOpenNotices {
		return nil
	}
	d := newDossier(target, c, j.countOpen(func(d *dossier) bool { return d.samples.limit == deepSamples }) < maxDeepDossiers)
	j.open = append(j.open, d)
	return d
}

func (j *Judge) countOpen(test func(*dossier) bool) int {
	n := 0
	for _, d := range j.open {
		if test(d) {
			n++
		}
	}
	return n
}

// Tick closes the incidents that have gone quiet. If they hold all the meter's room, the slowest
// also gives way to a much faster suspect, or many small attacks could hide a large one.
func (j *Judge) Tick() {
	now := j.meter.Now()
	var slowest *dossier
	least := float64(j.meter.Starved()) / 2
	if j.heldBursts() < meter.MaxSuspects*3/4 {
		least = 0
	}
	for _, d := range j.open {
		if least > 0 && d.rate(now) < least {
			slowest, least = d, d.rate(now)
		}
	}
	j.closeIf(func(d *dossier) bool {
		quiet := quietFlood
		if d.kind == incident.Exhaustion {
			quiet = quietExhaustion
		}
		return now-d.lastSign > quiet || d == slowest
	})
}

func (j *Judge) heldBursts() (n int) {
	for _, d := range j.open {
		n += len(d.held)
	}
	return n
}

// Finish gives the meter's suspects a last look, and ends all incidents.
func (j *Judge) Finish() {
	j.meter.Finish()
	j.closeIf(func(*dossier) bool { return true })
}

// Incidents follows Finish, and returns all incidents with their rules: attacks first, and in the
// order of their start.
func (j *Judge) Incidents() []incident.Incident {
	j.mineAllBut(0)
	slices.SortStableFunc(j.closed, func(a, b incident.Incident) int {
		if a.Severity != b.Severity {
			if a.Severity == incident.Attack {
				return -1
			}
			return 1
		}
		return a.Start.Compare(b.Start)
	})
	return j.closed
}

func (j *Judge) closeIf(over func(*dossier) bool) {
	var closing []*dossier
	j.open = slices.DeleteFunc(j.open, func(d *dossier) bool {
		if over(d) {
			closing = append(closing, d)
			return true
		}
		return false
	})
	for _, d := range closing {
		j.release(d)
		if j.kept[d.severity] == MaxIncidents {
			j.Omitted++
		} else {
			j.conclude(d, closing)
		}
	}
	if j.following {
		j.unmined = slices.Delete(j.unmined, 0, max(len(j.unmined)-maxWaiting, 0))
	} else {
		j.mineAllBut(maxUnmined)
	}
}

// release lets go of the bursts that no open dossier still holds.
func (j *Judge) release(d *dossier) {
	for _, cl := range d.held {
		if !slices.ContainsFunc(j.open, func(o *dossier) bool { return o.claims(cl.suspect, cl.signal) }) {
			cl.suspect.Release(cl.signal)
		}
	}
}
