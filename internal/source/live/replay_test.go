package live

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/source/capture"
	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/traffic"
)

const epoch = 1_700_000_000 * int64(time.Second)

type tape []capture.Frame

func (t *tape) NextFrame() (capture.Frame, error) {
	if len(*t) == 0 {
		return capture.Frame{}, io.EOF
	}
	f := (*t)[0]
	*t = (*t)[1:]
	return f, nil
}

// add appends count copies of a frame, spread over a span.
func (t *tape) add(link traffic.Link, frame []byte, count int, from, span time.Duration) {
	for i := range count {
		at := from + span*time.Duration(i)/time.Duration(count)
		*t = append(*t, capture.Frame{Time: epoch + int64(at), Link: link, Data: frame, WireLen: uint32(len(frame))})
	}
}

func play(tb testing.TB, s Source, visit func(traffic.Record)) {
	tb.Helper()
	var b traffic.Batch
	for {
		_, err := s.Next(context.Background())
		if errors.Is(err, io.EOF) {
			return
		}
		check(tb, err)
		for s.Read(0, &b) {
			for _, r := range b.Records {
				visit(r)
			}
		}
	}
}

func played(tb testing.TB, frames tape, payload int) *Replay {
	r := NewReplay(&frames, Pace{}, Config{PayloadBytes: payload})
	play(tb, r, func(traffic.Record) {})
	return r
}

func readBack(tb testing.TB, pcapng []byte) (frames []capture.Frame) {
	tb.Helper()
	reader, err := capture.Open([]string{"-"}, bytes.NewReader(pcapng))
	check(tb, err)
	defer reader.Close()
	for {
		f, err := reader.NextFrame()
		if errors.Is(err, io.EOF) {
			return frames
		}
		check(tb, err)
		f.Data = slices.Clone(f.Data)
		frames = append(frames, f)
	}
}

func TestPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // the clock is simulated
		var frames tape
		for _, second := range []time.Duration{0, 50, 100, 102, 5000, 10, 14} {
			frames.add(traffic.LinkRaw, segment(client, server, 0, ""), 1, second*time.Second, 0)
		}
		frames.add(traffic.LinkEthernet, wrap(macs+"0806"), 1, 14*time.Second, 0)
		r := NewReplay(&frames, Pace{Speed: 2, From: epoch + int64(5*time.Second)}, DefaultConfig())
		began := time.Now()
		var got []time.Duration
		play(t, r, func(traffic.Record) { got = append(got, time.Since(began).Round(time.Second/4)/time.Second) })
		if want := []time.Duration{0, 0, 5, 6, 11, 11, 13}; !slices.Equal(got, want) {
			t.Errorf("played at seconds %d, want %d", got, want)
		}
		if totals := r.Totals(); totals.Records != 8 || totals.Packets != 8 || totals.Bytes != 7*40+14 {
			t.Errorf("totals %+v", totals)
		}
	})
}

func TestEvidenceIsCutAfterTheInnermostHeader(t *testing.T) {
	inner, other := segment(client, server, 1, "secret"), netip.MustParseAddr("203.0.113.1")
	plain, tunnel := ethernet("8100 0007", inner), ethernet("", ip(other, other, traffic.IPIP, inner))
	var frames tape
	frames.add(traffic.LinkEthernet, plain, 1, 0, 0)
	frames.add(traffic.LinkEthernet, ethernet("", segment(client, other, 1, "")), 1, 1, 0)
	frames.add(traffic.LinkEthernet, tunnel, 1, 2, 0)
	frames.add(traffic.LinkRaw, inner, 1, 3, 0)
	whole := [][]byte{plain, tunnel, wrap("000000000000 000000000000 0800", inner)}
	for _, payload := range []int{0, 2, 6} {
		pcapng, n, last := played(t, frames, payload).Evidence(netip.PrefixFrom(server, 32), 0, 10)
		if n != 3 || last != epoch+3 {
			t.Fatalf("%d frames up to %d", n, last)
		}
		for i, f := range readBack(t, pcapng) {
			if want := whole[i][:len(whole[i])-6+payload]; !bytes.Equal(f.Data, want) || int(f.WireLen) != len(whole[i]) {
				t.Errorf("frame %d of %d bytes is\n%x, want\n%x", i, f.WireLen, f.Data, want)
			}
		}
	}
}

