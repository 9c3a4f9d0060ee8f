package weblog

import (
	"cmp"
	"maps"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/source/logs"
)

const (
	maxClients = 1 << 15
	maxPorts   = 8
	// A source is remembered for so long after its last request, while there is room.
	remembered = 15 * time.Minute
	// acquaintance is how long a source must have behaved to be a regular.
	acquaintance = time.Minute
	// founding is the first seconds, whose clients and rate are taken for the usual ones.
	founding = 3
	// mature is how many seconds make a usual rate that slow bots can be judged by.
	mature = 300
)

// site is the web traffic of one host, from all its logs.
type site struct {
	hosts   []netip.Prefix
	clients map[netip.Addr]*client
	active  []netip.Addr // those with requests since the last tick
	last    time.Time
	swept   time.Time
	second  tally

	usual, usualErrors average
	// errors and answers fade over about ten seconds.
	errors, answers float64
	unreported      float64
	distress        string
	distressed      time.Time
	flood           *flood
}

// tally is what came since the last tick.
type tally struct {
	requests, answers, errors float64
	from, to                  int64 // by the lines' own timestamps
	errorLog, errorLine       string
	// path is the likeliest to have a majority of the habitual requests, by Boyer and Moore's vote.
	path  []byte
	votes int
	ports []uint16
}

func newSite(hosts []netip.Prefix, now time.Time) *site {
	return &site{hosts: hosts, clients: make(map[netip.Addr]*client), last: now, swept: now, usual: average{slack: 10}, usualErrors: average{slack: 1}}
}

func (s *site) request(source *logs.Source, line *logs.Line, exempt bool) {
	r, t := &line.Request, &s.second
	if t.answers++; t.answers == 1 {
		t.from = r.Second
	}
	t.to = max(t.to, r.Second)
	if r.Status/100 == 5 {
		if t.errors++; t.errors == 1 {
			t.errorLog, t.errorLine = source.Path, logs.Printable(line.Text)
		}
	}
	if exempt {
		return
	}
	t.requests++
	addr := sourceOf(r.Client).Addr()
	c := s.clients[addr]
	if c == nil {
		if len(s.clients) >= maxClients {
			return
		}
		c = &client{first: s.last.Unix()}
		s.clients[addr] = c
	}
	if c.fresh == 0 {
		s.active = append(s.active, addr)
		if s.last.Sub(time.Unix(c.last, 0)) > pause {
			c.requests, c.habitual, c.dodging, c.seconds = 0, 0, 0, 0
		}
	}
	if !c.add(r) || !c.hasHabit() {
		return
	}
	if path := r.Path[:min(len(r.Path), 80)]; t.votes == 0 || slices.Equal(t.path, path) {
		t.path, t.votes = append(t.path[:0], path...), t.votes+1
	} else {
		t.votes--
	}
	if port := cmp.Or(r.Port, source.Port); len(t.ports) < maxPorts && !slices.Contains(t.ports, port) {
		t.ports = append(t.ports, port)
	}
}

// sourceOf treats an IPv6 /64 as one source, since one machine can use all its addresses.
func sourceOf(addr netip.Addr) netip.Prefix {
	return netip.PrefixFrom(addr, min(addr.BitLen(), 64)).Masked()
}

func (s *site) tick(now time.Time, r *Report) {
	// Lines that a buffer held back came over a longer time than they took to read.
	seconds := now.Sub(s.last).Seconds()
	if s.second.to-s.second.from > int64(seconds)+1 {
		seconds = float64(s.second.to - s.second.from)
	}
	s.noteErrors(now, seconds, r)
	for _, addr := range s.active {
		s.clients[addr].age(seconds, now)
	}
	s.follow(s.look(now, seconds), now, r)

	underAttack := s.flood != nil && s.flood.suspect
	if !underAttack {
		s.usual.learn(s.second.requests/seconds, now.Sub(s.last).Seconds())
	}
	for _, addr := range s.active {
		c := s.clients[addr]
		c.fresh = 0
		known := c.seen >= persistent && now.Sub(time.Unix(c.first, 0)) >= acquaintance
		founder := s.usual.seconds < founding+1 && c.rate() < frantic
		if !c.regular && !c.culprit && (known && (!underAttack || !c.hasHabit()) || founder && !underAttack) {
			c.regular, c.usual = true, c.rate()
		}
	}
	s.sweep(now)
	s.active, s.second, s.last = s.active[:0], tally{}, now
}

// noteErrors makes a note of 5xx answers that are many, and well above the usual.
func (s *site) noteErrors(now time.Time, seconds float64, r *Report) {
	const span, fewest = 10, 20
	t := &s.second
	fade, scale := math.Exp(-seconds/span), min(span/seconds, 1)
	s.errors, s.answers = fade*s.errors+scale*t.errors, fade*s.answers+scale*t.answers
	s.unreported = fade*s.unreported + t.errors
	burst := s.usualErrors.seconds >= founding && s.errors >= max(fewest, 4*span*s.usualErrors.rate, 0.02*s.answers)
	s.usualErrors.learn(t.errors/seconds, now.Sub(s.last).Seconds())
	if burst && t.errors > 0 {
		r.Notes = append(r.Notes, incident.LogNote{
			Topic: serverErrors, Log: t.errorLog, Line: t.errorLine, Count: uint64(s.unreported), Hosts: s.hosts,
		})
		s.unreported, s.distress, s.distressed = 0, serverErrors, now
	}
}

// sweep forgets idle sources. In a full table, visitors make room after a pause, and regulars keep to half.
func (s *site) sweep(now time.Time) {
	full := len(s.clients) >= maxClients
	if since := now.Sub(s.swept); since < time.Minute && (!full || since < 2*time.Second) {
		return
	}
	s.swept = now
	regulars := 0
	maps.DeleteFunc(s.clients, func(_ netip.Addr, c *client) bool {
		idle := now.Sub(time.Unix(c.last, 0))
		if c.regular {
			regulars++
			return idle > remembered || full && regulars > maxClients/2
		}
		return idle > remembered || full && (idle > pause || c.seen == 1 && idle > pause/4)
	})
}

// average is a usual rate. After its first seconds no more than twice itself counts, so that it
// takes the better part of an hour to double.
type average struct {
	rate, seconds float64
	slack         float64 // lets it rise from nothing
}

func (a *average) learn(rate, seconds float64) {
	const rise, fall = 3600, 600
	a.seconds += seconds
	memory := float64(fall)
	if a.seconds >= founding+1 && rate > a.rate {
		rate = min(rate, 2*a.rate+a.slack)
		if memory = rise; a.seconds < mature {
			memory = mature / 5
		}
	}
	a.rate += (rate - a.rate) * min(seconds/min(a.seconds, memory), 1)
}
