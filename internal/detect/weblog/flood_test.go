package weblog

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/source/logs"
)

// world plays requests to a watcher, on a clock of its own.
type world struct {
	*watcher
	*rand.Rand
	second   int
	status   uint16 // of every answer, if it is set
	findings []incident.Finding
	notes    []incident.LogNote
}

var epoch = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func newWorld() *world {
	return &world{Rand: rand.New(rand.NewPCG(1, 2)), watcher: newWatcher(Settings{
		Local:   []netip.Prefix{netip.MustParsePrefix("2001:db8::80/128"), netip.MustParsePrefix("192.0.2.80/32")},
		Trusted: []netip.Prefix{netip.MustParsePrefix("99.0.0.0/8")},
	}, epoch)}
}

func member(network, i int) netip.Addr {
	return netip.AddrFrom4([4]byte{byte(network), byte(i >> 16), byte(i >> 8), byte(i)})
}

func (w *world) ask(from netip.Addr, target string, status uint16, size int, agent string) {
	path, query, _ := strings.Cut(target, "?")
	w.line(&logs.Source{File: logs.File{Path: "access.log"}}, &logs.Line{Kind: logs.Access, Request: logs.Request{
		Client: from, Second: epoch.Unix() + int64(w.second), Path: []byte(path), Query: []byte(query),
		Status: max(status, w.status), Size: uint64(size), Agent: []byte(agent),
	}})
}

func (w *world) token(letters string) string {
	token := make([]byte, 10)
	for i := range token {
		token[i] = letters[w.IntN(len(letters))]
	}
	return string(token)
}

const (
	small  = "abcdefghijklmnopqrstuvwxyz"
	base62 = small + "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
)

// An actor sends one second's requests.
type actor func(*world)

func (w *world) play(seconds int, actors ...actor) {
	for range seconds {
		for _, act := range actors {
			act(w)
		}
		w.second++
		r := w.tick(epoch.Add(time.Duration(w.second) * time.Second))
		w.findings, w.notes = append(w.findings, r.Findings...), append(w.notes, r.Notes...)
	}
}

func (w *world) worst() (severity incident.Severity) {
	for _, f := range w.findings {
		if severity != incident.Attack {
			severity = f.Incident.Severity
		}
	}
	return severity
}

// group is sources of one network that each send so many requests a second. In the target, {} is
// a random token, {a} one of small letters, {n} a number and {t} the time. Size 0 varies.
func group(network, sources int, each float64, target string, status uint16, size int) actor {
	return func(w *world) {
		for i := range sources {
			for range int(each + w.Float64()) {
				asked := target
				if head, rest, ok := strings.Cut(target, "{"); ok {
					kind, tail, _ := strings.Cut(rest, "}")
					asked = head + map[string]string{
						"": w.token(base62), "a": w.token(small), "n": fmt.Sprint(w.IntN(1e6)), "t": fmt.Sprint(1772366400000 + w.IntN(1e6)),
					}[kind] + tail
				}
				answer := size
				if size == 0 {
					answer = 2000 + w.IntN(50000)
				}
				w.ask(member(network, i), asked, status, answer, "agent")
			}
		}
	}
}

// visitors fetch a page and its parts, directly or through so many proxies, which cache the parts.
func visitors(perSecond, proxies int) actor {
	return func(w *world) {
		for range perSecond {
			if proxies > 0 {
				w.ask(member(20, w.IntN(proxies)), "/news?fbclid="+w.token(base62), 200, 9000, fmt.Sprint("browser", w.IntN(30)))
				continue
			}
			from := member(10, w.IntN(1<<24))
			w.ask(from, "/news?fbclid="+w.token(base62), 200, 9000, "browser")
			for _, part := range []string{"/s/a.css", "/s/b.js", "/s/c.png"} {
				w.ask(from, part, 200, 4000, "browser")
			}
		}
	}
}

func failing(w *world) { w.status = 503 }

