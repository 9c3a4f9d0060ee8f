package nft

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/rule"
)

const (
	liveSet     = "live"
	sparedChain = "spared"
	// beforeDefrag is ahead of the joining of fragments, at -400.
	beforeDefrag = -450
	idLen        = 12
)

var table = &nftables.Table{Family: nftables.TableFamilyINet, Name: "weir"}

// layout is the table as it should be. Each stage of a packet's way has a verdict map for each
// length of prefix in use, which leads to a chain with the orders for one destination. So nested
// prefixes all apply, and a packet meets only the orders for its own destination.
type layout struct {
	chains map[string]*chain
	sets   map[string]*set
	// expires is by order's ID, and is kept in liveSet.
	expires map[string]time.Time
}

type hook struct {
	number   nftables.ChainHook
	priority nftables.ChainPriority
}

type chain struct {
	hook    *hook
	entries []entry
	// via and key are the map and the element that lead to a chain of orders. Its entries may be
	// in any sequence, and hold counts. Other chains have no state, and are rewritten whole.
	via, key string
}

// entry is a rule that is known by its name, the first word of its comment. It is written only if it is missing.
type entry struct {
	name  string
	about fmt.Stringer
	write func(*statement)
}

type set struct {
	nftables.Set
	// jumps are a verdict map's chains by key.
	jumps map[string]string
	// lookup is the rule that consults a verdict map.
	lookup entry
}

// newLayout has no chain if there is nothing to do. With linger, it keeps what proxied connections need.
func newLayout(orders []defend.Order, spared []rule.Match, linger bool) *layout {
	l := &layout{chains: map[string]*chain{}, sets: map[string]*set{}, expires: map[string]time.Time{}}
	if linger {
		l.addCookies()
	}
	if len(orders) == 0 {
		return l
	}
	l.sets[liveSet] = &set{Set: nftables.Set{HasTimeout: true, KeyType: nftables.MustConcatSetType(nftables.TypeMark, nftables.TypeMark)}}
	for i := range orders {
		o := &orders[i]
		l.expires[o.ID] = o.Expires
		if o.Action == rule.SYNProxy {
			l.addProxy(o)
		} else {
			l.place(string(o.Action), o, func(s *statement) { s.filter(o.Rule) })
		}
	}
	l.chains[sparedChain] = &chain{entries: spare(spared)}
	l.addStages("filter", &hook{unix.NF_INET_PRE_ROUTING, beforeDefrag}, string(rule.Drop), string(rule.RateLimit))
	l.hookProxies()
	return l
}

func spare(matches []rule.Match) (entries []entry) {
	for _, m := range matches {
		sum := sha256.Sum256([]byte(rule.Rule{Match: m}.Nftables()))
		entries = append(entries, entry{"spare-" + hex.EncodeToString(sum[:6]), m, func(s *statement) {
			s.match(&m)
			s.add(&expr.Verdict{Kind: expr.VerdictAccept})
		}})
	}
	return entries
}

// place gives an order a rule in a stage. The rule goes on to act only while the order is live.
func (l *layout) place(stage string, o *defend.Order, act func(*statement)) {
	dst := o.Dst.Masked()
	f, bits := familyOf(dst), strconv.Itoa(dst.Bits())
	name := stage + "_" + strings.ReplaceAll(dst.Addr().String(), ":", ".") + "_" + bits
	c := l.chains[name]
	if c == nil {
		c = &chain{via: stage + "_" + f.name + "_" + bits, key: string(dst.Addr().AsSlice())}
		l.chains[name] = c
		if l.sets[c.via] == nil {
			l.sets[c.via] = &set{
				Set:   nftables.Set{IsMap: true, KeyType: f.address, DataType: nftables.TypeVerdict},
				jumps: map[string]string{},
				lookup: entry{name: c.via, write: func(s *statement) {
					s.add(meta(expr.MetaKeyNFPROTO), equals(f.number))
					s.prefixOf(f, f.dst, dst.Bits())
					s.add(&expr.Lookup{SourceRegister: register, SetName: c.via, IsDestRegSet: true, DestRegister: unix.NFT_REG_VERDICT})
				}},
			}
		}
		l.sets[c.via].jumps[c.key] = name
	}
	c.entries = append(c.entries, entry{o.ID, &o.Rule, func(s *statement) {
		s.match(&o.Match)
		s.whileLive(o.ID)
		act(s)
	}})
}

// addStages adds a base chain that takes all but spared packets through the stages, if any has an order.
func (l *layout) addStages(name string, at *hook, stages ...string) {
	entries := []entry{{name: sparedChain, write: func(s *statement) { s.add(jump(sparedChain)) }}}
	sets := slices.Sorted(maps.Keys(l.sets))
	for _, stage := range stages {
		for _, name := range sets {
			if strings.HasPrefix(name, stage+"_") {
				entries = append(entries, l.sets[name].lookup)
			}
		}
	}
	if len(entries) > 1 {
		l.chains[name] = &chain{hook: at, entries: entries}
	}
}

func jump(chain string) *expr.Verdict { return &expr.Verdict{Kind: expr.VerdictJump, Chain: chain} }

// liveKey is an ID as two marks, which nft lists with the ID's own digits.
func liveKey(id string) []byte {
	n, _ := strconv.ParseUint(id, 16, 64) // Apply has checked it
	return binary.NativeEndian.AppendUint32(binary.NativeEndian.AppendUint32(nil, uint32(n>>32)), uint32(n))
}

// whileLive looks the ID up in liveSet. nft has no way to write a constant as a key, so it is
// the packet's mark with every bit replaced.
func (s *statement) whileLive(id string) {
	key := liveKey(id)
	for i, reg := range []uint32{register, unix.NFT_REG32_01} {
		s.add(&expr.Meta{Key: expr.MetaKeyMARK, Register: reg},
			&expr.Bitwise{SourceRegister: reg, DestRegister: reg, Len: 4, Mask: make([]byte, 4), Xor: key[4*i : 4*i+4]})
	}
	s.add(&expr.Lookup{SourceRegister: register, SetName: liveSet})
}

func (s *statement) filter(r rule.Rule) {
	switch {
	case r.LimitBPS > 0: // the kernel allows a burst of one second's bytes, and no less
		s.add(&expr.Limit{Type: expr.LimitTypePktBytes, Rate: r.LimitBPS / 8, Unit: expr.LimitTimeSecond, Over: true})
	case r.LimitPPS > 0:
		s.add(&expr.Limit{Type: expr.LimitTypePkts, Rate: r.LimitPPS, Unit: expr.LimitTimeSecond, Over: true, Burst: uint32(max(r.LimitPPS/10, 1))})
	}
	s.add(&expr.Counter{}, &expr.Verdict{Kind: expr.VerdictDrop})
}
