package mine

import (
	"net/netip"
	"slices"

	"github.com/weir/weir/internal/traffic"
)

// maxRegulars is how many peers a limit spares.
const maxRegulars = 256

// spareRegulars excepts from a limit the peers that use what it matches. Under a limit they would
// get through no more often than the flood does, and that is what an attacker who imitates them wants.
func (m *miner) spareRegulars(d *finding, ts *terms) {
	if len(ts[source]) > 0 { // those are strangers, or proven to attack
		return
	}
	f, service := d.family, *ts
	service[length], service[ttl], service[window], service[payload] = nil, nil, nil, nil
	counts := map[traffic.Addr]int{}
	for row := range f.spared.matching(&service).all() {
		if a := f.spared.samples[row].Src; a.Is4() == f.target.Addr().Is4() {
			counts[a]++
		}
	}
	regulars := heavyHitters(counts, sourceLevels(f.target)[:1], 1)
	spared := map[traffic.Addr]bool{}
	for _, r := range regulars[:min(len(regulars), maxRegulars)] {
		d.match.Except, spared[r.addr] = append(d.match.Except, r.prefix()), true
	}
	slices.SortFunc(d.match.Except, netip.Prefix.Compare)
	forged := rowsWhere(len(f.attack.samples), func(row int) bool { return spared[f.attack.samples[row].Src] })
	rest := d.attack.without(forged)
	if rest.count() < d.attack.count()/2 {
		d.note = "the flood has the addresses of regular peers, and weir does not cut those off"
	}
	d.attack = rest
}
