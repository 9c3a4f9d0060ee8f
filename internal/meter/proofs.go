package meter

import "github.com/weir/weir/internal/flow"

// proofs remembers what the latest flows went on to prove, so that a packet that was doubtful
// when it was sampled can be judged in hindsight. A slot is a tag and the bits below.
type proofs [1 << 20]uint16

const (
	provedOpening uint16 = 1 << iota
	provedTwoWay
	provedData
	relapsed
	proofBits = provedOpening | provedTwoWay | provedData | relapsed
)

// relapses are signals that take back a proof for good. A flood on one five-tuple passes a test by chance
// now and then, or gets one answer.
var relapses = flow.SetOf(flow.StrayACK, flow.StrayData, flow.StrayFIN, flow.Datagram, flow.Reflected)

func (ps *proofs) slot(k flow.Key) (slot *uint16, tag uint16) {
	return &ps[k>>44], uint16(k>>24) &^ proofBits
}

func (ps *proofs) note(k flow.Key, v flow.Verdict) {
	slot, tag := ps.slot(k)
	switch {
	case v.Proves != 0:
		*slot = tag | provedOpening
		if v.Has(flow.TwoWay) {
			*slot |= provedTwoWay
		}
		if v.Proves == flow.Handshake {
			*slot |= provedData
		}
	case relapses.Has(v.Signal) && !v.Has(flow.Opens) && *slot&^proofBits == tag:
		*slot = tag | relapsed
	}
}

// Vindicated reports whether a packet that came with this signal has since proved ordinary. It is
// false for signals that nothing proves, and for flows that have been forgotten.
func (m *Meter) Vindicated(k flow.Key, s flow.Signal) bool {
	var needed uint16
	switch s {
	case flow.SYN, flow.BareSYN, flow.SYNACK, flow.StrayACK, flow.StrayData, flow.StrayFIN, flow.QUICInitial, flow.Datagram:
		needed = provedOpening
	case flow.Stream, flow.Reflected:
		needed = provedTwoWay
	case flow.Handshake:
		needed = provedData
	}
	slot, tag := m.proofs.slot(k)
	return *slot&^proofBits == tag && *slot&needed != 0
}
