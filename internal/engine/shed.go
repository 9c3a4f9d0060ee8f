package engine

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/weir/weir/internal/detect/judge"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/source/live"
)

// maxShedSources keeps the test of each packet quick.
const maxShedSources = 8

// Shed has the engine take in only a sample of the packets that a running flood's drop rules
// match. They are known, and following them one by one would take most of its time.
func (e *Live) Shed(finding string, rules []incident.Rule) {
	if _, running := e.floods[finding]; !running {
		return
	}
	e.floods[finding] = nil
	for _, r := range rules {
		if r.Value.Action == rule.Drop && len(r.Value.Sources) <= maxShedSources {
			e.floods[finding] = append(e.floods[finding], r.Value.Match)
		}
	}
	e.dealFloods()
}

// followFloods keeps track of the findings that may be shed. An attack over real connections may
// not, since it shows only in whole flows, and nor may one that is mixed with conversations.
func (e *Live) followFloods(f judge.Report) {
	const mixed = 0.05
	over, inc := f.Absorbed, &f.Incident
	if inc.State != incident.Active || inc.Severity != incident.Attack || inc.Counted != "packets" || f.Vindicated > mixed {
		over = append(slices.Clip(over), f.Key)
	} else if _, known := e.floods[f.Key]; !known {
		e.floods[f.Key] = nil
	}
	for _, key := range over {
		had := len(e.floods[key]) > 0
		if delete(e.floods, key); had {
			e.dealFloods()
		}
	}
}

func (e *Live) dealFloods() {
	var floods []live.Flood
	var targets []netip.Prefix
	for _, key := range slices.Sorted(maps.Keys(e.floods)) {
		for _, m := range e.floods[key][:min(len(e.floods[key]), live.MaxFloods-len(floods))] {
			floods, targets = append(floods, live.Flood{Dst: m.Dst, Matches: m.MatchesBesidesDst, Reads: m.Reads()}), append(targets, m.Dst)
		}
	}
	if capture, ok := e.source.(*live.Capture); ok { // a replay takes in every packet, as Analyze does
		capture.Shed(floods)
		e.Meter.SetSampled(targets)
	}
}
