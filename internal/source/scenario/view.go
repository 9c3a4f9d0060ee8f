package scenario

import (
	"cmp"
	"fmt"
)

// View is how a sensor's sight of the traffic falls short. Its fields are those of Options.
type View struct {
	Sample       int     `json:"sample,omitempty"`
	InboundOnly  bool    `json:"inbound_only,omitempty"`
	ReplyLoss    float64 `json:"reply_loss,omitempty"`
	OutboundLoss float64 `json:"outbound_loss,omitempty"`
	LossByFlow   bool    `json:"loss_by_flow,omitempty"`
	SnapLen      int     `json:"snap_len,omitempty"`
}

func (v View) check() error {
	switch {
	case v.Sample < 0 || v.Sample > thinnestSample:
		return fmt.Errorf("sample is %d, not between 1 and %d", v.Sample, thinnestSample)
	case v.SnapLen != 0 && (v.SnapLen < ethernetLen || v.SnapLen > longestFrame):
		return fmt.Errorf("snap length is %d, not between %d and %d", v.SnapLen, ethernetLen, longestFrame)
	}
	for _, share := range []float64{v.ReplyLoss, v.OutboundLoss} {
		if !(share >= 0 && share <= 1) {
			return fmt.Errorf("a loss of %v is not between 0 and 1", share)
		}
	}
	return nil
}

// lens applies a view's losses. Sampling is left to the source, which can skip ahead.
type lens struct {
	View
	dice dice
	key  uint64
}

func newLens(v View, seed uint64) lens {
	d := newDice(seed, "view")
	return lens{v, d, d.Uint64()}
}

func (l *lens) sees(p *packet) bool {
	kept := 1.0
	if p.reply {
		kept *= 1 - l.ReplyLoss
	}
	switch {
	case p.inbound:
	case l.InboundOnly:
		return false
	default:
		kept *= 1 - l.OutboundLoss
	}
	switch {
	case kept == 1:
		return true
	case l.LossByFlow:
		return fraction(hash(l.key, p.flow())) < kept
	}
	return l.dice.chance(kept)
}

func (v View) snap(frame []byte) []byte {
	return frame[:min(len(frame), cmp.Or(v.SnapLen, longestFrame))]
}
