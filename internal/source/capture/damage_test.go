package capture

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/weir/weir/internal/traffic"
)

func TestOpenRefusesWhatCannotBeAnalysed(t *testing.T) {
	dir, p := t.TempDir(), packet(1, 0)
	good := write(t, dir, "good", pcapAt(1))
	file := func(name string, parts ...[]byte) string { return write(t, dir, name, slices.Concat(parts...)) }
	tests := map[string]string{
		filepath.Join(dir, "missing"): "",
		dir:                           "is a directory",

		file("empty"): "it is empty",
		file("text", []byte("src,dst\r\n1,2\r\n")):     "seems to be text",
		file("xz", []byte("\xfd7zXZ\x00\x00")):         "xz data",
		file("bz2", []byte("BZh91AY")):                 "bzip2 data",
		file("zip", []byte("PK\x03\x04")):              "zip archive",
		file("noise", []byte{1, 2, 3, 4, 5}):           "bytes 01 02 03 04",
		file("text.gz", gzipped(t, []byte("hello"))):   "once decompressed, it seems to be text",
		file("cut.gz", gzipped(t, pcapAt(1))[:11]):     "cannot be decompressed",
		file("long.zst", zstdWithWindow(27, pcapAt())): "window is over the limit of 32 MiB",

		file("header", pcapAt()[:20]):                               "cut short in its file header",
		file("header.ng", le.section()[:20]):                        "cut short in its file header",
		file("version", le.pack(uint32(magicMicro), 9, 0, 0, 0, 1)): "pcap version 9.0",
		file("newlines", []byte("\n\r\r\nno capture at all")):       "no byte-order mark",
		file("garbage", pcapAt(), bytes.Repeat([]byte{0xff}, 99)):   "before any packet",

		file("wifi", le.pcapHeader(magicMicro, 127), le.record(1, 0, p)):                     "link type 127 (IEEE 802.11 radiotap)",
		file("usb.ng", le.section(), le.iface(1, 0), le.iface(220, 0), le.enhanced(1, 1, p)): "link type 220 (Linux USB)",
	}
	for path, want := range tests {
		_, err := Open([]string{good, path}, nil)
		if err == nil || !strings.HasPrefix(err.Error(), path+": ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error %v, want its name and %q", filepath.Base(path), err, want)
		}
	}
	for _, paths := range [][]string{nil, {"-", good, "-"}} {
		if _, err := Open(paths, bytes.NewReader(pcapAt(1))); err == nil {
			t.Errorf("Open(%q) succeeded", paths)
		}
	}
}

func TestDamageGivesTheResultsSoFar(t *testing.T) {
	pcap, p := pcapAt(1, 2), packet(3, 0)
	ng := le.pack(le.section(), le.iface(traffic.LinkRaw, 0), le.enhanced(0, 1, p), le.enhanced(0, 2, p))
	tests := []struct {
		name       string
		good, tail []byte
		want       string
	}{
		{"cut record header", pcap, le.record(3, 0, p)[:9], "cut short"},
		{"cut packet", pcap, le.record(3, 0, p)[:30], "cut short"},
		{"absurd length", pcap, le.pack(3, 0, -1, -1), "4294967295 bytes, over the limit of 1048576"},
		{"zeros", pcap, make([]byte, 64), "zeros"},
		{"cut block", ng, le.enhanced(0, 3, p)[:40], "cut short"},
		{"cut large block", ng, le.pack(10, 4*maxFrame, 0), "cut short"},
		{"absurd block", ng, le.pack(6, 1<<30, 0), "over the limit"},
		{"odd block length", ng, le.pack(6, 13, 0), "impossible length 13"},
		{"two block lengths", ng, le.pack(5, 12, 16), "lengths differ"},
		{"packet beyond its block", ng, le.block(6, 0, 0, 0, 99, 99, p), "too short"},
		{"option beyond its block", ng, le.iface(1, 0, le.pack(uint16(2), uint16(99))), "too short"},
		{"unknown interface", ng, le.enhanced(1, 3, p), "interface 1"},
		{"time unit", ng, le.iface(1, 0, le.option(9, byte(20))), "10^-20"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			path := write(t, t.TempDir(), "f", slices.Concat(tt.good, tt.tail))
			res := mustRead(t, nil, path)
			wantWarning(t, res, path+": ", fmt.Sprint("at byte ", len(tt.good)), tt.want)
			if len(res.records) != 2 {
				t.Errorf("%d records, want 2", len(res.records))
			}
		})
	}
}

func TestDamagedCompressionGivesTheResultsSoFar(t *testing.T) {
	all := count(1, 9000, 1)
	gz, zst := gzipped(t, pcapAt(all...)), zstded(t, pcapAt(all...))
	tests := []struct {
		name string
		file []byte
		want string
	}{
		{"cut gzip", gz[:len(gz)/2], "cut short"},
		{"cut zstd", zst[:len(zst)/2], "cut short"},
		{"gzip without its trailer", gz[:len(gz)-8], "cut short"},
		{"wrong checksum", le.pack(gz[:len(gz)-8], 0, 0), "checksum"},
		{"a later window too large", le.pack(zst, zstdWithWindow(27, nil)), "window is over the limit"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			res := mustRead(t, bytes.NewReader(tt.file), "-")
			wantWarning(t, res, "standard input: ", "of the decompressed data", tt.want)
			if ids := res.ids(); len(ids) < 2000 || !slices.Equal(ids, all[:len(ids)]) {
				t.Errorf("got %d packets, want a long run from the start", len(ids))
			}
		})
	}
}

func TestNoPacketsIsAWarning(t *testing.T) {
	for _, file := range [][]byte{pcapAt(), le.section(), le.pcapHeader(magicMicro, 127)} {
		wantWarning(t, mustRead(t, bytes.NewReader(file), "-"), "holds no packets")
	}
}

func TestUnsupportedInterface(t *testing.T) {
	p := packet(1, 0)
	usb := le.pack(le.section(), le.iface(220, 0), le.iface(traffic.LinkRaw, 0), le.enhanced(0, 1, p))
	if _, err := read(bytes.NewReader(usb), "-"); err == nil || !strings.Contains(err.Error(), "220 (Linux USB)") {
		t.Errorf("a pipe with nothing else gives the error %v", err)
	}
	res := mustRead(t, nil, write(t, t.TempDir(), "mixed", le.pack(usb, le.enhanced(1, 2, p))))
	wantWarning(t, res, "220 (Linux USB)")
	if res.Frames != 2 || res.Skipped["unsupported_link"] != 1 || len(res.records) != 1 {
		t.Errorf("a mixed file gives %d records and %+v", len(res.records), res.Totals)
	}
}

func TestAFailingDiskIsAnError(t *testing.T) {
	broken := errors.New("input/output error")
	file := pcapAt(count(1, 9000, 1)...)
	for _, start := range [][]byte{nil, file[:9000], gzipped(t, file)[:9000]} {
		if _, err := read(io.MultiReader(bytes.NewReader(start), iotest.ErrReader(broken)), "-"); !errors.Is(err, broken) {
			t.Errorf("after %d bytes: error %v", len(start), err)
		}
	}
}

func wantWarning(t *testing.T, res result, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if len(res.Warnings) != 1 || !strings.Contains(res.Warnings[0], part) {
			t.Errorf("warnings are %q, want one with %q", res.Warnings, part)
		}
	}
}
