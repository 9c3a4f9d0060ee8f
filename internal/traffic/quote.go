package traffic

// IsICMPError reports whether r is an ICMP or ICMPv6 message that quotes the packet that caused it.
func (r *Record) IsICMPError() bool {
	if !r.IsICMP() || !r.Has(MarkTransport) {
		return false
	}
	if r.Has(MarkIPv6) {
		return r.ICMPType >= 1 && r.ICMPType <= 4 // unreachable, too big, time exceeded, parameter problem
	}
	switch r.ICMPType {
	case 3, 4, 5, 11, 12: // unreachable, source quench, redirect, time exceeded, parameter problem
		return true
	}
	return false
}

// Quoted returns the packet that the ICMP error r quotes in its payload. The result has r's time
// and no captured payload. A quote may end after 8 bytes of TCP: then the ports and Seq are
// filled, but MarkTransport is clear.
func Quoted(r *Record, payload []byte) (Record, bool) {
	if !r.IsICMPError() {
		return Record{}, false
	}
	kind := etherIPv4
	if r.Has(MarkIPv6) {
		kind = etherIPv6
	}
	q := Record{Time: r.Time}
	if q.decode(payload, 0, len(payload), kind).Skips() {
		return Record{}, false
	}
	q.WireLen, q.PayloadAt, q.Captured = uint32(q.IPLen), 0, 0
	return q, true
}
