package mine

import (
	"slices"

	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/traffic"
)

// mineCulprits blocks the culprits from the attacked service, whatever they send.
func (m *miner) mineCulprits(f *family) {
	ts := terms{dstPort: m.attackedPorts(f)}
	if len(ts[dstPort]) == 0 {
		return
	}
	var clients []witness
	for row := range f.spared.matching(&ts).all() {
		clients = append(clients, m.ledger.witnesses[tcp][row])
	}
	counts, levels := m.problem.Culprits, sourceLevels(f.target)
	strangers, known := sortOut(heavyHitters(counts, levels[:1], 1), clients)
	if len(strangers) > (maxRules-1)*rule.MaxSources {
		strangers = bySite(strangers, counts, levels[1], clients)
	}

	ts[source] = chosen
	try := func(senders []sender, action rule.Action, note string) {
		senders = senders[:min(len(senders), rule.MaxSources)]
		f.chooseSources(senders)
		if len(f.sources) == 0 || f.attack.matching(&ts).and(f.left).count() < m.minGain {
			return
		}
		m.accept(f, &ts, action, note)
		m.findings[len(m.findings)-1].proven = true
	}
	for batch := range slices.Chunk(strangers, rule.MaxSources) {
		if m.wantsDrop() {
			try(batch, rule.Drop, "the sources finished TCP handshakes, so they are not spoofed")
		}
	}
	if m.wantsLimit() {
		// These may be proxies or NATs with honest users behind them.
		try(known, rule.RateLimit, cannotSeparate+": the same sources send both")
	}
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
