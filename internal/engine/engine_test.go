package engine_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/meter"
	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/internal/source/capture"
	"github.com/weir/weir/internal/traffic"
)

var mixtures = flag.Uint64("mixtures", 20, "how many random mixtures of traffic to analyse")

func TestAnyMixtureGivesOneSoundResult(t *testing.T) {
	for seed := range *mixtures {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			result, first := analyze(t, seed)
			if _, second := analyze(t, seed); !bytes.Equal(first, second) {
				t.Error("two runs differ")
			}
			if err := report.Text(io.Discard, result, true); err != nil {
				t.Error(err)
			}
			for _, wrong := range []string{"NaN", "+Inf", "-Inf", "%!", "invalid Prefix", "invalid IP"} {
				if bytes.Contains(first, []byte(wrong)) {
					t.Errorf("the JSON holds %q", wrong)
				}
			}
			for i := range result.Incidents {
				checkIncident(t, &result.Incidents[i])
			}
		})
	}
}

func analyze(t *testing.T, seed uint64) (*engine.Result, []byte) {
	cfg := meter.Config{Seed: seed}
	if seed%3 == 0 {
		cfg.Networks = []netip.Prefix{netip.MustParsePrefix("10.0.0.0/25"), netip.MustParsePrefix("2001:db8::/48")}
	}
	result, err := engine.Analyze(context.Background(), newMixture(seed), cfg)
	if err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	if err := report.JSON(&out, result); err != nil || !json.Valid(out.Bytes()) {
		t.Fatalf("the JSON is not valid: %v", err)
	}
	return result, out.Bytes()
}

func checkIncident(t *testing.T, inc *incident.Incident) {
	require := func(holds bool, what string) {
		if !holds {
			t.Errorf("%s of %v on %v from %v: want %s", inc.Severity, inc.Vectors, inc.Target, inc.Start, what)
		}
	}
	isShare := func(x float64) bool { return x >= 0 && x <= 1 }
	require(inc.Target.IsValid() && inc.Target == inc.Target.Masked(), "a target")
	require(!inc.End.Before(inc.Start), "no end before the start")
	require(!inc.Detected.Before(inc.Start), "no detection before the start")
	require(len(inc.Vectors) > 0 && len(inc.Evidence) > 0 && inc.Counted != "", "vectors and evidence")
	require(inc.Kind == incident.Anomaly || !slices.Contains(inc.Vectors, "surge"), "no surge among an attack's vectors")
	require(inc.Packets > 0 && inc.Sources > 0 && len(inc.Timeline.PPS) > 0, "packets, sources and a timeline")
	require(inc.Patterns != nil && inc.Ports != nil && inc.TopSources != nil && inc.Rules != nil, "lists, not nulls")
	for _, r := range inc.Rules {
		require(r.Tcpdump != "" && r.Nftables != "", "each rule in its forms")
		require(inc.Target.Addr().Is4() || !strings.Contains(r.Tcpdump, " 10.0."), "no IPv4 source in an IPv6 rule")
		require(isShare(r.AttackShare) && (r.Collateral == nil || isShare(*r.Collateral)), "shares from 0 to 1")
	}
}

// mixture is a source of random streams that start, pulse and stop, under a clock that may jump.
type mixture struct {
	*rand.Rand
	streams []*stream
	now     time.Duration
	offset  time.Duration // of timestamps from now
	jumps   float64       // the chance of one at each packet
	grain   time.Duration // of timestamps
	frames  uint64
}

type stream struct {
	next, end, gap, pulse time.Duration
	from, to              pool
	kind                  int
	srcPort, dstPort      uint16 // zero for a random one
	size, tunnels         int
	answered              bool
	sent                  uint32
}

// pool is a number of addresses, a step apart.
type pool struct {
	first      traffic.Addr
	size, step uint64
}

func (p pool) at(i uint64) traffic.Addr {
	return traffic.Addr{Hi: p.first.Hi, Lo: p.first.Lo + i%p.size*p.step}
}

// The kinds of stream.
const (
	segments = iota // the flags follow
	_
	_
	_
	_
	randomFlags
	download
	handshakes
	requests
	trickles
	closedWindows
	noise
	filler
	session
	queries
	initials
	pings
	icmpErrors
	fragments
	otherProtocol
	kinds
)

var flagsOf = [...]uint8{traffic.SYN, traffic.SYN | traffic.ACK, traffic.ACK, traffic.RST, traffic.FIN | traffic.ACK}

const maxFrames = 120_000

func oneOf[T any](m *mixture, choices ...T) T { return choices[m.IntN(len(choices))] }

