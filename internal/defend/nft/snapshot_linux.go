package nft

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/userdata"
	"golang.org/x/sys/unix"
)

// snapshot is the table as the kernel has it.
type snapshot struct {
	generation uint64
	exists     bool
	// disabled is set if the table is dormant, or a chain's policy is to drop.
	disabled bool
	hooks    map[string]*hook // of every chain; nil unless it is a base chain
	rules    map[string][]installed
	sets     map[string]map[string]string // of a verdict map, its chains by key
	expires  map[string]time.Time
}

// installed is a rule in the kernel.
type installed struct {
	// name is empty if the rule has been altered.
	name           string
	handle         uint64
	digest         uint32 // of its expressions, without the counts
	packets, bytes uint64
}

// snapshot reads the table. If no transaction has been made since last, it returns that, or with
// counts a copy that has the counts and times of now.
func (k *kernel) snapshot(last *snapshot, counts bool) (*snapshot, error) {
	const attempts = 5
	for range attempts {
		generation, err := k.generation()
		if err != nil {
			return nil, fmt.Errorf("read nftables: %w", err)
		}
		s := &snapshot{generation: generation}
		switch {
		case last == nil || last.generation != generation:
			err = k.readFrame(s)
		case !counts:
			return last, nil
		default:
			*s = *last
		}
		if s.exists {
			err = errors.Join(err, k.readRules(s), k.readLive(s))
		}
		after, failed := k.generation()
		if err = errors.Join(err, failed); err != nil {
			return nil, fmt.Errorf("read nftables: %w", err)
		}
		if after == generation {
			s.disownAltered(last)
			return s, nil
		}
	}
	return nil, errors.New("read nftables: another program keeps changing the ruleset")
}

// disownAltered finds the rules that were replaced in place, which keeps their handles.
func (s *snapshot) disownAltered(last *snapshot) {
	if last == nil {
		return
	}
	for chain, rules := range s.rules {
		before := last.rules[chain]
		for i, r := range rules {
			at := i
			if at >= len(before) || before[at].handle != r.handle {
				at = slices.IndexFunc(before, func(b installed) bool { return b.handle == r.handle })
			}
			if at >= 0 && (before[at].name == "" || before[at].name == r.name && before[at].digest != r.digest) {
				rules[i].name = ""
			}
		}
	}
}

func (k *kernel) readFrame(s *snapshot) error {
	s.hooks, s.sets = map[string]*hook{}, map[string]map[string]string{}
	err := k.list(unix.NFT_MSG_GETTABLE, "", func(a attributes) {
		s.exists, s.disabled = true, a.get(unix.NFTA_TABLE_FLAGS).number()&unix.NFT_TABLE_F_DORMANT != 0
	})
	if !s.exists {
		return err
	}
	err = errors.Join(err, k.list(unix.NFT_MSG_GETCHAIN, "", func(a attributes) {
		var at *hook
		if h := a.get(unix.NFTA_CHAIN_HOOK); h != nil {
			at = &hook{nftables.ChainHook(h.get(unix.NFTA_HOOK_HOOKNUM).number()), nftables.ChainPriority(h.get(unix.NFTA_HOOK_PRIORITY).number())}
			s.disabled = s.disabled || a.get(unix.NFTA_CHAIN_POLICY).number() != uint64(nftables.ChainPolicyAccept)
		}
		s.hooks[a.get(unix.NFTA_CHAIN_NAME).text()] = at
	}))
	var verdictMaps []string
	err = errors.Join(err, k.list(unix.NFT_MSG_GETSET, "", func(a attributes) {
		if name, flags := a.get(unix.NFTA_SET_NAME).text(), a.get(unix.NFTA_SET_FLAGS).number(); flags&unix.NFT_SET_ANONYMOUS == 0 {
			s.sets[name] = map[string]string{}
			if flags&unix.NFT_SET_MAP != 0 {
				verdictMaps = append(verdictMaps, name)
			}
		}
	}))
	for _, name := range verdictMaps {
		err = errors.Join(err, k.elements(name, func(key []byte, a attributes) {
			s.sets[name][string(key)] = a.get(unix.NFTA_SET_ELEM_DATA).get(unix.NFTA_DATA_VERDICT).get(unix.NFTA_VERDICT_CHAIN).text()
		}))
	}
	return err
}