func TestSeverity(t *testing.T) {
	const attack, notice = incident.Attack, incident.Notice
	usual, pollers := visitors(5, 0), group(30, 200, 1, "/api/poll?_={t}", 200, 50)
	type acts = []actor
	for name, c := range map[string]struct {
		before, during acts
		want           incident.Severity
	}{
		"one path":            {acts{usual}, acts{usual, group(66, 30, 10, "/", 200, 900)}, attack},
		"idle server":         {nil, acts{group(66, 10, 10, "/", 200, 900)}, attack},
		"large slow botnet":   {acts{usual}, acts{usual, group(66, 3000, 1, "/login", 200, 900)}, attack},
		"random query":        {acts{usual}, acts{usual, group(66, 300, 0.6, "/?q={}", 200, 0)}, attack},
		"random letters":      {acts{usual}, acts{usual, group(66, 30, 10, "/?{a}", 200, 900)}, attack},
		"random number":       {acts{usual}, acts{usual, group(66, 30, 10, "/?r={n}", 200, 900)}, attack},
		"random path":         {acts{usual}, acts{usual, group(66, 30, 10, "/{a}.php", 404, 150)}, attack},
		"beside pollers":      {acts{pollers}, acts{pollers, group(66, 50, 20, "/api/poll", 200, 50)}, attack},
		"bots that called":    {acts{usual, group(66, 30, 0.1, "/", 200, 900)}, acts{usual, group(66, 30, 20, "/", 200, 900)}, attack},
		"small, but it hurts": {acts{visitors(50, 0)}, acts{visitors(50, 0), failing, group(66, 20, 8, "/search", 200, 900)}, attack},
		"small and harmless":  {acts{visitors(50, 0)}, acts{visitors(50, 0), group(66, 20, 8, "/search", 200, 900)}, ""},

		"nine sources":         {acts{usual}, acts{usual, group(66, 9, 100, "/", 200, 900)}, notice},
		"one proxy":            {acts{visitors(5, 1)}, acts{visitors(900, 1), failing}, notice},
		"crowd through a CDN":  {acts{visitors(5, 40)}, acts{visitors(900, 40), failing}, notice},
		"trusted":              {acts{usual}, acts{usual, group(99, 30, 30, "/", 200, 900)}, ""},
		"flash crowd":          {acts{usual}, acts{visitors(1000, 0), group(40, 30, 5, "/news", 200, 9000), failing}, ""},
		"people reloading":     {acts{usual}, acts{usual, failing, group(40, 500, 0.3, "/tickets", 200, 900)}, notice},
		"crawler":              {acts{usual}, acts{usual, group(50, 30, 10, "/wiki/{a}", 200, 0)}, ""},
		"crawler of queries":   {acts{usual}, acts{usual, group(50, 30, 10, "/index.php?id={n}", 200, 0)}, ""},
		"limited crawler":      {acts{usual}, acts{usual, group(50, 30, 10, "/item/{n}", 429, 150)}, ""},
		"video":                {acts{usual}, acts{usual, group(40, 100, 6, "/film.mp4", 206, 1<<20)}, ""},
		"GraphQL":              {acts{usual}, acts{usual, group(40, 100, 6, "/graphql", 200, 0)}, ""},
		"health checks":        {nil, acts{group(50, 16, 1, "/healthz", 200, 2)}, ""},
		"pollers in an outage": {acts{pollers}, acts{pollers, failing}, ""},
		"pollers that retry":   {acts{pollers}, acts{pollers, pollers, pollers, failing}, notice},
		"fast pollers":         {acts{group(30, 12, 25, "/api", 200, 50)}, acts{group(30, 12, 25, "/api", 200, 50), failing}, ""},
	} {
		w := newWorld()
		w.play(mature+10, c.before...)
		w.play(40, c.during...)
		if got := w.worst(); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestPollersThatComeAfterTheStartOrGrowAreNoAttack(t *testing.T) {
	w := newWorld()
	w.play(10)
	w.play(400, group(30, 300, 1, "/poll", 200, 50))
	for sources := 300; sources < 1500; sources += 10 {
		w.play(5, group(30, sources, 1, "/poll", 200, 50))
	}
	if w.worst() == incident.Attack {
		t.Error("got an attack")
	}
}

func TestAFloodFromStartToEnd(t *testing.T) {
	w := newWorld()
	w.play(60, visitors(5, 0))
	w.play(3600, visitors(5, 0), group(66, 12, 10, "/", 200, 900))
	w.play(29, visitors(5, 0))
	if last := w.findings[len(w.findings)-1]; last.Incident.State != incident.Active || len(w.findings) < 360 {
		t.Fatalf("%d findings, and the last is %+v", len(w.findings), last)
	}
	w.play(60, visitors(5, 0))
	last := w.findings[len(w.findings)-1]
	inc := last.Incident
	if last.Key != w.findings[0].Key || !strings.HasPrefix(last.Key, "logs/") || inc.State != incident.Ended ||
		inc.Target.String() != "192.0.2.80/32" || inc.Start.Sub(epoch) != time.Minute || inc.Detected.Sub(inc.Start) != 3*time.Second ||
		inc.End.Sub(inc.Start) != time.Hour || inc.PeakPPS != 120 || inc.Packets != 120*3600 || inc.Sources != 12 ||
		len(inc.Timeline.PPS) > maxSteps || slices.Min(inc.Timeline.PPS) != 120 || slices.Max(inc.Timeline.PPS) != 120 {
		t.Errorf("got %+v", last)
	}
	if len(inc.Rules) != 1 || inc.Rules[0].AttackShare != 1 || inc.Rules[0].Collateral != nil ||
		strings.Count(inc.Rules[0].FlowSpec, "66.0.0.") != 12 || strings.Contains(inc.Rules[0].Nftables, " 10.") {
		t.Errorf("got %+v", inc.Rules)
	}
	if _, err := json.Marshal(inc); err != nil {
		t.Error(err)
	}

	// The hour of flood has taught it nothing.
	w.findings = nil
	w.play(10, visitors(5, 0), group(66, 12, 10, "/", 200, 900))
	if w.worst() != incident.Attack || w.findings[0].Key == last.Key {
		t.Errorf("the second flood: %+v", w.findings)
	}
}

func TestMemoryIsBoundedAndAFloodStillSeen(t *testing.T) {
	w := newWorld()
	w.play(10)
	w.play(12, group(66, maxClients+5000, 1, "/?{}", 200, 900))
	s := w.sites[netip.Addr{}]
	if len(s.clients) > maxClients || w.worst() != incident.Attack || len(s.flood.senders) > maxClients || len(w.findings[0].Incident.Rules) > 0 {
		t.Errorf("%d clients, %q", len(s.clients), w.worst())
	}
}

func TestOnlyBurstsOfServerErrorsAreNoted(t *testing.T) {
	w := newWorld()
	broken := group(40, 1, 3, "/broken", 500, 10)
	w.play(120, visitors(5, 0), broken)
	if len(w.notes) > 0 {
		t.Fatalf("got %+v", w.notes)
	}
	w.play(20, visitors(5, 0), failing)
	if len(w.notes) == 0 || w.notes[0].Topic != serverErrors || w.notes[len(w.notes)-1].Count != 20 || len(w.notes[0].Hosts) != 2 {
		t.Errorf("got %+v", w.notes)
	}
}
