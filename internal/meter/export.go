package meter

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"net/netip"
	"slices"

	"github.com/weir/weir/internal/traffic"
)

// baselineFormat changes whenever the series or their order do.
const baselineFormat = 1

// A stored baseline is a header, and then a storedSeries for each bit of Live, all little-endian.
type storedHeader struct {
	Format  uint8
	Learned uint32
	Live    uint64
}

type storedSeries = [5]float32

// ExportBaselines returns up to limit of the own targets' baselines that have learned more since
// they were last exported, and how many targets have one. Unless it is thorough, it leaves out those
// that have learned little.
func (m *Meter) ExportBaselines(limit int, thorough bool) (changed map[netip.Prefix][]byte, known int) {
	ts := &m.targets
	changed = map[netip.Prefix][]byte{}
	for i, from := 0, ts.exportHand; i < ts.used; i++ {
		id := (from + i) % ts.used
		b, key := &ts.baselines[id], ts.all[id].key
		if !b.known() || key.remote {
			continue
		}
		known++
		if more := b.learned - b.exported; more > 0 && (thorough || more >= min(b.exported, fastHalfLife)) && len(changed) < limit {
			changed[key.prefix()], b.exported, ts.exportHand = b.marshal(), b.learned, id+1
		}
	}
	return changed, known
}

func (b *baseline) marshal() []byte {
	var numbers []float32
	for i := range b.eachLive {
		s := &b.series[i]
		numbers = append(numbers, s.fast.x, s.fast.xx, s.slow.x, s.slow.xx, s.ceiling)
	}
	// Values of a fixed size always encode.
	data, _ := binary.Append(nil, binary.LittleEndian, storedHeader{baselineFormat, b.learned, b.live})
	data, _ = binary.Append(data, binary.LittleEndian, numbers)
	return data
}

// RestoreBaseline takes back an exported baseline, unless its target is no longer an own one or
// there is no room.
func (m *Meter) RestoreBaseline(target netip.Prefix, data []byte) error {
	var header storedHeader
	n, err := binary.Decode(data, binary.LittleEndian, &header)
	if err != nil || header.Format != baselineFormat || header.Live>>seriesCount != 0 {
		return fmt.Errorf("the baseline of %s is not in format %d", target, baselineFormat)
	}
	stored := make([]storedSeries, bits.OnesCount64(header.Live))
	if _, err := binary.Decode(data[n:], binary.LittleEndian, stored); err != nil {
		return fmt.Errorf("read the baseline of %s: %w", target, err)
	}
	key := targetKey{addr: traffic.AddrFrom(target.Addr()), length: uint8(target.Bits() + 128 - target.Addr().BitLen())}
	lengths := lengthsOf(key.addr)
	level := slices.Index(lengths, key.length)
	if level < 0 || m.own != nil && !m.own.OverlapsPrefix(target) {
		return nil
	}
	id := m.targets.admit(key, lengths[level+1:], false)
	if id == 0 {
		return nil
	}
	b := &m.targets.baselines[id]
	*b = baseline{live: header.Live, learned: header.Learned, exported: header.Learned}
	for i := range b.eachLive {
		s := stored[0]
		b.series[i], stored = series{fast: moments{s[0], s[1]}, slow: moments{s[2], s[3]}, ceiling: s[4]}, stored[1:]
	}
	return nil
}
