package nft

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/userdata"
)

const (
	// The length of a list of elements has 16 bits, which the library lets overflow. An element
	// takes at most 128 bytes.
	elementsAtOnce = 1<<16/128 - 2
	mostComment    = 127 // nft reads no longer one back
	// expirySlack is how far the kernel's time for an order may be from Expires.
	expirySlack = 200 * time.Millisecond
	// patience ends the library's wait for an acknowledgement that the kernel never sent.
	patience = 10 * time.Second
)

// transaction is changes that the kernel makes all at once, or not at all.
type transaction struct {
	*nftables.Conn
	setID uint32
	err   error
}

// change turns the table from have into want. With anew it keeps nothing, and so loses the counts.
func (k *kernel) change(have *snapshot, want *layout, anew bool) error {
	tx := &transaction{Conn: k.conn}
	if have.exists && (anew || len(want.chains) == 0) {
		tx.AddTable(table) // in case it has gone since
		tx.DelTable(table)
		have = &snapshot{}
	}
	if len(want.chains) > 0 {
		tx.addFrame(have, want)
		tx.changeRules(have, want)
		tx.changeJumps(have, want)
		tx.removeFrame(have, want)
		tx.renew(have, want)
	}
	k.drain()
	return errors.Join(tx.err, k.socket.SetReadDeadline(time.Now().Add(patience)), firstError(tx.Flush()))
}

// firstError leaves out the refusals that follow from the first, one for each later message.
func firstError(err error) error {
	for e := err; e != nil; e = errors.Unwrap(e) {
		if joined, ok := e.(interface{ Unwrap() []error }); ok { //nolint:errorlint // it walks the chain itself
			return firstError(joined.Unwrap()[0])
		}
	}
	return err
}

func (tx *transaction) note(err error) { tx.err = errors.Join(tx.err, err) }

func chainNamed(name string) *nftables.Chain { return &nftables.Chain{Table: table, Name: name} }

func setNamed(name string) *nftables.Set {
	return &nftables.Set{Table: table, Name: name, HasTimeout: name == liveSet}
}

// addSet numbers the set itself, because the library's counter is shared and has no lock.
func (tx *transaction) addSet(s *nftables.Set) {
	tx.setID++
	if s.ID = tx.setID; s.Anonymous {
		s.Name = "__set%d"
	}
	tx.note(tx.AddSet(s, nil))
}

func (tx *transaction) addElements(s *nftables.Set, elements []nftables.SetElement) {
	// The library refuses to add to an anonymous set. The kernel allows it until a rule uses the set.
	open := *s
	open.Anonymous = false
	for len(elements) > 0 {
		n := min(len(elements), elementsAtOnce)
		if n < len(elements) && elements[n].IntervalEnd {
			n++
		}
		tx.note(tx.SetAddElements(&open, elements[:n]))
		elements = elements[n:]
	}
}

func (tx *transaction) addFrame(have *snapshot, want *layout) {
	if !have.exists {
		tx.AddTable(table)
	}
	for name, s := range want.sets {
		if have.sets[name] == nil {
			s.Table, s.Name = table, name
			tx.addSet(&s.Set)
		}
	}
	var missing []string
	for name := range want.chains {
		if _, ok := have.hooks[name]; !ok {
			missing = append(missing, name)
		}
	}
	slices.Sort(missing)
	for _, name := range missing {
		c := chainNamed(name)
		if at := want.chains[name].hook; at != nil {
			c.Type, c.Hooknum, c.Priority = nftables.ChainTypeFilter, &at.number, &at.priority
		}
		tx.AddChain(c)
	}
}

func (tx *transaction) changeRules(have *snapshot, want *layout) {
	for name, c := range want.chains {
		if have.holds(name, c) {
			continue
		}
		missing := map[string]bool{}
		for _, e := range c.entries {
			missing[e.name] = true
		}
		for _, r := range have.rules[name] {
			if c.via != "" && missing[r.name] {
				delete(missing, r.name)
			} else {
				tx.note(tx.DelRule(&nftables.Rule{Table: table, Chain: chainNamed(name), Handle: r.handle}))
			}
		}
		for _, e := range c.entries {
			if missing[e.name] {
				tx.addRule(name, e)
			}
		}
	}
}

func (tx *transaction) addRule(chain string, e entry) {
	s := &statement{tx: tx}
	e.write(s)
	comment := e.name
	if e.about != nil {
		comment += " " + e.about.String()
	}
	if len(comment) > mostComment {
		comment = strings.ToValidUTF8(comment[:mostComment-3], "") + "..."
	}
	tx.AddRule(&nftables.Rule{Table: table, Chain: chainNamed(chain), Exprs: s.exprs, UserData: userdata.AppendString(nil, userdata.TypeComment, comment)})
}

func (tx *transaction) changeJumps(have *snapshot, want *layout) {
	for name, s := range want.sets {
		var stale, missing []nftables.SetElement
		for key, chain := range have.sets[name] {
			if wanted, ok := s.jumps[key]; !ok || wanted != chain {
				stale = append(stale, nftables.SetElement{Key: []byte(key)})
			}
		}
		for key, chain := range s.jumps {
			if have.sets[name][key] != chain {
				missing = append(missing, nftables.SetElement{Key: []byte(key), VerdictData: jump(chain)})
			}
		}
		for some := range slices.Chunk(stale, elementsAtOnce) {
			tx.note(tx.SetDeleteElements(setNamed(name), some))
		}
		tx.addElements(setNamed(name), missing)
	}
}

// removeFrame goes by what refers to what: rules to maps, and both to chains.
func (tx *transaction) removeFrame(have *snapshot, want *layout) {
	var orphans []string
	for name := range have.hooks {
		if want.chains[name] == nil {
			orphans = append(orphans, name)
			tx.FlushChain(chainNamed(name))
		}
	}
	for name := range have.sets {
		if want.sets[name] == nil {
			tx.DelSet(setNamed(name))
		}
	}
	for _, name := range orphans {
		tx.DelChain(chainNamed(name))
	}
}

// renew refills the set of live orders, since deleting one element fails if it has just expired.
func (tx *transaction) renew(have *snapshot, want *layout) {
	near := func(a, b time.Time) bool { return a.Sub(b).Abs() < expirySlack }
	if want.sets[liveSet] == nil || maps.EqualFunc(have.expires, want.expires, near) {
		return
	}
	var elements []nftables.SetElement
	for id, at := range want.expires {
		// A timeout of less than a tick would mean none.
		elements = append(elements, nftables.SetElement{Key: liveKey(id), Timeout: max(time.Until(at), 10*time.Millisecond), Comment: id})
	}
	tx.FlushSet(setNamed(liveSet))
	tx.addElements(setNamed(liveSet), elements)
}