func newMixture(seed uint64) *mixture {
	m := &mixture{Rand: rand.New(rand.NewPCG(seed, 0)), offset: 1_600_000_000 * time.Second}
	m.jumps, m.grain = oneOf(m, 0, 0, 1e-4, 1e-3), oneOf(m, 1, 1, 1, 1, time.Millisecond, time.Second)
	length := oneOf(m, 50*time.Millisecond, 2*time.Second, 10*time.Second, time.Minute, 10*time.Minute)
	n := oneOf(m, 1, 3, 8, 20, 40)
	for range n {
		victims, sources := []string{"10.0.0.1", "10.0.0.2", "10.0.0.3", "10.0.0.200", "10.0.1.1"}, []string{"198.18.0.1", "10.0.0.1"}
		if m.IntN(3) == 0 {
			victims, sources = []string{"2001:db8::1", "2001:db8::2", "2001:db8:1::1", "::1"}, []string{"3fff::1", "::ffff:10.0.0.1", "::fffe:ffff:fff0"}
		}
		first := func(choices []string) traffic.Addr {
			return traffic.AddrFrom(netip.MustParseAddr(oneOf(m, choices...)))
		}
		s := &stream{
			next: time.Duration(m.Int64N(int64(length))), pulse: oneOf(m, 0, 0, 0, 300*time.Millisecond, 4*time.Second),
			gap:  time.Second / oneOf[time.Duration](m, 20, 300, 2000, 5000, 20_000, 300_000),
			from: pool{first(sources), oneOf[uint64](m, 1, 4, 60, 1000, 1<<20), 1},
			to:   pool{first(victims), oneOf[uint64](m, 1, 1, 1, 1, 5, 50, 600), oneOf[uint64](m, 1, 1, 256)},
			kind: m.IntN(kinds), size: oneOf(m, 0, 3, 48, 400, 1200), tunnels: oneOf(m, 0, 0, 0, 0, 0, 0, 1, 4), answered: m.IntN(5) == 0,
			srcPort: oneOf[uint16](m, 0, 0, 53, 123, 443, 4444), dstPort: oneOf[uint16](m, 0, 53, 80, 80, 443),
		}
		s.end = s.next + s.gap*time.Duration(1+m.IntN(maxFrames/max(n/2, 2)))
		m.streams = append(m.streams, s)
	}
	return m
}

func (m *mixture) Totals() capture.Totals { return capture.Totals{Frames: m.frames} }

func (m *mixture) Read(b *traffic.Batch) error {
	b.Reset()
	if len(m.streams) == 0 || m.frames >= maxFrames {
		return io.EOF
	}
	for n := 1 + m.IntN(1000); n > 0 && len(m.streams) > 0; n-- {
		s := slices.MinFunc(m.streams, func(a, b *stream) int { return int(min(max(a.next-b.next, -1), 1)) })
		m.now = s.next
		m.send(b, s)
		if s.next += s.gap; s.pulse > 0 && s.next/s.pulse%2 == 1 {
			s.next, s.end = s.next+s.pulse, s.end+s.pulse
		}
		if s.next > s.end {
			m.streams = slices.DeleteFunc(m.streams, func(o *stream) bool { return o == s })
		}
	}
	return nil
}

func (m *mixture) timestamp() int64 {
	if m.Float64() < m.jumps {
		const year = 365 * 24 * time.Hour
		jump := oneOf(m, 60*time.Millisecond, 2*time.Second, time.Minute, 3*time.Hour, year) * oneOf[time.Duration](m, 1, -1)
		if m.IntN(4) == 0 {
			return oneOf(m, 0, math.MaxInt64, int64(m.offset+jump)) // for this packet only
		}
		m.offset += jump
	}
	return int64((m.offset + m.now).Truncate(m.grain))
}

// send adds a stream's next packet, and perhaps its answer.
func (m *mixture) send(b *traffic.Batch, s *stream) {
	// The packets of a connection come in turn; in slow attacks, a round of all connections apart.
	flow, turn := m.Uint64(), s.sent
	switch s.kind {
	case download, session:
		flow = uint64(s.sent % 4)
	case handshakes, requests:
		flow, turn = uint64(s.sent/3), s.sent%3
	case trickles, closedWindows:
		flow, turn = uint64(s.sent%300), s.sent/300
	}
	s.sent++
	src, dst := s.from.at(flow), s.to.at(flow>>1)
	srcPort, dstPort := s.srcPort, s.dstPort
	if srcPort == 0 || s.kind >= handshakes && s.kind <= closedWindows {
		srcPort = 1024 + uint16(flow>>7+flow)%60000
	}
	if dstPort == 0 {
		dstPort = uint16(flow >> 40)
	}

	proto, body := m.body(s, turn, !dst.Is4())
	for i := 0; i == 0 || i == 1 && s.answered; i++ {
		if proto == traffic.TCP || proto == traffic.UDP {
			binary.BigEndian.PutUint32(body, uint32(srcPort)<<16|uint32(dstPort))
		}
		var fragment uint16
		if s.kind == fragments {
			fragment = oneOf[uint16](m, 0x2000, 100, 100)
		}
		frame := ipPacket(src, dst, proto, fragment, body)
		for range s.tunnels {
			gre := []byte{0, 0, 0x08, 0x00}
			if frame[0]>>4 == 6 {
				gre = []byte{0, 0, 0x86, 0xdd}
			}
			frame = ipPacket(traffic.AddrFrom4(198<<24|uint32(flow%s.from.size)), traffic.AddrFrom4(10<<24|1), traffic.GRE, 0, append(gre, frame...))
		}
		b.DecodeFrame(traffic.LinkRaw, m.timestamp(), frame[:min(len(frame), 200)], uint32(len(frame)))
		m.frames++
		src, dst, srcPort, dstPort = dst, src, dstPort, srcPort
	}
}

