package test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
)

// The scenarios that most tests use.
const (
	floodAfterPeace = "syn-flood --start 10s --duration 12s"
	floodAlone      = "syn-flood --start 0 --background 0 --duration 1s"
	peace           = "web --duration 10s"
)

// capture is a generated file and its ground truth.
type capture struct {
	path           string
	Packets, Bytes int
	Networks       []string
	Attacks        []struct {
		Target, Source string
		Start, End     time.Time
	}
}

func generate(t *testing.T, scenario string) capture {
	t.Helper()
	path := filepath.Join(t.TempDir(), "generated.pcap")
	c := decode[capture](t, weir(t, append([]string{"scenario", "--format", "json", "-o", path}, strings.Fields(scenario)...)...))
	c.path = path
	return c
}

func (c capture) target() string { return c.Attacks[0].Target }

// victim is the target without its prefix length.
func (c capture) victim() string {
	address, _, _ := strings.Cut(c.target(), "/")
	return address
}

func (c capture) content(t *testing.T) []byte {
	t.Helper()
	content, err := os.ReadFile(c.path)
	check(t, err)
	return content
}

type frame struct {
	at   time.Time
	data []byte
	cut  int // bytes that a snap length took off
}

func (c capture) frames(t *testing.T) (frames []frame) {
	t.Helper()
	reader, err := pcapgo.NewReader(bytes.NewReader(c.content(t)))
	check(t, err)
	for {
		data, info, err := reader.ReadPacketData()
		if errors.Is(err, io.EOF) {
			return frames
		}
		check(t, err)
		frames = append(frames, frame{info.Timestamp, data, info.Length - len(data)})
	}
}

func encode(t *testing.T, link layers.LinkType, frames []frame) []byte {
	t.Helper()
	var file bytes.Buffer
	writer := pcapgo.NewWriter(&file)
	check(t, writer.WriteFileHeader(1<<18, link))
	for _, f := range frames {
		check(t, writer.WritePacket(gopacket.CaptureInfo{Timestamp: f.at, CaptureLength: len(f.data), Length: len(f.data) + f.cut}, f.data))
	}
	return file.Bytes()
}

func saveFrames(t *testing.T, frames []frame) string {
	t.Helper()
	return save(t, encode(t, layers.LinkTypeEthernet, frames))
}

// save writes a file whose name says nothing about its format.
func save(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "input")
	check(t, os.WriteFile(path, content, 0o600))
	return path
}

func serialize(t *testing.T, stack ...gopacket.SerializableLayer) []byte {
	t.Helper()
	buffer := gopacket.NewSerializeBuffer()
	check(t, gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true}, stack...))
	return buffer.Bytes()
}

func ethernet(next layers.EthernetType) *layers.Ethernet {
	return &layers.Ethernet{SrcMAC: []byte{2, 0, 0, 0, 0, 1}, DstMAC: []byte{2, 0, 0, 0, 0, 2}, EthernetType: next}
}

// ipv4 is a header between two hosts that the scenarios in use here do not have.
func ipv4(next layers.IPProtocol) *layers.IPv4 {
	return &layers.IPv4{Version: 4, TTL: 64, Protocol: next, SrcIP: []byte{203, 0, 113, 1}, DstIP: []byte{203, 0, 113, 2}}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
