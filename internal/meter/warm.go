package meter

import (
	"math"
	"net/netip"
)

const warmAtOnce = 32

// warm reads what counting the packets will, in loops whose misses in the cache overlap. One at
// a time, they would be most of the cost of a packet to a network with many hosts.
func (m *Meter) warm(packets []packet) {
	if len(packets) < 2 || packets[0].Dst == packets[len(packets)-1].Dst {
		return
	}
	var buckets [warmAtOnce]*indexBucket
	var tags [warmAtOnce]uint16
	var sum uint32
	for i := range packets {
		p := &packets[i]
		k := targetKey{addr: p.Dst, length: 128}
		if !m.IsOwn(p.Dst) {
			k.addr = p.Src // if it proves anything, that is counted there
		}
		buckets[i], tags[i] = m.targets.slot(k)
	}
	for i := range packets {
		slot, _ := m.proofs.slot(packets[i].key)
		sum += uint32(buckets[i].tags[0]) + uint32(*slot)
	}
	var ids [warmAtOnce]targetID
	for i := range packets {
		for way, tag := range &buckets[i].tags {
			if tag == tags[i] {
				ids[i] = buckets[i].ids[way]
			}
		}
	}
	for i := range packets {
		t := m.targets.at(ids[i])
		sum += uint32(t.parent) + t.counts.Signals[packets[i].verdict.Signal].Packets
	}
	m.warmth = sum
}

// Reserve makes the system provide now the memory that traffic to the networks will need, and not
// amid a flood. It is for a meter that has seen nothing.
func (m *Meter) Reserve(networks []netip.Prefix) {
	hosts := 1.0
	for _, p := range networks {
		hosts += math.Exp2(float64(p.Addr().BitLen() - p.Bits()))
	}
	n := int(min(hosts, MaxTargets/2))
	clear(m.targets.all[:n])
	clear(m.targets.baselines[:n])
	clear(m.proofs[:])
	clear(m.reservoir.samples[:reservoirSize])
}
