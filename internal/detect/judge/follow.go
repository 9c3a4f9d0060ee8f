package judge

import (
	"maps"
	"net/netip"
	"slices"
	"strconv"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/meter"
)

// Origin begins the keys of the judge's findings.
const Origin = "packets/"

const (
	// An incident that only goes on is reported again after the first of these, and from then on the second.
	shortestPause, longestPause = 2 * second, 10 * second
	// A notice waits this long, since it may be the first sign of an attack.
	noticeDelay = 2 * second
	// A running incident is judged by fewer samples than one that has ended, since a rule is wanted at once.
	liveSamples, liveLegitimate = 1024, 8000
	// maxWaiting is how many ended incidents may wait for a miner that is behind.
	maxWaiting = 32
)

// Report is a finding, with packets that show it.
type Report struct {
	incident.Finding
	// Run is consecutive packets to the target, of which those with Signals are the incident's.
	// It is valid until the meter's next load.
	Run     []meter.Observation
	Signals flow.Set
	// Vindicated is the share of its packets that have since proved ordinary.
	Vindicated float64
}

// follower is the state of a judge that reports incidents as they run.
type follower struct {
	following   bool
	keys        uint64
	reports     []Report
	pressuresAt int64
}

// outline is the part of an incident whose change is news.
type outline struct {
	target   netip.Prefix
	severity incident.Severity
	found    flow.Set
}

func (d *dossier) outline() outline { return outline{d.target, d.severity, d.found()} }

// told is what has been reported of a dossier.
type told struct {
	key      string
	absorbed []string
	waiting  bool // for hindsight

	reported   outline
	reportedAt int64
	sign       int64 // the latest at that time
}

func (t *told) absorb(o *told) {
	t.absorbed = append(t.absorbed, o.absorbed...)
	if o.key != "" {
		t.absorbed = append(t.absorbed, o.key)
	}
}

// Follow makes the judge hand its incidents to Reports and NextProblem, and keep none.
func (j *Judge) Follow() { j.following = true }

// Quiet reports whether no incident is open.
func (j *Judge) Quiet() bool { return len(j.open) == 0 }

// Reports returns the incidents that have begun, changed, gone on for a while or ended since the last call.
func (j *Judge) Reports() []Report {
	now := j.meter.Now()
	var refuted []*dossier
	for _, d := range j.open {
		j.gauge(d)
		if !d.reportDue(now) {
			continue
		}
		u, ok := j.sortSamples(j.snapshot(d))
		d.told.reported, d.told.reportedAt, d.told.sign = d.outline(), now, d.latestSign()
		d.told.waiting = false
		switch {
		case j.explainedByAttack(u.dossier, nil):
			j.withdraw(d)
		case !ok && len(u.vindicated) > 0:
			refuted = append(refuted, d)
		case !ok || d.told.key == "" && mayBeSlowCrowd(u, now):
			d.told.waiting = true
		default:
			j.report(d, j.describe(u), incident.Active)
			j.reports[len(j.reports)-1].Vindicated = float64(len(u.vindicated)) / float64(len(u.attack)+len(u.vindicated))
		}
	}
	for _, d := range refuted {
		j.open = slices.DeleteFunc(j.open, func(o *dossier) bool { return o == d })
		j.release(d)
		j.withdraw(d)
	}
	reports := j.reports
	j.reports = nil
	return reports
}

func (d *dossier) reportDue(now int64) bool {
	t := &d.told
	switch {
	case d.severity == incident.Notice && now < d.detected+noticeDelay:
		return false
	case t.reported != d.outline(), t.key != "" && len(t.absorbed) > 0:
		return true
	case t.waiting:
		return now >= t.reportedAt+second
	default:
		young := t.reportedAt < d.detected+shortestPause
		return (now-t.reportedAt >= longestPause || young && now-t.reportedAt >= shortestPause) && d.latestSign() > t.sign
	}
}

// mayBeSlowCrowd is true for a few seconds of an attack on a prefix that has no baseline, if some of
// its flows have proved themselves. A whole network that starts to talk at once looks like that.
func mayBeSlowCrowd(u unmined, now int64) bool {
	const patience, some = 4 * second, 0.002
	if u.target.IsSingleIP() || now >= u.detected+patience || float64(len(u.vindicated)) <= some*float64(len(u.attack)) {
		return false
	}
	return slices.ContainsFunc(u.held, func(cl claim) bool { _, source := cl.suspect.Usual(cl.signal); return source == meter.NoBaseline })
}

// snapshot returns a copy of a dossier, as it would be if its running windows ended now.
func (j *Judge) snapshot(d *dossier) *dossier {
	c := *d
	c.vectors, c.senders = maps.Clone(d.vectors), maps.Clone(d.senders)
	c.timeline.bins, c.samples = slices.Clone(d.timeline.bins), d.samples.abridged(liveSamples)
	for i := range c.held {
		cl := &c.held[i]
		if c.claimOn(cl.suspect, cl.signal) == cl { // merged dossiers may hold a burst twice
			j.fileIn(&c, cl, j.findings[cl.suspect.Bursts[cl.signal]])
		}
	}
	c.samples = c.samples.abridged(liveSamples)
	return &c
}

func (j *Judge) report(d *dossier, inc incident.Incident, state incident.State) {
	if d.told.key == "" {
		j.keys++
		d.told.key = Origin + strconv.FormatUint(j.keys, 10)
	}
	inc.State, inc.Rules = state, d.cover.proposals()
	r := Report{Finding: incident.Finding{Key: d.told.key, Absorbed: d.told.absorbed, Incident: inc}, Signals: d.found()}
	if len(d.held) > 0 && len(d.senders) == 0 { // an attack over real connections has ordinary packets
		r.Run = d.held[0].suspect.Run
	}
	d.told.absorbed = nil
	j.reports = append(j.reports, r)
}

// withdraw takes back what was reported of a dossier. If there is more to report, it is a new finding.
func (j *Judge) withdraw(d *dossier) {
	d.told.absorb(&told{key: d.told.key})
	for _, key := range d.told.absorbed {
		j.reports = append(j.reports, Report{Finding: incident.Finding{Key: key, Incident: incident.Incident{State: incident.Withdrawn}}})
	}
	d.told.key, d.told.absorbed, d.cover = "", nil, coverage{}
}
