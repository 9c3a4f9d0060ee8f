package agent

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/agent/roster"
	"github.com/weir/weir/internal/meter"
	"github.com/weir/weir/internal/store"
)

const (
	// busiestHosts of each second are in the history.
	busiestHosts = 32
	// maxDigest brings a summary forward, when a replay runs through many minutes in a second.
	maxDigest = 4096

	// Baselines go out a few at a time, so a full table takes about ten minutes.
	baselinePause   = 5 * time.Second
	baselinesAtOnce = 128
)

// rollups sums traffic by minute and target.
type rollups map[rollupKey]store.Rollup

type rollupKey struct {
	minute int64
	target netip.Prefix
}

func (rs rollups) add(r store.Rollup) {
	r.Time = r.Time.Truncate(time.Minute)
	key := rollupKey{r.Time.Unix(), r.Target}
	sum := rs[key]
	r.Packets, r.Bytes = r.Packets+sum.Packets, r.Bytes+sum.Bytes
	r.PeakPPS, r.PeakBPS = max(r.PeakPPS, sum.PeakPPS), max(r.PeakBPS, sum.PeakBPS)
	rs[key] = r
}

func (rs rollups) take() []store.Rollup {
	all := slices.Collect(maps.Values(rs))
	clear(rs)
	return all
}

// digest gathers the monitor's next summary.
type digest struct {
	traffic             rollups
	latest              meter.Volume
	latestAt            time.Time
	sentAt, exportedAt  time.Time
	baselines           int
	dropped, unexamined uint64
	finished, stopping  bool
}

func newDigest() digest { return digest{traffic: rollups{}} }

func (d *digest) add(s *meter.Second) {
	note := func(target netip.Prefix, v meter.Volume) {
		d.traffic.add(store.Rollup{Time: s.Start, Target: target, Packets: v.Packets, Bytes: v.Bytes, PeakPPS: v.Packets, PeakBPS: 8 * v.Bytes})
	}
	d.latest, d.latestAt = s.All, time.Now()
	note(netip.Prefix{}, s.All)
	for _, h := range busiest(s.Hosts) {
		addr := h.Addr.Netip()
		note(netip.PrefixFrom(addr, addr.BitLen()), h.Volume)
	}
}

// busiest moves the busiest hosts to the front, and returns them.
func busiest(hosts []meter.HostVolume) []meter.HostVolume {
	// Many small packets are as much of a load as a few large ones.
	const packetCost = 500
	heavier := func(a, b meter.HostVolume) int {
		return cmp.Compare(b.Bytes+packetCost*b.Packets, a.Bytes+packetCost*a.Packets)
	}
	top := hosts[:min(len(hosts), busiestHosts)]
	slices.SortFunc(top, heavier)
	for _, h := range hosts[len(top):] {
		if heavier(h, top[len(top)-1]) < 0 {
			at, _ := slices.BinarySearchFunc(top, h, heavier)
			top = slices.Insert(top[:len(top)-1], at, h)
		}
	}
	return top
}

// summarise publishes a summary and, now and then, up to that many baselines. It reports whether there were any.
func (m *monitor) summarise(exportLimit int) (exported bool) {
	d, now := &m.digest, time.Now()
	if now.Sub(d.exportedAt) >= baselinePause {
		if m.replaying() {
			exportLimit = 0 // what a replay teaches is not about this network
		}
		var changed map[netip.Prefix][]byte
		changed, d.baselines = m.engine.Meter.ExportBaselines(exportLimit, d.stopping)
		if d.exportedAt, exported = now, len(changed) > 0; exported {
			m.check(baselines.Publish(m.bus, changed))
		}
	}

	totals := m.source.Totals()
	s := summary{
		Records: totals.Records, Packets: totals.Packets, Bytes: totals.Bytes, Interfaces: []roster.Interface{},
		Baselines: d.baselines, Finished: d.finished, Traffic: d.traffic.take(), Pressures: m.engine.Judge.Pressures(),
	}
	if now.Sub(d.latestAt) < 1500*time.Millisecond && !d.finished {
		s.PPS, s.BPS = d.latest.Packets, 8*d.latest.Bytes
	}
	var dropped uint64
	for _, i := range totals.Interfaces {
		s.Interfaces, dropped = append(s.Interfaces, roster.Interface(i)), dropped+i.Dropped
	}
	if dropped > d.dropped {
		m.Trouble("packets are being missed", fmt.Errorf("the kernel dropped %d frames that weir had no time for, so rates read low", dropped-d.dropped))
	}
	var warning error
	if len(totals.Warnings) > 0 {
		warning = errors.New(strings.Join(totals.Warnings, "; "))
	}
	m.Set("the input is incomplete", warning)
	limits := m.engine.Limits()
	for name, total := range limits {
		m.Reach(name, total)
	}
	if total := limits["unexamined_suspicions"]; total > d.unexamined {
		m.Trouble("there are too many attacks to follow", fmt.Errorf("more than %d targets look suspicious, so the slower ones are not examined", meter.MaxSuspects))
		d.unexamined = total
	}
	d.dropped, d.sentAt = dropped, now
	m.check(summaries.Publish(m.bus, s))
	return exported
}
