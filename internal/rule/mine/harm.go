package mine

import (
	"net/netip"
	"slices"

	"github.com/weir/weir/internal/traffic"
)

// The most that all drop rules together may match of each group of legitimate packets.
const (
	totalBound   = 0.0005 // half of the 0.1% promised, since samples miss things
	serviceBound = 0.01
	peerBound    = 0.05
)

const (
	// regular is how many samples make a service or a peer more than a stray packet.
	regular = 3
	// holdOutFrom is the number of peacetime samples of which half can show a share below 0.1%.
	holdOutFrom = 6000
)

// witness is a legitimate sample.
type witness struct {
	*traffic.Sample
	peacetime, heldOut bool
}

// weight takes a sample without one as a single packet.
func (w witness) weight() float64 {
	if w.Weight > 0 {
		return float64(w.Weight)
	}
	return 1
}

// mass sums up witnesses.
type mass struct {
	samples         int
	weight, squares float64
}

func (m *mass) add(weight float64) {
	m.samples++
	m.weight += weight
	m.squares += weight * weight
}

func (m mass) shareOf(whole mass) float64 {
	if whole.samples == 0 {
		return 0
	}
	return m.weight / whole.weight
}

// effective is the number of equal samples that would tell as much (Kish).
func (m mass) effective() float64 { return m.weight * m.weight / m.squares }

// totals is the mass of some witnesses, and of those among them from peacetime and held out.
type totals struct{ all, peacetime, heldOut mass }

func (t *totals) add(w witness) {
	t.all.add(w.weight())
	if w.peacetime {
		t.peacetime.add(w.weight())
	}
	if w.heldOut {
		t.heldOut.add(w.weight())
	}
}

// shareOf also looks at peacetime alone: bystanders lack the packets that look like the attack.
func (t totals) shareOf(whole totals) float64 {
	return max(t.all.shareOf(whole.all), t.peacetime.shareOf(whole.peacetime))
}

// service is a protocol and the port that is not the client's, or an ICMP type.
type service struct {
	port     uint16
	protocol uint8
	inbound  bool // the target serves it, rather than uses it
	opening  bool // losing these few packets loses whole connections
}

func serviceOf(s *traffic.Sample) service {
	v := service{protocol: s.Proto, port: min(s.SrcPort, s.DstPort), inbound: s.DstPort < s.SrcPort}
	if s.IsICMP() {
		v.port = uint16(s.ICMPType)
	}
	if s.TCPFlags&traffic.SYN != 0 {
		v.opening, v.inbound, v.port = true, s.TCPFlags&traffic.ACK == 0, s.SrcPort
		if v.inbound {
			v.port = s.DstPort
		}
	}
	return v
}

// ledger knows the legitimate traffic, and what of it the drop rules so far have taken.
type ledger struct {
	witnesses [numKinds][]witness // in the order of each family's spared rows
	totals    totals
	lost      []witness
	peeked    bool // the held-out samples have shaped a rule, so they no longer test one

	services map[service]mass // these two are counted when first needed
	peers    map[traffic.Addr]mass
}

func newLedger(p *Problem) *ledger {
	l := &ledger{}
	isForTarget := inside(p.Target)
	for period, samples := range [][]traffic.Sample{p.Peacetime, p.Bystanders} {
		for i := range samples {
			s := &samples[i]
			if !isForTarget(s.Dst) {
				continue
			}
			// Multiplying by the golden ratio keeps the split out of step with periodic traffic.
			w := witness{s, period == 0, period == 0 && len(samples) >= holdOutFrom && uint32(i)*0x9e3779b9>>31 == 1}
			k := kindOf(s)
			if l.witnesses[k] == nil {
				l.witnesses[k] = make([]witness, 0, len(samples)-i)
			}
			l.witnesses[k] = append(l.witnesses[k], w)
			l.totals.add(w)
		}
	}
	return l
}

// inside returns a test for membership of the prefix.
func inside(p netip.Prefix) func(traffic.Addr) bool {
	prefix := traffic.PrefixFrom(p)
	return prefix.Contains
}

func (l *ledger) sum(k kind, rows bitset) totals {
	var t totals
	for row := range rows.all() {
		t.add(l.witnesses[k][row])
	}
	return t
}

// with returns what would be lost with these rows, or false if that is too much in total.
func (l *ledger) with(k kind, rows bitset) ([]witness, bool) {
	var t totals
	for _, w := range l.lost {
		t.add(w)
	}
	lost := slices.Clip(l.lost)
	for row := range rows.all() {
		if w := l.witnesses[k][row]; !slices.Contains(l.lost, w) {
			lost = append(lost, w)
			if t.add(w); t.shareOf(l.totals) > totalBound {
				return nil, false
			}
		}
	}
	return lost, true
}

// tolerates reports whether the rows can be dropped on top of what is lost already.
func (l *ledger) tolerates(k kind, rows bitset) bool {
	lost, ok := l.with(k, rows)
	if !ok || len(lost) == len(l.lost) {
		return ok
	}
	if l.services == nil {
		l.services, l.peers = massBy(serviceOf, l.witnesses[:]...), massBy(peerOf, l.witnesses[:]...)
	}
	return bounded(massBy(serviceOf, lost), l.services, serviceBound) && bounded(massBy(peerOf, lost), l.peers, peerBound)
}

func peerOf(s *traffic.Sample) traffic.Addr { return s.Src }

func massBy[K comparable](key func(*traffic.Sample) K, lists ...[]witness) map[K]mass {
	groups := map[K]mass{}
	for _, list := range lists {
		for _, w := range list {
			k := key(w.Sample)
			m := groups[k]
			m.add(w.weight())
			groups[k] = m
		}
	}
	return groups
}

func bounded[K comparable](lost, groups map[K]mass, bound float64) bool {
	for k, m := range lost {
		if whole := groups[k]; whole.samples >= regular && m.shareOf(whole) > bound {
			return false
		}
	}
	return true
}

// collateral estimates the share of legitimate packets that a rule with these hits matches.
func (l *ledger) collateral(hits totals) (share *float64, isBound bool) {
	if l.totals.peacetime.samples == 0 {
		return nil, false
	}
	estimate, judges := hits.shareOf(l.totals), l.totals.peacetime
	if l.totals.heldOut.samples > 0 && !l.peeked {
		judges = l.totals.heldOut
		estimate = max(estimate, hits.heldOut.shareOf(judges))
	}
	if hits.all.samples == 0 {
		estimate = min(1, 3/judges.effective())
	}
	return &estimate, hits.all.samples == 0
}
