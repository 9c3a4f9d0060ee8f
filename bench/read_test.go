package bench

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/weir/weir/internal/source/capture"
	"github.com/weir/weir/internal/traffic"
)

// ethernetFrames returns n frames: SYNs alone, or a random mix of IPv4 and IPv6, TCP and UDP, of
// about 360 bytes on average.
func ethernetFrames(b *testing.B, n int, mixed bool) [][]byte {
	random := rand.New(rand.NewPCG(1, 2))
	oneIn := func(n int) bool { return mixed && random.IntN(n) == 0 }
	frames := make([][]byte, n)
	for i := range frames {
		var transport gopacket.SerializableLayer = &layers.TCP{SrcPort: layers.TCPPort(i), DstPort: 443, SYN: !mixed, ACK: mixed}
		proto := layers.IPProtocolTCP
		if oneIn(4) {
			transport, proto = &layers.UDP{SrcPort: layers.UDPPort(i), DstPort: 443}, layers.IPProtocolUDP
		}
		link := &layers.Ethernet{SrcMAC: make([]byte, 6), DstMAC: make([]byte, 6), EthernetType: layers.EthernetTypeIPv4}
		var ip gopacket.SerializableLayer = &layers.IPv4{Version: 4, Protocol: proto, SrcIP: net.IP{10, 0, byte(i >> 8), byte(i)}, DstIP: net.IP{192, 0, 2, 10}}
		if oneIn(5) {
			link.EthernetType = layers.EthernetTypeIPv6
			ip = &layers.IPv6{Version: 6, NextHeader: proto, SrcIP: net.ParseIP("2001:db8::1"), DstIP: net.ParseIP("2001:db8::2")}
		}
		var payload gopacket.Payload
		if oneIn(2) {
			for range random.IntN(1200) {
				payload = append(payload, byte(random.Uint32()))
			}
		}
		buf := gopacket.NewSerializeBuffer()
		if err := gopacket.SerializeLayers(buf, gopacket.SerializeOptions{FixLengths: true}, link, ip, transport, payload); err != nil {
			b.Fatal(err)
		}
		frames[i] = buf.Bytes()
	}
	return frames
}

func reportPerFrame(b *testing.B, frames int) {
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*frames), "ns/packet")
}

func BenchmarkDecode(b *testing.B) {
	for _, mix := range []string{"syn", "mixed"} {
		b.Run(mix, func(b *testing.B) {
			frames := ethernetFrames(b, 2048, mix == "mixed")
			batch := traffic.Batch{Data: bytes.Join(frames, nil)}
			for b.Loop() {
				batch.Records = batch.Records[:0]
				at := 0
				for _, frame := range frames {
					batch.Decode(traffic.LinkEthernet, 0, at, at+len(frame), uint32(len(frame)))
					at += len(frame)
				}
			}
			reportPerFrame(b, len(frames))
		})
	}
}

// captureOf returns a pcap or pcapng file with a frame every microsecond.
func captureOf(b *testing.B, frames [][]byte, ng bool) []byte {
	var file bytes.Buffer
	var write func(gopacket.CaptureInfo, []byte) error
	var err error
	if ng {
		var w *pcapgo.NgWriter
		w, err = pcapgo.NewNgWriter(&file, layers.LinkTypeEthernet)
		write = func(info gopacket.CaptureInfo, frame []byte) error {
			return errors.Join(w.WritePacket(info, frame), w.Flush())
		}
	} else {
		w := pcapgo.NewWriter(&file)
		write, err = w.WritePacket, w.WriteFileHeader(65535, layers.LinkTypeEthernet)
	}
	for i := 0; i < len(frames) && err == nil; i++ {
		size := len(frames[i])
		err = write(gopacket.CaptureInfo{Timestamp: time.UnixMicro(1e15 + int64(i)), CaptureLength: size, Length: size}, frames[i])
	}
	if err != nil {
		b.Fatal(err)
	}
	return file.Bytes()
}

// BenchmarkRead covers all from opening a file in the page cache to its last record.
func BenchmarkRead(b *testing.B) {
	const n = 200_000
	syns, mixed := ethernetFrames(b, n, false), ethernetFrames(b, n, true)
	plain := captureOf(b, mixed, false)
	var gz bytes.Buffer
	w := gzip.NewWriter(&gz)
	if _, err := w.Write(plain); errors.Join(err, w.Close()) != nil {
		b.Fatal("gzip failed")
	}
	for _, c := range []struct {
		name   string
		file   []byte
		copies int
	}{
		{"syn.pcap", captureOf(b, syns, false), 1},
		{"syn.pcapng", captureOf(b, syns, true), 1},
		{"mixed.pcap", plain, 1},
		{"mixed.pcap.gz", gz.Bytes(), 1},
		{"mixed.pcap.zst", zstd.EncodeTo(nil, plain), 1},
		{"two-overlapping", plain, 2},
	} {
		b.Run(c.name, func(b *testing.B) {
			path := filepath.Join(b.TempDir(), c.name)
			if err := os.WriteFile(path, c.file, 0o600); err != nil {
				b.Fatal(err)
			}
			var batch traffic.Batch
			for b.Loop() {
				readToEnd(b, []string{path, path}[:c.copies], &batch)
			}
			reportPerFrame(b, n*c.copies)
		})
	}
}

func readToEnd(b *testing.B, paths []string, batch *traffic.Batch) {
	r, err := capture.Open(paths, nil)
	if err != nil {
		b.Fatal(err)
	}
	defer r.Close()
	for err == nil {
		err = r.Read(batch)
	}
	if !errors.Is(err, io.EOF) {
		b.Fatal(err)
	}
}
