package traffic

// MaxSegments is the most packets that one offloaded frame is taken for. BIG TCP's 512 KiB are 370
// segments on Ethernet.
const MaxSegments = 512

// Segment replaces the records of the last frame, which begin at first, by those of the packets
// that it was on the wire, with size bytes of payload each. The frame ended at wireEnd in b.Data
// before any snap length cut it. Segment returns the number of packets and the sum of their lengths.
func (b *Batch) Segment(first, wireEnd, size int) (packets, bytes int) {
	var saved [1 + MaxTunnels]Record
	frame := saved[:copy(saved[:], b.Records[first:])]
	outer, inner := &frame[0], &frame[len(frame)-1]
	total := int(inner.PayloadLen)
	if outer.IPLen == maxIPLen { // BIG TCP: only the frame knows its length
		total = wireEnd - int(inner.PayloadAt)
	}
	held := inner.PayloadLen
	lies := int(inner.PayloadAt)+int(held) > wireEnd || held > outer.PayloadLen
	if size <= 0 || total <= size || lies || !inner.Has(MarkTransport) || inner.Fragment != Whole {
		return 1, int(outer.WireLen)
	}
	size = max(size, (total+MaxSegments-1)/MaxSegments)

	// Take the payload out of every length, so that each segment has only to add its own.
	headers := outer.WireLen - uint32(total)
	if outer.IPLen == maxIPLen && outer.Framing.Extensions == 1 { // the jumbo option never leaves the host
		outer.Framing.Extensions, outer.IPLen, headers = 0, outer.IPLen-8, headers-8
	}
	for i := range frame {
		r := &frame[i]
		r.WireLen, r.IPLen, r.PayloadLen = r.WireLen-uint32(held), r.IPLen-held, r.PayloadLen-held
	}
	outer.WireLen = headers

	b.Records = b.Records[:first]
	for sent := 0; sent < total; sent += size {
		n := min(size, total-sent)
		for i := range frame {
			b.Records = append(b.Records, frame[i])
			r := &b.Records[len(b.Records)-1]
			r.WireLen, r.IPLen, r.PayloadLen = r.WireLen+uint32(n), r.IPLen+uint16(n), r.PayloadLen+uint16(n)
			r.Captured = min(r.Captured, r.PayloadLen)
			if sent > 0 {
				r.Captured, r.App = 0, AppUnknown
			}
			if r.Proto == TCP {
				r.placeSegment(sent, sent+n == total)
			}
		}
		packets++
	}
	return packets, packets*int(headers) + total
}

func (r *Record) placeSegment(offset int, last bool) {
	r.Seq += uint32(offset)
	if offset > 0 {
		r.TCPFlags &^= CWR
	}
	if !last {
		r.TCPFlags &^= PSH | FIN
	}
}
