package weblog

import (
	"bytes"
	"hash/maphash"
	"net/http"
	"time"

	"github.com/weir/weir/internal/source/logs"
)

const (
	// From persistent requests with no pause, a source is not a passing visitor.
	persistent = 8
	pause      = 20 * time.Second
	// A habit is judged by about the last recent requests.
	recent = 64
	// Requests a second from one source: more than a person reloads, than a page polls, and than an API's client asks.
	brisk, hammering, frantic = 0.8, 5, 20
)

// client is one source address, or one IPv6 /64.
type client struct {
	previous ask
	// Of the recent requests, habitual ones ask for the same again, and dodging ones with a random part.
	requests, habitual, dodging float32
	seconds                     float32 // that they took
	fresh                       uint32  // since the last tick
	seen                        uint32  // in all
	first, last                 int64   // Unix times

	// A regular was a client in peacetime, at the rate usual.
	usual   float32
	regular bool
	// agentChanges, in peacetime, mark a proxy or gateway. Bots change theirs too, but only from the start.
	agentChanges uint8
	culprit      bool
}

// ask is what is kept of a request.
type ask struct {
	path, folder, agent uint32
	// Digests of the query's words: all, the long ones, and the random ones.
	query, long, noise uint32
	size               uint32
	served             bool
}

var seed = maphash.MakeSeed()

func digest(text []byte) uint32 { return uint32(maphash.Bytes(seed, text)) }

// add compares a request with the client's last, and reports whether it follows a bot's habit.
func (c *client) add(r *logs.Request) (habitual bool) {
	folder := r.Path[:bytes.LastIndexByte(r.Path, '/')+1]
	a := ask{path: digest(r.Path), folder: digest(folder), agent: digest(r.Agent), size: uint32(r.Size)}
	a.readQuery(r.Query)
	a.served = r.Status >= 200 && r.Status < 400
	was := c.previous
	bothServed := a.served && was.served
	gap := uint64(max(a.size, was.size) - min(a.size, was.size))

	var dodging bool
	switch {
	case c.seen == 0, r.Status == http.StatusPartialContent: // a download or video, in pieces
	case a.path != was.path:
		dodging = a.folder == was.folder && madeUp(r.Path[len(folder):], len(folder) == 1, r.Status)
	case a.query == was.query:
		// One address that gives different answers is an API.
		habitual = !bothServed || gap <= uint64(a.size)/10
	default:
		// A crawler's queries fetch different pages, and a cache buster's the same.
		dodging = a.noise != was.noise || a.long != was.long && bothServed && gap <= uint64(a.size)/200
		habitual = c.culprit
	}
	if c.seen > 0 && a.agent != was.agent && !c.unlikeItself() {
		c.agentChanges = min(c.agentChanges+1, persistent)
	}
	c.previous = a
	c.seen, c.fresh, c.requests = c.seen+1, c.fresh+1, c.requests+1
	if dodging {
		c.dodging++
	}
	if habitual || dodging {
		c.habitual++
	}
	return habitual || dodging
}

// age lets time pass for a client that has sent something, and fades its older requests.
func (c *client) age(seconds float64, now time.Time) {
	if c.last != 0 && now.Unix()-c.last <= int64(pause.Seconds()) {
		seconds = max(seconds, float64(now.Unix()-c.last))
	}
	c.seconds += float32(seconds)
	if keep := recent / c.requests; keep < 1 {
		c.requests, c.habitual, c.dodging, c.seconds = recent, keep*c.habitual, keep*c.dodging, keep*c.seconds
	}
	c.last = now.Unix()
}

func (c *client) rate() float32 { return c.requests / max(c.seconds, 1e-6) }

func (c *client) hasHabit() bool { return c.requests >= persistent && c.habitual >= 0.7*c.requests }

// unlikeItself reports whether a regular now asks far more than it did.
func (c *client) unlikeItself() bool { return c.regular && c.rate() >= max(hammering, 10*c.usual) }

// excused reports whether the client is a known proxy, or a known client that behaves much as ever.
func (c *client) excused() bool { return c.regular && (c.agentChanges >= 2 || !c.unlikeItself()) }

func (a *ask) readQuery(query []byte) {
	for len(query) > 0 {
		w := firstWord(query)
		if w.length > 0 && !w.isTime(query) {
			d := digest(query[:w.length])
			a.query = 31*a.query + d
			if w.length >= 6 {
				a.long = 31*a.long + d
			}
			if w.mixed() || w.digits == w.length && w.length >= 8 {
				a.noise = 31*a.noise + d
			}
		}
		skip := 1
		if rest := query[w.length:]; bytes.HasPrefix(rest, []byte("%")) {
			skip = len("%20")
		} else if bytes.HasPrefix(rest, []byte(`\u`)) {
			skip = len(`\u0026`)
		}
		query = query[min(w.length+skip, len(query)):]
	}
}

// madeUp reports whether a path's last part is there only to be new. An API's ids are all different
// too, but are decimal or hexadecimal and follow a resource's name, and a crawler's pages exist.
func madeUp(name []byte, topLevel bool, status uint16) bool {
	w := firstWord(name)
	if w.length < 5 || w.length < len(name) && name[w.length] != '.' || w.hex == w.length && !topLevel {
		return false
	}
	return status == http.StatusNotFound || w.mixed() && (status >= 400 || topLevel && status == http.StatusOK)
}

// word describes a run of letters and digits.
type word struct {
	length, digits, hex int
	// switches are those between letters and digits, and from small letters to capitals.
	switches int
}

func firstWord(text []byte) (w word) {
	var wasDigit, wasSmall bool
	for _, c := range text {
		digit, small, capital := c-'0' < 10, c-'a' < 26, c-'A' < 26
		if !digit && !small && !capital {
			break
		}
		if w.length > 0 && (digit != wasDigit || capital && wasSmall) {
			w.switches++
		}
		if digit {
			w.digits++
		}
		if digit || c|0x20 <= 'f' {
			w.hex++
		}
		w.length++
		wasDigit, wasSmall = digit, small
	}
	return w
}

func (w word) mixed() bool { return w.length >= 6 && w.switches >= 2 && 5*w.switches >= w.length }

// isTime recognises the Unix time, in seconds or milliseconds, that pollers add to their requests.
func (w word) isTime(text []byte) bool {
	return w.digits == w.length && (w.length == 10 || w.length == 13) && (text[0] == '1' || text[0] == '2')
}