func (k *kernel) elements(set string, visit func(key []byte, element attributes)) error {
	return k.list(unix.NFT_MSG_GETSETELEM, set, func(a attributes) {
		for _, element := range a.get(unix.NFTA_SET_ELEM_LIST_ELEMENTS).all() {
			visit(element.get(unix.NFTA_SET_ELEM_KEY).get(unix.NFTA_DATA_VALUE), element)
		}
	})
}

func (k *kernel) readLive(s *snapshot) error {
	s.expires = map[string]time.Time{}
	return k.elements(liveSet, func(key []byte, a attributes) {
		if len(key) == 8 {
			id := fmt.Sprintf("%04x%08x", binary.NativeEndian.Uint32(key), binary.NativeEndian.Uint32(key[4:]))
			s.expires[id] = time.Now().Add(time.Duration(a.get(unix.NFTA_SET_ELEM_EXPIRATION).number()) * time.Millisecond)
		}
	})
}

func (k *kernel) readRules(s *snapshot) error {
	s.rules = map[string][]installed{}
	return k.list(unix.NFT_MSG_GETRULE, "", func(a attributes) {
		chain := a.get(unix.NFTA_RULE_CHAIN).text()
		s.rules[chain] = append(s.rules[chain], parseRule(a))
	})
}

func parseRule(a attributes) installed {
	r := installed{handle: a.get(unix.NFTA_RULE_HANDLE).number()}
	// A comment is a type, a length and the text.
	if data := a.get(unix.NFTA_RULE_USERDATA); len(data) > 2 && data[0] == byte(userdata.TypeComment) {
		name, _, _ := bytes.Cut(data[2:], []byte(" "))
		r.name = attributes(name).text()
	}
	for _, e := range a.get(unix.NFTA_RULE_EXPRESSIONS).all() {
		if string(e.get(unix.NFTA_EXPR_NAME)) == "counter\x00" {
			counts := e.get(unix.NFTA_EXPR_DATA)
			r.packets, r.bytes = counts.get(unix.NFTA_COUNTER_PACKETS).number(), counts.get(unix.NFTA_COUNTER_BYTES).number()
		} else {
			r.digest = crc32.Update(r.digest, crc32.IEEETable, e)
		}
	}
	return r
}

// holds reports whether a chain has exactly its entries, in sequence.
func (s *snapshot) holds(name string, c *chain) bool {
	return slices.EqualFunc(s.rules[name], c.entries, func(r installed, e entry) bool { return r.name == e.name })
}

// unsound reports whether the table differs from the layout in a way that only making it anew mends.
func (s *snapshot) unsound(l *layout) bool {
	for name, at := range s.hooks {
		if c := l.chains[name]; c != nil && ((at == nil) != (c.hook == nil) || at != nil && *at != *c.hook) {
			return true
		}
	}
	return s.disabled
}

// lacking returns the IDs of the layout's orders whose rules are gone, or that no packet reaches.
func (s *snapshot) lacking(l *layout) map[string]bool {
	broken := s.unsound(l)
	for name, c := range l.chains {
		broken = broken || c.via == "" && !s.holds(name, c)
	}
	ids := map[string]bool{}
	for name, c := range l.chains {
		if c.via == "" {
			continue
		}
		cut := broken || s.sets[c.via][c.key] != name
		if !cut && s.holds(name, c) {
			continue
		}
		for _, e := range c.entries {
			if cut || !slices.ContainsFunc(s.rules[name], func(r installed) bool { return r.name == e.name }) {
				ids[e.name] = true
			}
		}
	}
	return ids
}
