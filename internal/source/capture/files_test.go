package capture

import (
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/weir/weir/internal/traffic"
)

// These build files field by field, so that a test can also build broken ones.

const (
	magicMicro = 0xa1b2c3d4
	second     = int64(1e9)
)

// encoder writes values in one byte order.
type encoder struct{ binary.ByteOrder }

var le, be = encoder{binary.LittleEndian}, encoder{binary.BigEndian}

func (e encoder) pack(values ...any) (b []byte) {
	for _, v := range values {
		if n, ok := v.(int); ok {
			v = uint32(n)
		}
		var err error
		if b, err = binary.Append(b, e, v); err != nil {
			panic(err)
		}
	}
	return b
}

// packet is raw IPv4 and UDP, told from others by its source address.
func packet(id, payloadLen int) []byte {
	return be.pack(0x4500<<16|(28+payloadLen), 0, 0x4011<<16, id, uint32(0xc000020a), 9<<16|9, (8+payloadLen)<<16,
		bytes.Repeat([]byte{byte(id)}, payloadLen))
}

func (e encoder) pcapHeader(magic uint32, link int) []byte {
	return e.pack(magic, uint16(2), uint16(4), 0, 0, 65535, link)
}

func (e encoder) record(seconds, fraction int, frame []byte) []byte {
	return e.pack(seconds, fraction, len(frame), len(frame), frame)
}

// pcapAt is a file with a packet at each of the seconds, which is also its id.
func pcapAt(seconds ...int) []byte {
	b := le.pcapHeader(magicMicro, int(traffic.LinkRaw))
	for _, s := range seconds {
		b = append(b, le.record(s, 0, packet(s, s%200))...)
	}
	return b
}

func count(from, to, step int) (all []int) {
	for i := from; i < to; i += step {
		all = append(all, i)
	}
	return all
}

func padded(b []byte) []byte { return append(b, make([]byte, -len(b)&3)...) }

func (e encoder) block(kind int, fields ...any) []byte {
	body := padded(e.pack(fields...))
	return e.pack(kind, len(body)+12, body, len(body)+12)
}

func (e encoder) section() []byte {
	return e.block(0x0a0d0d0a, 0x1a2b3c4d, uint16(1), uint16(0), int64(-1))
}

func (e encoder) iface(link traffic.Link, snapLen int, options ...[]byte) []byte {
	return e.block(1, link, uint16(0), snapLen, slices.Concat(options...))
}

func (e encoder) option(code uint16, value any) []byte {
	return padded(e.pack(code, uint16(binary.Size(value)), value))
}

func (e encoder) enhanced(id int, ticks uint64, frame []byte) []byte {
	return e.block(6, id, uint32(ticks>>32), uint32(ticks), len(frame), len(frame), frame)
}

func compress(tb testing.TB, data []byte, open func(io.Writer) (io.WriteCloser, error)) []byte {
	tb.Helper()
	var b bytes.Buffer
	w, err := open(&b)
	if err == nil {
		_, err = w.Write(data)
	}
	if err != nil || w.Close() != nil {
		tb.Fatalf("compress: %v", err)
	}
	return b.Bytes()
}

func gzipped(tb testing.TB, data []byte) []byte {
	return compress(tb, data, func(w io.Writer) (io.WriteCloser, error) { return gzip.NewWriterLevel(w, gzip.BestSpeed) })
}

func zstded(tb testing.TB, data []byte) []byte {
	return compress(tb, data, func(w io.Writer) (io.WriteCloser, error) { return zstd.NewWriter(w, zstd.WithWindowSize(1<<17)) })
}

// zstdWithWindow is a frame of one raw block that asks for a window of 2^log bytes (RFC 8878).
func zstdWithWindow(log byte, data []byte) []byte {
	return le.pack(uint32(0xfd2fb528), byte(0), (log-10)<<3, le.pack(len(data)<<3 | 1)[:3], data)
}

func write(tb testing.TB, dir, name string, data []byte) string {
	tb.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, data, 0o600); err != nil {
		tb.Fatal(err)
	}
	return path
}
