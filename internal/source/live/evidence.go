package live

import (
	"cmp"
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/weir/weir/internal/traffic"
)

var le = binary.LittleEndian

func evidence(histories []*history, about netip.Prefix, after int64, limit int) (pcapng []byte, frames int, last int64) {
	pages := 0
	for _, h := range histories {
		pages += len(h.pagesAfter(after))
	}
	// Under a flood most frames will do, and a glance finds enough of them.
	stride := max(pages*pageBytes/usualEntry/max(2*limit, 1), 1)
	found := search(histories, about, after, stride)
	if len(found) < limit && stride > 1 {
		found = search(histories, about, after, 1)
	}
	if frames = min(len(found), limit); frames <= 0 {
		return nil, 0, after
	}
	slices.SortStableFunc(found, func(a, b entry) int { return cmp.Compare(a.time, b.time) })
	pcapng = appendSection(make([]byte, 0, frames*usualEntry))
	for i := 1; i <= frames; i++ {
		pcapng = appendPacket(pcapng, found[i*len(found)/frames-1])
	}
	return pcapng, frames, found[len(found)-1].time
}

func search(histories []*history, about netip.Prefix, after int64, stride int) (found []entry) {
	var b traffic.Batch
	prefix := traffic.PrefixFrom(about)
	involved := func(r traffic.Record) bool {
		return r.Has(traffic.MarkIPv6) == about.Addr().Is6() && (prefix.Contains(r.Src) || prefix.Contains(r.Dst))
	}
	for _, h := range histories {
		h.each(after, stride, func(e entry) {
			b.Records, b.Data = b.Records[:0], e.frame
			b.Decode(traffic.LinkEthernet, e.time, 0, len(e.frame), e.wireLen)
			if slices.ContainsFunc(b.Records, involved) {
				found = append(found, e)
			}
		})
	}
	return found
}

// appendSection begins a section with one interface. It is always the same one, because libpcap
// refuses a file whose interfaces differ in link type or snap length.
func appendSection(out []byte) []byte {
	const (
		sectionBlock, byteOrder, version, unknown = 0x0a0d0d0a, 0x1a2b3c4d, 1, 0xffffffff
		interfaceBlock, snapLen                   = 1, 1 << 18
		resolution, nanoseconds, endOfOptions     = 9 | 1<<16, 9, 0 // if_tsresol, one byte long
	)
	out = appendBlock(out, sectionBlock, nil, byteOrder, version, unknown, unknown)
	return appendBlock(out, interfaceBlock, nil, uint32(traffic.LinkEthernet), snapLen, resolution, nanoseconds, endOfOptions)
}

func appendPacket(out []byte, e entry) []byte {
	const enhancedPacketBlock = 6
	return appendBlock(out, enhancedPacketBlock, e.frame, 0, uint32(e.wall>>32), uint32(e.wall), uint32(len(e.frame)), e.wireLen)
}

func appendBlock(out []byte, kind uint32, data []byte, fields ...uint32) []byte {
	padding := -len(data) & 3
	size := uint32(12 + 4*len(fields) + len(data) + padding)
	out = le.AppendUint32(le.AppendUint32(out, kind), size)
	for _, field := range fields {
		out = le.AppendUint32(out, field)
	}
	out = append(append(out, data...), make([]byte, padding)...)
	return le.AppendUint32(out, size)
}