func TestEvidenceChunksCanBeJoined(t *testing.T) {
	var frames tape
	frames.add(traffic.LinkRaw, segment(client, server, 1, "x"), 100, 0, time.Second)
	frames.add(traffic.LinkEthernet, numbered(1)[0], 100, time.Second, time.Second)
	first, n, last := played(t, frames[:100], 1).Evidence(everyone, 0, 10)
	r := played(t, frames, 0)
	second, m, last := r.Evidence(everyone, last, 1000)
	if none, _, same := r.Evidence(everyone, last, 1000); n != 10 || m != 100 || none != nil || same != last {
		t.Fatalf("chunks of %d and %d frames, then %d bytes", n, m, len(none))
	}
	for want, args := range map[string][]string{
		"1700000000.090000 IP 198.51.100.1.40000 > 192.0.2.10.80": {"tcpdump", "-nttr", "-"},
		"Number of packets:   110":                                {"capinfos", "-c", "/dev/stdin"},
	} {
		cmd := exec.Command(testenv.Program(t, args[0]), args[1:]...)
		cmd.Stdin = bytes.NewReader(slices.Concat(first, second))
		if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), want) {
			t.Errorf("%s: %v\n%s", args[0], err, out)
		}
	}
}

func TestAFloodLeavesTheSecondsBeforeIt(t *testing.T) {
	for _, payload := range []int{0, maxPayloadBytes} {
		var frames tape
		small, large := numbered(1)[0], ethernet("", segment(client, server, 0, strings.Repeat("x", 1400)))
		frames.add(traffic.LinkEthernet, large, 3000, 0, 30*time.Second)
		frames.add(traffic.LinkEthernet, large, 500_000, 30*time.Second, 5*time.Second)
		frames.add(traffic.LinkEthernet, small, 200, 35*time.Second, 2*time.Second)
		pcapng, _, _ := played(t, frames, payload).Evidence(everyone, 0, 1<<30)
		var kept [37]int
		for _, f := range readBack(t, pcapng) {
			kept[(f.Time-epoch)/1e9]++
		}
		rate := historyRate * usualEntry / max(usualEntry, entryHeader+min(54+payload, len(large)))
		if kept[28] != 100 || kept[30] > rate+300 || kept[33] < rate*9/10 || kept[33] > rate*11/10 || kept[36] != 100 {
			t.Errorf("payload %d: frames kept in each second: %v", payload, kept)
		}
	}
}

func FuzzEvidence(f *testing.F) {
	f.Add(uint16(traffic.LinkEthernet), ethernet("8100 0001", segment(client, server, 0, "data")), uint8(2))
	f.Add(uint16(traffic.LinkRaw), ip(client, server, traffic.IPIP, segment(client, server, 0, "")[:30]), uint8(0))
	f.Fuzz(func(t *testing.T, link uint16, frame []byte, payload uint8) {
		var frames tape
		frames.add(traffic.Link(link), frame, 1, 0, 0)
		if pcapng, n, _ := played(t, frames, int(payload)).Evidence(everyone, 0, 1); n > 0 {
			if got := readBack(t, pcapng); len(got) != 1 || got[0].Time != epoch || len(got[0].Data) > int(got[0].WireLen) {
				t.Errorf("read back %+v", got)
			}
		}
	})
}

func TestValidate(t *testing.T) {
	check(t, DefaultConfig().Validate())
	for want, cfg := range map[string]Config{
		"workers is -1": {-1, 16, 0}, "ring_mib is 0": {}, "4 workers need": {4, 2, 0}, "payload_bytes is 1501": {0, 16, 1501},
	} {
		if err := cfg.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", cfg, err, want)
		}
	}
}
