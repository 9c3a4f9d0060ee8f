// Package weblog turns log lines into notes on a server's distress, and finds the floods of
// requests that TLS hides from the packet detectors.
package weblog

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/gaissmai/bart"

	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/source/logs"
)

// Settings says what to watch.
type Settings struct {
	Logs logs.Config
	// Local are this machine's addresses, best first.
	Local []netip.Prefix
	// Trusted are the remote sources that never count.
	Trusted []netip.Prefix
}

// Report is what is new in the logs.
type Report struct {
	Notes    []incident.LogNote
	Findings []incident.Finding
	// Lines is how many were read since the last report.
	Lines uint64
	// Problems is all that is wrong at present, and replaces the last report's.
	Problems []string
}

// Watch follows the logs until ctx ends. It reports once a second if there is something new, and
// a last time to end the findings that are still active. It starts no goroutine.
func Watch(ctx context.Context, s Settings, report func(Report)) error {
	if err := s.Logs.Validate(); err != nil {
		return err
	}
	follower := logs.Follow(s.Logs)
	defer follower.Close()
	w := newWatcher(s, time.Now())
	var known []string
	for {
		select {
		case <-ctx.Done():
			if ended := w.close(); len(ended) > 0 {
				report(Report{Findings: ended, Problems: known})
			}
			return nil
		case <-time.After(time.Second):
		}
		problems := follower.Poll(w.line)
		r := w.tick(time.Now())
		r.Problems = problems
		if r.Lines > 0 || len(r.Findings) > 0 || !slices.Equal(problems, known) {
			known = slices.Clone(problems)
			report(r)
		}
	}
}

// watcher holds what the lines since the last tick said. It does not read the clock.
type watcher struct {
	// sites has the machine's own under the zero address.
	sites  map[netip.Addr]*site
	exempt bart.Lite
	notes  []incident.LogNote
	lines  uint64
	last   time.Time
}

func newWatcher(s Settings, now time.Time) *watcher {
	w := &watcher{sites: map[netip.Addr]*site{{}: newSite(s.Local, now)}, last: now}
	for _, p := range s.Trusted {
		w.exempt.Insert(p)
	}
	for _, p := range s.Local {
		w.exempt.Insert(single(p.Addr()))
	}
	for _, f := range s.Logs.Files {
		if host := f.Host.Unmap(); host.IsValid() {
			w.sites[host] = newSite([]netip.Prefix{single(host)}, now)
			w.exempt.Insert(single(host))
		}
	}
	return w
}

func (w *watcher) line(source *logs.Source, line *logs.Line) {
	w.lines++
	s := w.sites[source.Host]
	if line.Kind == logs.Access {
		s.request(source, line, w.exempt.Contains(line.Request.Client))
		return
	}
	t := topicOf(line)
	if t == nil {
		return
	}
	if t.effect == distress {
		s.distress, s.distressed = t.name, w.last
	}
	i := slices.IndexFunc(w.notes, func(n incident.LogNote) bool { return n.Topic == t.name && n.Log == source.Path })
	if i < 0 {
		i = len(w.notes)
		w.notes = append(w.notes, incident.LogNote{Topic: t.name, Log: source.Path, Line: logs.Printable(line.Text)})
		if t.effect != routerWide {
			w.notes[i].Hosts = s.hosts
		}
	}
	w.notes[i].Count++
}

func (w *watcher) tick(now time.Time) Report {
	r := Report{Notes: w.notes, Lines: w.lines}
	for _, s := range w.sites {
		s.tick(now, &r)
	}
	for i := range r.Notes {
		r.Notes[i].First, r.Notes[i].Last = now.UTC(), now.UTC()
	}
	w.notes, w.lines, w.last = nil, 0, now
	return r
}

func (w *watcher) close() (ended []incident.Finding) {
	for _, s := range w.sites {
		if s.flood != nil && s.flood.severity != "" {
			ended = append(ended, s.flood.finding(s.hosts, incident.Ended))
		}
	}
	return ended
}

func single(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }
