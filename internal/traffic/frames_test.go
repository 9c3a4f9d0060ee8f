package traffic

import (
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"slices"
	"strings"
)

// These build frames byte by byte, so that a test can also build broken ones.

var (
	src4, dst4 = AddrFrom(netip.MustParseAddr("198.51.100.1")), AddrFrom(netip.MustParseAddr("192.0.2.10"))
	src6, dst6 = AddrFrom(netip.MustParseAddr("2001:db8::1")), AddrFrom(netip.MustParseAddr("2001:db8:1::a"))
)

// wrap puts headers, written in hexadecimal, in front of body.
func wrap(headers string, body ...[]byte) []byte {
	b, err := hex.DecodeString(strings.ReplaceAll(headers, " ", ""))
	if err != nil {
		panic(err)
	}
	return append(b, slices.Concat(body...)...)
}

// patch returns a copy of b with other bytes at an offset.
func patch(b []byte, at int, digits string) []byte {
	b = slices.Clone(b)
	copy(b[at:], wrap(digits))
	return b
}

func put16(b []byte, at, v int) []byte {
	binary.BigEndian.PutUint16(b[at:], uint16(v))
	return b
}

func ethernet(headers string, body []byte) []byte {
	return wrap("020000000001 020000000002"+headers, body)
}

func ipv4(proto uint8, body []byte) []byte {
	b := wrap("4500 0000 0001 0000 4000 0000 c6336401 c000020a", body)
	b[9] = proto
	return put16(b, 2, len(b))
}

func ipv6(proto uint8, body []byte) []byte {
	b := wrap("60000000 0000 0040", src6.Netip().AsSlice(), dst6.Netip().AsSlice(), body)
	b[6] = proto
	return put16(b, 4, len(body))
}

func tcp(flags uint8, options, payload string) []byte {
	b := wrap("9c40 0050 00000007 00000009 0000 0400 0000 0000" + options)
	b[12], b[13] = byte(len(b)/4)<<4, flags
	return append(b, payload...)
}

func udp(port int, payload []byte) []byte {
	b := wrap("9c40 0000 0000 0000", payload)
	return put16(put16(b, 2, port), 4, len(b))
}

// decodeCut decodes the first bytes of a frame, away from the start of the batch.
func decodeCut(link Link, frame []byte, captured int) (*Batch, Fault) {
	b := &Batch{Data: []byte("before")}
	return b, b.DecodeFrame(link, 42, frame[:captured], uint32(len(frame)))
}

func decodeWhole(link Link, frame []byte) (*Batch, Fault) { return decodeCut(link, frame, len(frame)) }
