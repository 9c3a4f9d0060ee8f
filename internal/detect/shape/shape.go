// Package shape recognises attacks by what their packets do, and needs no baseline to do it.
// Each signal has a floor, which is cheap to test, and a function that weighs a burst above it.
package shape

import (
	"github.com/weir/weir/internal/detect"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/meter"
)

// floor is passed by a window that holds burst packets more than rate allows for its length.
type floor struct{ burst, rate float64 }

func (f floor) passedBy(packets, seconds float64) bool { return packets >= f.burst+f.rate*seconds }

type vector struct {
	floor
	// perProof is how many of the signal's packets one proved flow accounts for, allowing for
	// retransmissions, missing replies, and flows whose proof is still on its way.
	perProof float64
	weigh    func(*exam)
}

var vectors = [flow.Signals]vector{
	flow.SYN:          {floor{600, 500}, 6, (*exam).syn},
	flow.BareSYN:      {floor{300, 100}, 6, (*exam).syn},
	flow.SYNACK:       {floor{400, 300}, 6, (*exam).synACK},
	flow.StrayACK:     {floor{800, 1000}, 4, (*exam).stray},
	flow.StrayData:    {floor{800, 1000}, 4, (*exam).stray},
	flow.StrayFIN:     {floor{800, 1000}, 4, (*exam).stray},
	flow.StrayRST:     {floor{800, 1000}, 4, (*exam).stray},
	flow.OddFlags:     {floor{300, 100}, 0, (*exam).oddFlags},
	flow.Handshake:    {floor{minHeldConnections, 0}, 2, (*exam).emptyConnections},
	flow.HTTPRequest:  {floor{200, 50}, 0, (*exam).httpRequests},
	flow.Trickle:      {floor{minSlowConnections, 0}, 0, (*exam).slowRequests},
	flow.ClosedWindow: {floor{minSlowConnections, 0}, 0, (*exam).slowReads},
	flow.Datagram:     {floor{600, 600}, 3, (*exam).datagrams},
	flow.Stream:       {floor{600, 1500}, 0, (*exam).streams},
	flow.Reflected:    {floor{minFragmentedReplies, 0}, 6, (*exam).reflected},
	flow.DNSQuery:     {floor{800, 1000}, 0, (*exam).dnsQueries},
	flow.QUICInitial:  {floor{600, 500}, 8, (*exam).quicInitials},
	flow.ICMP:         {floor{500, 500}, 0, (*exam).icmp},
	flow.ICMPError:    {floor{800, 1000}, 0, (*exam).icmp},
	flow.Fragment:     {floor{600, 500}, 0, (*exam).fragments},
	flow.Tunnel:       {floor{600, 500}, 16, (*exam).tunnel},
	flow.OtherIP:      {floor{600, 500}, 6, (*exam).otherProtocols},
}

const (
	// patience is how long a burst must have run before silence counts against it: a crowd of
	// real clients needs a round trip to prove itself.
	patience = 0.22

	// A prefix collects the background noise of all its addresses.
	prefixRate, widePrefixRate = 1000, 3000
	// A target that normally gets far less of a signal has lower floors for it.
	// Once a target is under attack, less is needed to find that it goes on or has more vectors.
	leniency = 4

	// With no baseline, what a busy host might also get by choice is a notice below modestRate.
	modestRate = 8000
	// A capture that ends amid this many packets a second may be too short to reach a floor.
	torrent = 20_000

	// Below minorShare of a target's packets, a signal may just be a large network's background.
	minorShare = 0.25
)

// These floors apply to one source that spreads over ports, as a scan of a host or a block does too.
var scanFloor, blockScanFloor = floor{1500, 2500}, floor{500, 7000}

var notScans = flow.SetOf(flow.Handshake, flow.HTTPRequest, flow.Trickle, flow.ClosedWindow)

// Detector is the shape detector.
type Detector struct{}

// exam is a case, with what every vector needs worked out.
type exam struct {
	*detect.Case
	signal  flow.Signal
	floor   floor
	context meter.Counts
	packets float64
	// unproved is how many of the packets nothing accounts for.
	unproved float64
}

// Examine names the vector of a burst that is above its floor, and weighs it.
func (Detector) Examine(c *detect.Case) {
	b := c.Burst
	v := &vectors[b.Signal]
	if v.weigh == nil || c.Now == b.Onset && !c.Suspect.Claimed().Has(b.Signal) { // a clock that stands still shows no rate
		return
	}
	e := exam{Case: c, signal: b.Signal, floor: v.floor, packets: float64(b.Packets), unproved: float64(b.Packets)}
	wait := patience
	if b.Signal == flow.Reflected {
		wait /= 2 // a request would have come first, so only the context needs time
	}
	if c.Age() < wait && c.Moment == meter.Meanwhile || !e.passes(v.floor) {
		return
	}
	e.context = b.Context()
	e.unproved -= e.provedPackets(v.perProof)
	if !e.passes(v.floor) || e.unproved < e.packets/4 || e.scanning() {
		return
	}

	v.weigh(&e)
	if c.Kind == incident.Flood && !c.SourcesProven && !c.Surge() && !e.amplified() {
		if share := e.attackShare(); share < minorShare {
			e.add(-3, "they are only %s of the packets to this target", incident.Percent(share))
		}
	}
}

