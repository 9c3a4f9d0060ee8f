package shape

import (
	"time"

	"github.com/weir/weir/internal/detect"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/meter"
)

const (
	// minSlowConnections is well under the smallest pool of workers that web servers ship with.
	minSlowConnections = 50
	// From crowded connections a source, the clients are not separate users.
	crowded = 8
)

func (e *exam) exhaustion(vector string) {
	e.Kind, e.SourcesProven = incident.Exhaustion, true
	e.Preludes = flow.SetOf(flow.HTTPRequest, flow.StrayACK, flow.StrayData)
	e.Vectors = append(e.Vectors, vector)
}

// minHeldConnections is about as many as a web server's default pool of workers.
const minHeldConnections = 200

// connectionFloor is above what a load test opens before it starts to send.
var connectionFloor = floor{560, 50}

// heldSilent reports whether a few sources opened their connections at once, long ago. Health
// checks carry no data either, but come evenly.
func (e *exam) heldSilent() bool {
	const silence = int64(8 * time.Second)
	probes := e.Burst.Probes
	return e.Now-probes[len(probes)*4/5].Time >= silence && e.Probes().Spread(detect.Src).Repeated >= 0.8
}

func (e *exam) emptyConnections() {
	if !e.passes(connectionFloor) && !e.heldSilent() {
		return
	}
	e.exhaustion("connection-flood")
	e.add(7, "%s completed %s, and %s of those connections carried no data", e.from(), e.volume(), e.unfinishedShare())
}

// stalled narrows the case to the port with the most stalled connections. It returns that port's
// probes, and the number of its connections and of their sources.
func (e *exam) stalled() (probes detect.Probes, connections, sources float64) {
	port := uint16(e.Probes().Spread(detect.DstPort).Top)
	e.Member = func(p *meter.Probe) bool { return p.DstPort == port }
	probes = e.Probes().Where(e.Member)
	share := float64(len(probes)) / float64(len(e.Probes()))
	return probes, share * e.Burst.Flows(), max(share*e.Burst.Sources(), 1)
}

// slowRequests weighs connections that feed a server a few bytes at a time and get nothing back.
// Telemetry does the same, so it takes an unfinished HTTP request, or a crowd at a web port.
func (e *exam) slowRequests() {
	probes, connections, sources := e.stalled()
	if connections < minSlowConnections {
		return
	}
	port := probes[0].DstPort
	inRequest := func(p *meter.Probe) bool { return p.Verdict.Has(flow.InRequest) }
	unfinished := probes.Share(inRequest)
	isCrowded := connections >= crowded*sources
	if unfinished < 0.5 && (!flow.IsWebPort(port) || !isCrowded) {
		return
	}

	e.exhaustion("slow-http")
	e.add(4, "%s held %s connections to port %d open with a few bytes at a time, and the server had nothing to answer",
		e.from(), incident.About(connections), port)
	if unfinished >= 0.5 {
		e.Member = func(p *meter.Probe) bool { return p.DstPort == port && inRequest(p) }
		e.add(4, "%s of them are in the middle of an HTTP request", incident.Percent(unfinished))
	}
	if isCrowded {
		e.add(2.5, "each source holds %s connections", incident.About(connections/sources))
	}
}

func (e *exam) slowReads() {
	probes, connections, sources := e.stalled()
	if connections < minSlowConnections {
		return
	}
	e.exhaustion("slow-read")
	e.add(4, "%s kept the receive window of %s connections to port %d closed",
		e.from(), incident.About(connections), probes[0].DstPort)
	if connections >= crowded/2*sources {
		e.add(2.5, "each source holds %s connections", incident.About(connections/sources))
	} else if probes.Share(func(p *meter.Probe) bool { return p.Verdict.Has(flow.SeenFromStart) }) < 0.5 {
		e.NoticeOnly = true // these may be paused videos, which closed their windows after megabytes
	}
}
