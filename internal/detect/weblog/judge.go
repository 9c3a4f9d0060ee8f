package weblog

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/weir/weir/internal/incident"
)

const (
	// minBots is the number of sources below which a flood of requests may be a proxy or a load test.
	minBots = 10
	// A flood has minRate requests a second, for minTicks in a row and minRequests in all.
	minRate, minTicks, minRequests = 50, 3, 200
	// quiet is how long after its last sign a flood is over.
	quiet = 30 * time.Second
	// refresh is how often an active finding is reported.
	refresh = 5 * time.Second
)

// crowd is some of the sources with a habit, and what they sent since the last tick.
type crowd struct {
	members           []netip.Addr
	sent              []float64 // by each member
	requests, dodging float64
	pace              float64 // the sum of the members' own rates
}

func (g *crowd) add(addr netip.Addr, c *client) {
	g.members, g.sent = append(g.members, addr), append(g.sent, float64(c.fresh))
	g.requests += float64(c.fresh)
	g.dodging += float64(c.fresh) * float64(c.dodging/c.habitual)
	g.pace += float64(c.rate())
}

func (g *crowd) dodges() bool { return g.dodging >= g.requests/2 }

func (g *crowd) eachSecond() float64 { return g.pace / float64(len(g.members)) }

// sighting is one tick's sign of a flood.
type sighting struct {
	crowd
	attack   bool
	rate     float64
	evidence []incident.Evidence
}

// look returns what the requests since the last tick show, or nil if it is nothing.
func (s *site) look(now time.Time, seconds float64) *sighting {
	var all, strangers, culprits crowd
	for _, addr := range s.active {
		c := s.clients[addr]
		if !c.hasHabit() {
			continue
		}
		all.add(addr, c)
		if c.culprit || !c.excused() {
			strangers.add(addr, c)
		}
		if c.culprit {
			culprits.add(addr, c)
		}
	}
	rises := func(g *crowd) bool { return s.usual.seconds >= founding && g.requests/seconds >= 2*s.usual.rate }
	// In a flash crowd, some reload and some share an address, but most of the excess is visitors who do neither.
	leads := func(g *crowd) bool {
		return g.requests/seconds >= minRate && 2*g.requests >= s.second.requests-s.usual.rate*seconds
	}
	distress := now.Sub(s.distressed) < 10*time.Second
	// Pollers all come back at once when their server does, so it takes a settled rate to tell them from slow bots.
	unnatural := strangers.dodges() || strangers.eachSecond() >= hammering || strangers.eachSecond() >= brisk && s.usual.seconds >= mature

	v := sighting{crowd: strangers, attack: true}
	switch {
	case len(strangers.members) >= minBots && leads(&strangers) && unnatural &&
		(rises(&strangers) || distress && 3*strangers.requests >= s.second.requests):
	case s.flood != nil && s.flood.severity == incident.Attack:
		if v.crowd = culprits; culprits.requests/seconds < minRate/2 {
			return nil
		}
	case leads(&all) && rises(&all):
		v.crowd, v.attack = all, false
	default:
		return nil
	}
	v.rate = v.requests / seconds
	v.evidence = s.explain(&v, rises(&v.crowd), distress)
	return &v
}

func (s *site) explain(v *sighting, rises, distress bool) (evidence []incident.Evidence) {
	add := func(weight float64, format string, args ...any) {
		evidence = append(evidence, incident.Evidence{Detector: "logs", Weight: weight, Text: fmt.Sprintf(format, args...)})
	}
	who := incident.Count(float64(len(v.members))) + " sources"
	if len(v.members) == 1 {
		who = "one source"
	}
	add(2, "the access log shows %s sending %s requests a second, %s of all",
		who, incident.About(v.rate), incident.Percent(v.requests/s.second.requests))
	if float64(s.second.votes) >= v.requests/3 {
		add(2, "they keep asking for the path %q", s.second.path)
	} else if !v.dodges() {
		add(2, "each keeps asking for one path")
	}
	if v.dodges() {
		add(1.5, "%s of the requests have a new random part, which gets them past caches", incident.Percent(min(v.dodging/v.requests, 1)))
	}
	if v.eachSecond() >= hammering {
		add(1, "each source sends %s requests a second", incident.About(v.eachSecond()))
	}
	if rises {
		add(2, "the server usually gets %s requests a second", incident.About(s.usual.rate))
	}
	if distress {
		add(1.5, "the server is in distress: its logs show %s", s.distress)
	}
	if !v.attack {
		add(-3, "the sources are too few, too slow or too well known to be told from proxies, pollers or a load test")
	}
	return evidence
}

// follow starts, extends and ends the site's flood.
func (s *site) follow(v *sighting, now time.Time, r *Report) {
	f := s.flood
	if f == nil && v == nil {
		return
	}
	if f == nil {
		f = &flood{start: s.last, step: 1, senders: make(map[netip.Addr]float64)}
		s.flood = f
	}
	before := f.severity
	f.add(v, s.second.ports, s.last, now)
	if v != nil && v.attack && f.severity == incident.Attack {
		for _, addr := range v.members {
			s.clients[addr].culprit = true
		}
	}
	switch {
	case f.severity == "":
		if v == nil {
			s.flood = nil
		}
	case now.Sub(f.end) >= quiet:
		r.Findings = append(r.Findings, f.finding(s.hosts, incident.Ended))
		s.flood = nil
		for _, c := range s.clients {
			if c.culprit {
				c.culprit, c.first, c.seen = false, now.Unix(), 0 // an attack earns no standing
			}
		}
	case f.severity != before || now.Sub(f.reported) >= refresh:
		r.Findings = append(r.Findings, f.finding(s.hosts, incident.Active))
		f.reported = now
	}
}
