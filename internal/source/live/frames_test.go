package live

import (
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/traffic"
)

var (
	be             = binary.BigEndian
	client, server = netip.MustParseAddr("198.51.100.1"), netip.MustParseAddr("192.0.2.10")
	everyone       = netip.MustParsePrefix("0.0.0.0/0")
)

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// wrap puts headers, written in hexadecimal, in front of body.
func wrap(headers string, body ...[]byte) []byte {
	b, err := hex.DecodeString(strings.ReplaceAll(headers, " ", ""))
	if err != nil {
		panic(err)
	}
	return append(b, slices.Concat(body...)...)
}

func ip(src, dst netip.Addr, proto uint8, body []byte) []byte {
	if src.Is4() {
		b := wrap("4500 0000 0001 0000 4000 0000", src.AsSlice(), dst.AsSlice(), body)
		b[9] = proto
		be.PutUint16(b[2:], uint16(len(b)))
		return b
	}
	b := wrap("60000000 0000 0040", src.AsSlice(), dst.AsSlice(), body)
	b[6] = proto
	be.PutUint16(b[4:], uint16(len(body)))
	return b
}

// segment is a TCP packet whose sequence number tells it from others.
func segment(src, dst netip.Addr, seq int, payload string) []byte {
	h := wrap("9c40 0050 00000000 00000000 5010 0400 0000 0000", []byte(payload))
	be.PutUint32(h[4:], uint32(seq))
	return ip(src, dst, traffic.TCP, h)
}

// ethernet frames an IP packet for a station that is not there, so that nothing answers.
func ethernet(tags string, packet []byte) []byte {
	if packet[0]>>4 == 4 {
		return wrap(macs+tags+"0800", packet)
	}
	return wrap(macs+tags+"86dd", packet)
}

const macs = "020000000001 020000000002"

func numbered(n int) (frames [][]byte) {
	for i := range n {
		frames = append(frames, ethernet("", segment(client, server, i, "")))
	}
	return frames
}
