package store

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/weir/weir/internal/incident"
)

// BenchmarkHistory queries 90 days with 100,000 incidents and 5 million roll-ups.
func BenchmarkHistory(b *testing.B) {
	const minutes, day = 90 * 24 * 60, 24 * time.Hour
	s, ctx, end := openIn(b, b.TempDir()), b.Context(), epoch.Add(minutes*time.Minute)
	host := func(n int) netip.Prefix {
		return netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 0, byte(n >> 8), byte(n)}), 32)
	}
	for i := range 100_000 {
		must(s.Record(ctx, event(fmt.Sprintf("%012x", i*0x9e3779b9), i, ended, func(inc *incident.Incident) {
			inc.Target, inc.Groups, inc.Timeline.PPS = host(i%1000), []string{fmt.Sprint("group", i%50)}, make([]float64, 60)
			inc.Evidence = make([]incident.Evidence, 30) // about 2 kB in all
			for n := range 3 {
				inc.TopSources = append(inc.TopSources, incident.Source{Prefix: host(i * (n + 7)), Share: 0.2})
			}
		}), false))
	}
	// The first minute goes in as the daemon writes it, and the others as copies of it.
	rollups := []Rollup{{Time: epoch, Packets: 1e6, Bytes: 1e9, PeakPPS: 1e5, PeakBPS: 1e9}}
	for n := range 38 {
		rollups = append(rollups, Rollup{epoch, host(n), 1e5, 1e8, 1e4, 1e8})
	}
	check(b, s.AddTraffic(ctx, rollups))
	must(s.writer.Exec(`WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i + 1 < ?2)
		INSERT INTO minutes SELECT ?1 + i, ?3 FROM n;
		INSERT INTO traffic SELECT m.minute, target, packets, bytes, peak_pps, peak_bps FROM minutes m CROSS JOIN traffic t
		WHERE m.minute > ?1 AND t.minute = ?1`, minute(epoch), minutes, time.Now().UnixMicro()))
	b.Log(rowsIn(s, "traffic"), "roll-ups;", rowsIn(s, "dbstat")>>8, "MiB")

	run := func(name string, query func() error) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				check(b, query())
			}
		})
	}
	for name, f := range map[string]Filter{
		"newest": {}, "active": {State: incident.Active}, "id": {IDPrefix: "0000ab", State: AnyState},
		"target": {Target: host(7)}, "no-match": {Group: "none"},
	} {
		run("list-"+name, func() error { _, _, err := s.Incidents(ctx, f, "", 100); return err })
	}
	for _, by := range []Dimension{ByTime, ByTarget, ByVector, BySource} {
		run("incidents-by-"+string(by), func() error { _, err := s.Tallies(ctx, Filter{}, by, day, 100); return err })
	}
	run("traffic-day", func() error { _, err := s.Traffic(ctx, host(7), end.Add(-day), end, time.Minute); return err })
	run("traffic-90-days", func() error { _, err := s.Traffic(ctx, host(7), epoch, end, day); return err })
	run("top-day", func() error { _, err := s.TopTargets(ctx, end.Add(-day), end, 100); return err })
	run("top-7-days", func() error { _, err := s.TopTargets(ctx, end.Add(-7*day), end, 100); return err })
	run("prune-nothing", func() error { return s.Prune(ctx, DefaultRetention()) })
}
