package banscript

import (
	"fmt"
	"net/netip"
	"time"
)

// A failed call is tried again after firstPause, and then ever later. A ban is given up, but never an unban.
const (
	banAttempts  = 3
	firstPause   = time.Second
	longestPause = 10 * time.Minute
)

// host is one address. The enforcer's mutex guards it.
type host struct {
	addr    netip.Addr
	changed chan struct{}
	// The latest order.
	wanted  ban
	details string
	expires time.Time
	// The failures are those since banning last changed.
	banning  bool
	failures int
	problem  string
	retry    time.Time
}

func (h *host) isWanted() bool { return h.expires.After(time.Now()) }
func (h *host) gaveUp() bool   { return h.banning && h.failures >= banAttempts }

// tend makes the calls for one host, until it is neither banned nor to be.
func (e *enforcer) tend(h *host) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for e.killed.Err() == nil {
		if wanted := h.isWanted(); wanted != h.banning {
			h.banning, h.failures, h.problem, h.retry = wanted, 0, "", time.Time{}
		}
		b, noted := e.bans[h.addr]
		switch {
		case !h.banning && !noted:
			delete(e.hosts, h.addr)
			return
		case h.banning && b.Confirmed || h.gaveUp():
			if !e.sleep(h, h.expires) {
				return
			}
		case time.Now().Before(h.retry):
			if !e.sleep(h, h.retry) {
				return
			}
		default:
			e.attempt(h)
		}
	}
}

// sleep waits for a time or a new plan. It returns false if the enforcer closes and there is none.
func (e *enforcer) sleep(h *host, until time.Time) bool {
	e.mu.Unlock()
	defer e.mu.Lock()
	select {
	case <-h.changed:
	case <-time.After(time.Until(until)):
	case <-e.closing.Done():
		select {
		case <-h.changed:
		default:
			return false
		}
	}
	return true
}

// attempt waits for its turn, and makes the call if that is still the one that is due.
func (e *enforcer) attempt(h *host) {
	e.mu.Unlock()
	e.calls <- struct{}{}
	defer func() { <-e.calls }()
	e.mu.Lock()
	if h.banning != h.isWanted() || e.killed.Err() != nil {
		return
	}
	change := e.unban
	if h.banning {
		change = e.ban
	}
	if err := change(h); err != nil {
		h.retry = time.Now().Add(min(firstPause<<min(h.failures, 16), longestPause))
		h.problem = err.Error()
		h.failures++
		e.log.Error("the ban script failed", "error", err, "failures", h.failures)
	}
}

func (e *enforcer) ban(h *host) error {
	b := h.wanted
	_, noted := e.bans[h.addr]
	e.bans[h.addr] = b
	if err := e.file.Save(e.bans); err != nil {
		if !noted {
			delete(e.bans, h.addr)
		}
		return fmt.Errorf("note the ban before making it: %w", err)
	}
	if err := e.call(h.addr, b, "ban", h.details); err != nil {
		return err
	}
	b.Confirmed = true
	e.bans[h.addr] = b
	e.save()
	return nil
}

func (e *enforcer) unban(h *host) error {
	b := e.bans[h.addr]
	b.Confirmed = false
	e.bans[h.addr] = b
	e.save()
	if err := e.call(h.addr, b, "unban", ""); err != nil {
		return err
	}
	delete(e.bans, h.addr)
	e.save()
	return nil
}

// save only logs a failure: a full disk must not keep a host banned.
func (e *enforcer) save() {
	if err := e.file.Save(e.bans); err != nil {
		e.log.Error("cannot save the list of bans", "error", err)
	}
}

func (e *enforcer) call(addr netip.Addr, b ban, action, input string) error {
	e.mu.Unlock()
	defer e.mu.Lock()
	return e.cfg.call(e.killed, addr, b, action, input)
}