func (e *exam) add(weight float64, format string, args ...any) {
	e.Add("shape", weight, format, args...)
}

func (e *exam) flood(vector string, companions ...flow.Signal) {
	e.Kind = incident.Flood
	e.Vectors = append(e.Vectors, vector)
	e.Companions |= flow.SetOf(companions...)
}

// passes tests the unproved packets against a floor, as it applies to this target.
func (e *exam) passes(f floor) bool {
	if p := e.Suspect.Prefix; !p.IsSingleIP() {
		f = floor{max(f.burst, 600), max(f.rate, prefixRate)}
		if _, source := e.Suspect.Usual(e.signal); source == meter.NoBaseline && (p.Bits() < 24 || p.Addr().Is6() && p.Bits() < 64) {
			f.rate = widePrefixRate
		}
	}
	f = floor{f.burst * e.Strictness, f.rate * e.Strictness}
	if e.Excess() > 0.8 {
		f.rate /= leniency
	}
	switch {
	case e.Suspect.Claimed() != 0:
		f = floor{f.burst / leniency, f.rate / leniency}
	case e.Moment == meter.InputEnd && e.unproved >= torrent*e.Burst.Span() && f.rate > 0:
		f.burst /= 2
	}
	return f.passedBy(e.unproved, e.Burst.Span())
}

// provedPackets is how many of the burst's packets its proved flows account for. Flows up to the
// usual number get less allowance, or a busy server's own clients would hide a flood.
func (e *exam) provedPackets(perProof float64) float64 {
	proved := float64(e.context.Signals[e.signal].Proved)
	usual := min(proved, e.usualPackets(e.signal))
	return usual*min(perProof, 2) + (proved-usual)*perProof
}

// usualPackets is how many packets of a signal the window would hold by the target's own baseline.
func (e *exam) usualPackets(s flow.Signal) float64 {
	level, source := e.Suspect.Usual(s)
	if source < meter.Young {
		return 0
	}
	return level.Rate() * meter.Seconds(e.Now-e.Burst.Start)
}

// others counts the window's packets with the given signals, less any that are an attack.
func (e *exam) others(signals ...flow.Signal) float64 {
	return e.context.Packets(flow.SetOf(signals...) &^ e.Suspect.Claimed() &^ flow.SetOf(e.signal))
}

// attackShare is the share of the target's packets that are this burst or a known attack. Other
// signals that are just as doubtful are left out of the total, as they may be further vectors.
func (e *exam) attackShare() float64 {
	attack := e.context.Packets(e.Suspect.Claimed() | e.Companions | flow.SetOf(e.signal))
	ordinary := e.others(flow.ProvenTCP, flow.ProvenUDP, flow.ProvenOther, flow.Stream, flow.StrayACK, flow.StrayData)
	return attack / max(attack+ordinary, 1)
}

// goesOn reports whether earlier windows of this signal were found to be an attack.
func (e *exam) goesOn() bool { return e.Suspect.Claimed().Has(e.signal) }

// scanning reports whether the burst is more like a sweep or a port scan than a flood.
func (e *exam) scanning() bool {
	const fewSources, packetsPerAddress = 16, 6
	if e.goesOn() || notScans.Has(e.signal) {
		return false
	}
	limit, ports := scanFloor, 64
	if !e.Suspect.Prefix.IsSingleIP() {
		if e.Burst.Sources() <= fewSources && e.packets < packetsPerAddress*e.Burst.Destinations() {
			return true
		}
		limit, ports = blockScanFloor, 4
	}
	if limit.passedBy(e.unproved, e.Burst.Span()) || e.signal == flow.Reflected {
		return false
	}
	probes := e.Probes()
	return probes.Spread(detect.DstPort).Distinct >= ports && probes.Spread(detect.Src).TopShare > 0.8
}

// fromRegulars reports whether a good part of the probes come from the target's usual clients.
func (e *exam) fromRegulars(probes detect.Probes) bool {
	habits := e.Burst.Habits()
	return probes.Share(func(p *meter.Probe) bool { return habits.Knows(p.Src) }) >= 0.3
}

// standsOut reports whether a share of the burst is enough for an attack by itself: most of the
// burst, or a rise over the baseline that it accounts for.
func (e *exam) standsOut(share, most float64) bool {
	const least = 0.15
	return share >= most ||
		share >= least && e.Excess() >= share/2 && share >= e.Excess()/2 && e.floor.passedBy(share*e.packets, e.Burst.Span())
}

// from says how many hosts sent the burst, to begin a sentence.
func (e *exam) from() string {
	if n := e.Burst.Sources(); n > 1 {
		return incident.About(n) + " hosts"
	}
	return "one host"
}

// volume says how much was sent: "5,120 SYNs in 230 ms".
func (e *exam) volume() string {
	return incident.Count(e.packets) + " " + e.signal.String() + " in " + incident.Duration(e.Burst.Span())
}