// body returns what follows the IP header, without its ports.
func (m *mixture) body(s *stream, turn uint32, six bool) (proto uint8, body []byte) {
	payload := make([]byte, s.size)
	if s.kind != filler {
		for i := range payload[:min(s.size, 32)] {
			payload[i] = byte(m.Uint32())
		}
	}
	switch s.kind {
	case randomFlags:
		return tcp(uint8(m.Uint32()), m.Uint32(), 512, payload)
	case download:
		return tcp(traffic.ACK, turn*1000, 512, payload)
	case handshakes, requests, trickles, closedWindows:
		switch {
		case turn == 0:
			return tcp(traffic.SYN, 0, 512, nil)
		case turn == 1 || s.kind == handshakes:
			return tcp(traffic.ACK, 1, 2048, nil)
		case turn == 2:
			return tcp(traffic.ACK, 1, 2048, fmt.Appendf(nil, "GET /?%x HTTP/1.1\r\n", payload[:min(s.size, 4)]))
		case s.kind == trickles:
			return tcp(traffic.ACK, turn*6, 2048, []byte("a: b\r\n"))
		}
		return tcp(traffic.ACK, 30, 0, nil)
	case noise, filler, fragments:
		return udp(payload)
	case session:
		return udp(append(binary.BigEndian.AppendUint32(nil, turn), payload...))
	case queries:
		return udp(fmt.Appendf(nil, "id\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x08%08x\x04test\x00\x00\x01\x00\x01", m.Uint32N(1<<(s.size%31))))
	case initials:
		return udp(append([]byte{0xc0, 0, 0, 0, 1}, payload...))
	case pings, icmpErrors:
		proto, types := traffic.ICMP, [2]byte{8, 3}
		if six {
			proto, types = traffic.ICMPv6, [2]byte{128, 1}
		}
		return proto, append([]byte{types[s.kind-pings], 7: 0}, payload...)
	case otherProtocol:
		return oneOf[uint8](m, 50, traffic.GRE, 253), payload
	}
	return tcp(flagsOf[s.kind-segments], m.Uint32(), 512, payload)
}

func tcp(flags uint8, seq uint32, window uint16, payload []byte) (uint8, []byte) {
	h := []byte{12: 5 << 4, flags, byte(window >> 8), byte(window), 19: 0}
	binary.BigEndian.PutUint32(h[4:], seq)
	return traffic.TCP, append(h, payload...)
}

func udp(payload []byte) (uint8, []byte) {
	n := 8 + len(payload)
	return traffic.UDP, append([]byte{4: byte(n >> 8), byte(n), 7: 0}, payload...)
}

// ipPacket is IPv4 if both addresses are. The fragment field is in IPv4's form.
func ipPacket(src, dst traffic.Addr, proto uint8, fragment uint16, body []byte) []byte {
	be := binary.BigEndian
	if src.Is4() && dst.Is4() {
		h := be.AppendUint16([]byte{0x45, 0}, uint16(20+len(body)))
		h = append(be.AppendUint32(h, uint32(fragment)), 64, proto, 0, 0)
		return append(be.AppendUint32(be.AppendUint32(h, uint32(src.Lo)), uint32(dst.Lo)), body...)
	}
	if fragment != 0 {
		header := be.AppendUint16([]byte{proto, 0}, fragment<<3|fragment>>13)
		proto, body = 44, slices.Concat(header, make([]byte, 4), body)
	}
	h := append(be.AppendUint16([]byte{0x60, 0, 0, 0}, uint16(len(body))), proto, 64)
	for _, word := range []uint64{src.Hi, src.Lo, dst.Hi, dst.Lo} {
		h = be.AppendUint64(h, word)
	}
	return append(h, body...)
}
