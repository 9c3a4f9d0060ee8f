package traffic

// Fault is what was wrong with a frame. Zero means nothing.
type Fault uint8

// A frame with one of these faults gives no record.
const (
	NotIP Fault = iota + 1
	UnsupportedLink
	Truncated // cut before the end of the IP addresses
	LinkTooDeep
	BadIPVersion
	BadIPHeaderLength
	BadIPLength
	MappedDestination
)

// A frame with one of these faults ends in a record that has MarkBadTransport.
const (
	BadExtensions Fault = iota + MappedDestination + 1
	ShortTransport
	BadTCPOffset
	BadUDPLength
)

var faultNames = [...]string{
	0:                 "none",
	NotIP:             "not_ip",
	UnsupportedLink:   "unsupported_link",
	Truncated:         "truncated",
	LinkTooDeep:       "link_too_deep",
	BadIPVersion:      "bad_ip_version",
	BadIPHeaderLength: "bad_ip_header_length",
	BadIPLength:       "bad_ip_length",
	MappedDestination: "ipv6_mapped_destination",
	BadExtensions:     "bad_ipv6_extensions",
	ShortTransport:    "short_transport_header",
	BadTCPOffset:      "bad_tcp_offset",
	BadUDPLength:      "bad_udp_length",
}

func (f Fault) String() string { return faultNames[f] }

// Skips reports whether a frame with this fault gives no record.
func (f Fault) Skips() bool { return f != 0 && f < BadExtensions }

// Tally counts frames by what Decode made of them.
type Tally struct {
	Frames, Bytes uint64
	faults        [len(faultNames)]uint64
}

// Add counts one frame, however many records it gave.
func (t *Tally) Add(wireLen uint32, f Fault) {
	t.Frames++
	t.Bytes += uint64(wireLen)
	if f != 0 {
		t.faults[f]++
	}
}

// Skipped returns the number of frames that gave no record, by reason.
func (t *Tally) Skipped() map[string]uint64 { return t.byName(true) }

// Malformed returns the number of records with MarkBadTransport, by reason.
func (t *Tally) Malformed() map[string]uint64 { return t.byName(false) }

func (t *Tally) byName(skipped bool) map[string]uint64 {
	counts := map[string]uint64{}
	for i, n := range t.faults {
		if f := Fault(i); n > 0 && f.Skips() == skipped {
			counts[f.String()] = n
		}
	}
	return counts
}
