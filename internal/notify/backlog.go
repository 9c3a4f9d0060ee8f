package notify

import (
	"slices"
	"time"

	"github.com/weir/weir/internal/incident"
)

const (
	// maxBacklog caps the bytes that wait for one receiver: some thousands of alerts.
	maxBacklog = 16 << 20
	// remembered is the least number of incidents whose last settled revision is known.
	remembered = 1 << 14
)

type entry struct {
	incident.Alert
	since    time.Time
	size     int
	sending  bool
	failures int
	refusals int
	retry    time.Time
}

// chain is one incident's alerts, by revision. None is sent before those ahead of it.
type chain struct{ entries []*entry }

func (c *chain) sending() bool {
	return slices.ContainsFunc(c.entries, func(e *entry) bool { return e.sending })
}

// backlog is what waits for one receiver.
type backlog struct {
	order        []*chain // oldest first
	chains       map[string]*chain
	queued, size int
	dropped      uint64
	// done has each incident's highest revision that was delivered or dropped, in two generations.
	done, doneBefore map[string]uint64
	settle           func(incident.AlertKey)
}

func newBacklog(settle func(incident.AlertKey)) backlog {
	return backlog{chains: make(map[string]*chain), done: make(map[string]uint64), settle: settle}
}

func (b *backlog) add(a incident.Alert, now time.Time) {
	id := a.Incident.ID
	c := b.chains[id]
	if c != nil && slices.ContainsFunc(c.entries, func(e *entry) bool { return e.Revision == a.Revision }) {
		return
	}
	if revision, ok := b.lastDone(id); ok && a.Revision <= revision {
		b.settle(a.Key())
		return
	}
	if c == nil {
		c = new(chain)
		b.chains[id], b.order = c, append(b.order, c)
	}
	at := len(c.entries)
	for at > 0 && c.entries[at-1].Revision > a.Revision {
		at--
	}
	added := &entry{Alert: a, since: now, size: sizeOf(&a.Incident)}
	c.entries = slices.Insert(c.entries, at, added)
	b.queued, b.size = b.queued+1, b.size+added.size

	for i := len(c.entries) - 2; i >= 0; i-- {
		if e := c.entries[i]; e.Phase == incident.Change && !e.sending {
			b.remove(e)
		}
	}
	for _, phase := range []incident.Phase{incident.Change, incident.Start, incident.End} {
		if b.size > maxBacklog {
			// Making some room spares the next alerts this search.
			b.dropIf(func(e *entry) bool {
				return e.Phase == phase && !e.sending && b.size > maxBacklog-maxBacklog/64
			})
		}
	}
}

// dropIf gives up the alerts that match, oldest incident first.
func (b *backlog) dropIf(match func(*entry) bool) {
	for _, c := range slices.Clone(b.order) {
		for _, e := range slices.Clone(c.entries) {
			if match(e) {
				b.dropped++
				b.finish(e)
			}
		}
	}
}

// finish removes an alert for good, so that it is not taken again.
func (b *backlog) finish(e *entry) {
	if len(b.done) >= remembered {
		b.doneBefore, b.done = b.done, make(map[string]uint64)
	}
	revision, _ := b.lastDone(e.Incident.ID)
	b.done[e.Incident.ID] = max(revision, e.Revision)
	b.remove(e)
}

func (b *backlog) lastDone(id string) (uint64, bool) {
	revision, ok := b.done[id]
	if !ok {
		revision, ok = b.doneBefore[id]
	}
	return revision, ok
}

func (b *backlog) remove(e *entry) {
	c := b.chains[e.Incident.ID]
	if c == nil || !slices.Contains(c.entries, e) {
		return // its receiver went away during the attempt
	}
	c.entries = without(c.entries, e)
	if len(c.entries) == 0 {
		delete(b.chains, e.Incident.ID)
		b.order = without(b.order, c)
	}
	b.queued, b.size = b.queued-1, b.size-e.size
	b.settle(e.Key())
}

func without[T comparable](s []T, member T) []T {
	i := slices.Index(s, member)
	return slices.Delete(s, i, i+1)
}

// sizeOf estimates the memory that an incident holds. Rules that list a botnet are most of it.
func sizeOf(inc *incident.Incident) int {
	size := 1024 + 8*len(inc.Timeline.PPS) + 128*len(inc.Evidence) + 384*len(inc.Logs)
	for _, r := range inc.Rules {
		size += len(r.Description) + len(r.Tcpdump) + len(r.Nftables) + len(r.FlowSpec) + len(r.Note)
	}
	return size
}
