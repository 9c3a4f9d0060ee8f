package threshold

import (
	"math"
	"net/netip"

	"github.com/weir/weir/internal/traffic"
)

// The quantities that a rule can limit.
const (
	packets = iota
	bits
	flows
	quantities
)

type counts [quantities]float64

func (c *counts) add(o *counts) {
	for q := range c {
		c[q] += o[q]
	}
}

// raise makes each count at least the other's.
func (c *counts) raise(o *counts) {
	for q := range c {
		c[q] = max(c[q], o[q])
	}
}

func (c *counts) exceeds(limits *counts) bool {
	return c[packets] > limits[packets] || c[bits] > limits[bits] || c[flows] > limits[flows]
}

// estimate is counts from a weighted sample, with their variances.
type estimate struct{ counts, variance counts }

func (e *estimate) add(o *estimate) {
	e.counts.add(&o.counts)
	e.variance.add(&o.variance)
}

// sigmas keeps a host a tenth under its limit from breaking it by luck more than once in years.
const sigmas = 4

// surelyExceeds reports whether the mean over some seconds is above a limit by more than sampling explains.
func (e *estimate) surelyExceeds(limits *counts, seconds int64) bool {
	for q, limit := range limits {
		if e.counts[q]-limit*float64(seconds) > sigmas*math.Sqrt(e.variance[q]) {
			return true
		}
	}
	return false
}

// sighting is one packet, as seen from its own host.
type sighting struct {
	estimate
	at         int64
	host, peer traffic.Addr
	network    netip.Prefix // of the host's group, if it has one
	vectors    uint16
	proto      uint8
}

// majority is a Boyer-Moore vote: the leader has had at least as many packets as it has votes.
type majority[T comparable] struct {
	leader T
	votes  float64
}

func (m *majority[T]) add(v T, weight float64) {
	if v == m.leader {
		m.votes += weight
	} else if m.votes -= weight; m.votes < 0 {
		m.leader, m.votes = v, -m.votes
	}
}

// tally is what a rule has counted of one host, or in total.
type tally struct {
	estimate
	first int64
	peer  majority[traffic.Addr]
	proto majority[uint8]
}

func (t *tally) count(s *sighting) {
	if t.counts[packets] == 0 {
		t.first = s.at
	}
	t.add(&s.estimate)
	t.peer.add(s.peer, s.counts[packets])
	t.proto.add(s.proto, s.counts[packets])
}

// maxShares is how many networks a total is broken down by. One that stands out comes early.
const maxShares = 1024

// shares are the packets of a total by network. Hosts in no group go by their /24 or /48.
type shares map[netip.Prefix]share

type share struct {
	packets float64
	name    netip.Prefix // the network, or as little of the block as holds the hosts seen
}

func (all shares) count(s *sighting) {
	key, name := s.network, s.network
	if !key.IsValid() {
		name = hostPrefix(s.host)
		key = netip.PrefixFrom(name.Addr(), 48-24*int(bit(s.host.Is4()))).Masked()
	}
	sh, ok := all[key]
	if !ok {
		if len(all) >= maxShares {
			return
		}
		sh.name = name
	}
	for !sh.name.Contains(name.Addr()) {
		sh.name = netip.PrefixFrom(sh.name.Addr(), sh.name.Bits()-1).Masked()
	}
	sh.packets += s.counts[packets]
	all[key] = sh
}

// leader returns the key of the largest share. The holder keeps its place against near equals.
func (all shares) leader(holder netip.Prefix) netip.Prefix {
	most := 1.25 * all[holder].packets
	for key, sh := range all {
		if sh.packets > most || sh.packets == most && key.Compare(holder) < 0 {
			holder, most = key, sh.packets
		}
	}
	return holder
}

func hostPrefix(a traffic.Addr) netip.Prefix {
	addr := a.Netip()
	return netip.PrefixFrom(addr, addr.BitLen())
}
