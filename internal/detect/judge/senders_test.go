package judge

import (
	"maps"
	"testing"

	"github.com/weir/weir/internal/traffic"
)

func TestMergedSendersAreCappedAndAlwaysTheSame(t *testing.T) {
	merge := func() senders {
		d := dossier{senders: senders{}}
		for host := range uint32(4) {
			o := dossier{senders: senders{}}
			for i := range uint32(5000) {
				o.senders.add(traffic.AddrFrom4(host<<16|i), conduct{hostile: 2}, maxSenders)
			}
			d.absorb(&o)
		}
		return d.senders
	}
	first := merge()
	if same := maps.Equal(first, merge()); !same || len(first) > maxSenders {
		t.Errorf("%d senders, and the same twice: %t", len(first), same)
	}
}
