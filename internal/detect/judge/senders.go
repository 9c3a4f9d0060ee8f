package judge

import (
	"maps"

	"github.com/weir/weir/internal/meter"
	"github.com/weir/weir/internal/traffic"
)

// maxSenders is how many sources of one incident are told apart.
const maxSenders = 8192

// conduct is how many of a source's sampled packets were the attack's, and how many were not.
type conduct struct{ hostile, ordinary int }

// senders follows the sources of an attack that takes real connections.
type senders map[traffic.Addr]conduct

func (s senders) add(a traffic.Addr, c conduct, limit int) {
	before, known := s[a]
	if known || len(s) < limit {
		s[a] = conduct{before.hostile + c.hostile, before.ordinary + c.ordinary}
	}
}

// culprits returns the sources that do little but attack, and not much less of it than the
// others. A visitor who happens to ask for the same page twice is neither.
func (s senders) culprits() map[traffic.Addr]int {
	culprits := map[traffic.Addr]int{}
	total := 0
	for a, c := range s {
		if c.hostile >= 2 && c.hostile >= 4*c.ordinary {
			culprits[a] = c.hostile
			total += c.hostile
		}
	}
	least := total / max(len(culprits), 1) / 5
	maps.DeleteFunc(culprits, func(_ traffic.Addr, n int) bool { return n < least })
	return culprits
}

func (j *Judge) fileSenders(d *dossier, b *meter.Burst, f *finding) {
	limit := maxSenders * d.samples.limit / deepSamples
	for i := range b.Probes {
		p := &b.Probes[i]
		if (f.member == nil || f.member(p)) && !j.meter.Vindicated(p.Key, b.Signal) {
			d.senders.add(p.Src, conduct{hostile: 1}, limit)
		} else {
			d.senders.add(p.Src, conduct{ordinary: 1}, limit)
		}
	}
}
