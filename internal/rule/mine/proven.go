package mine

import (
	"maps"
	"slices"

	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/traffic"
)

const (
	// maxSources is the most prefixes in one rule.
	maxSources = 256
	// repeats is how many samples make a repeat source.
	repeats = 2
)

// mineProvenSources blocks the repeat sources from the attacked service, whatever they send.
func (m *miner) mineProvenSources(f *family) {
	ts := terms{dstPort: m.attackedPorts(f)}
	if len(ts[dstPort]) == 0 {
		return
	}
	var clients []witness
	for row := range f.spared.matching(&ts).all() {
		clients = append(clients, m.ledger.witnesses[tcp][row])
	}
	counts, levels := f.connectedSenders(f.attack.matching(&ts)), sourceLevels(f.target)
	strangers, known := sortOut(heavyHitters(counts, levels[:1], repeats), clients)
	if len(strangers) > maxSources {
		strangers = bySite(strangers, counts, levels[1], clients)
	}

	ts[source] = chosen
	try := func(senders []sender, action rule.Action, note string) {
		senders = m.needed(senders)
		f.chooseSources(senders)
		if len(senders) == 0 || f.attack.matching(&ts).and(f.left).count() < m.minGain {
			return
		}
		found := m.accept(f, &ts, action, note)
		for _, s := range senders {
			if s.count == repeats { // with any one sample fewer, it would not be listed
				found.lucky += s.count
			}
		}
	}
	for batch := range slices.Chunk(strangers, maxSources) {
		if m.wantsDrop() {
			try(batch, rule.Drop, "the sources finished TCP handshakes, so they are not spoofed")
		}
	}
	if m.wantsLimit() {
		// These may be proxies or NATs with honest users behind them.
		try(known, rule.RateLimit, cannotSeparate+": the same sources send both")
	}
}

// needed cuts off the senders that the excess does not account for. They are the lightest, and
// so the likeliest to be ordinary clients.
func (m *miner) needed(senders []sender) []sender {
	n := 0
	for left := m.uncovered(); left > 0 && n < min(len(senders), maxSources); n++ {
		left -= float64(senders[n].count)
	}
	return senders[:n]
}

// connectedSenders counts the sources of the rows, but for those that never sent an ACK: they
// may belong to a spoofed SYN flood that runs alongside.
func (f *family) connectedSenders(rows bitset) map[traffic.Addr]int {
	counts, _ := f.senders(rows, len(f.attack.samples))
	connected := map[traffic.Addr]bool{}
	for row := range rows.all() {
		if s := f.attack.samples[row]; s.TCPFlags&traffic.ACK != 0 {
			connected[s.Src] = true
		}
	}
	maps.DeleteFunc(counts, func(a traffic.Addr, _ int) bool { return !connected[a] })
	return counts
}

// bySite shortens a long list: a prefix that holds many of the counted sources, and none of the
// clients, replaces its hosts.
func bySite(hosts []sender, counts map[traffic.Addr]int, bits uint8, clients []witness) []sender {
	const crowd = 4
	members := map[traffic.Addr]int{}
	for a := range counts {
		members[a.Mask(bits)]++
	}
	sites, _ := sortOut(heavyHitters(members, []uint8{bits}, crowd), clients)
	place := map[traffic.Addr]int{}
	for i := range sites {
		place[sites[i].addr], sites[i].count = i, 0
	}
	for _, h := range hosts {
		if i, ok := place[h.addr.Mask(bits)]; ok {
			sites[i].count += h.count
		} else {
			sites = append(sites, h)
		}
	}
	slices.SortStableFunc(sites, func(a, b sender) int { return b.count - a.count })
	return sites
}
