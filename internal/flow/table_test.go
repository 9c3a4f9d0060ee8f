package flow

import (
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/weir/weir/internal/traffic"
)

const syn, ack, fin, rst = traffic.SYN, traffic.ACK, traffic.FIN, traffic.RST

// wire feeds one conversation to a table.
type wire struct {
	*Table
	now   time.Duration
	ends  [2]traffic.Addr
	ports [2]uint16
	seq   [2]uint32
}

const client, server = 0, 1

func eachFamily(t *testing.T, serverPort uint16, test func(*testing.T, *wire)) {
	for _, ends := range [][2]string{{"198.51.100.1", "192.0.2.10"}, {"3fff::1", "2001:db8::10"}} {
		t.Run(ends[server], func(t *testing.T) {
			test(t, &wire{
				Table: NewTable(NewHasher(1), 1), ports: [2]uint16{40000, serverPort}, seq: [2]uint32{1000, 9000},
				ends: [2]traffic.Addr{traffic.AddrFrom(netip.MustParseAddr(ends[0])), traffic.AddrFrom(netip.MustParseAddr(ends[1]))},
			})
		})
	}
}

func (w *wire) send(from int, proto uint8, payload []byte, change func(*traffic.Record)) Verdict {
	r := traffic.Record{
		Src: w.ends[from], Dst: w.ends[1-from], SrcPort: w.ports[from], DstPort: w.ports[1-from], Proto: proto,
		Marks: traffic.MarkTransport, PayloadLen: uint16(len(payload)), Captured: uint16(len(payload)),
	}
	if change != nil {
		change(&r)
	}
	var verdict [1]Verdict
	w.Track(&traffic.Batch{Data: payload}, []traffic.Record{r}, int64(time.Hour+w.now), make([]Key, 1), verdict[:])
	return verdict[0]
}

func (w *wire) tcp(from int, flags uint8, payload string, changes ...func(*traffic.Record)) Verdict {
	return w.send(from, traffic.TCP, []byte(payload), func(r *traffic.Record) {
		r.TCPFlags, r.Seq, r.Ack, r.Window = flags, w.seq[from], w.seq[1-from], 64240
		r.Marks |= traffic.MarkTCPOptions
		w.seq[from] += uint32(len(payload)) + bit(flags&(syn|fin) != 0)
		for _, change := range changes {
			change(r)
		}
	})
}

func (w *wire) connect() {
	w.tcp(client, syn, "")
	w.tcp(server, syn|ack, "")
	w.tcp(client, ack, "")
}

func request(r *traffic.Record) { r.App = traffic.AppHTTPRequest }

func want(t *testing.T, what string, got Verdict, signal, proves Signal) {
	t.Helper()
	if got.Signal != signal || got.Proves != proves {
		t.Errorf("%s: signal %d proving %d, want %d proving %d", what, got.Signal, got.Proves, signal, proves)
	}
}

func TestOnlyTheClientProvesAConnection(t *testing.T) {
	eachFamily(t, 80, func(t *testing.T, w *wire) {
		want(t, "SYN", w.tcp(client, syn, ""), SYN, 0)
		want(t, "SYN-ACK", w.tcp(server, syn|ack, ""), ProvenTCP, 0)
		want(t, "ACK", w.tcp(client, ack, ""), Handshake, SYN)
		want(t, "request", w.tcp(client, ack, "GET /", request), HTTPRequest, Handshake)
		want(t, "answer", w.tcp(server, ack, "200"), ProvenTCP, 0)
		want(t, "FIN", w.tcp(client, fin|ack, ""), ProvenTCP, 0)
		want(t, "RST", w.tcp(client, rst, ""), ProvenTCP, 0)
	})
}

func TestSegmentsOfNoConnection(t *testing.T) {
	eachFamily(t, 80, func(t *testing.T, w *wire) {
		for flags, signal := range map[uint8]Signal{
			syn | ack: SYNACK, ack: StrayACK, fin | ack: StrayFIN, rst: StrayRST, 0: OddFlags, syn | fin: OddFlags, fin: OddFlags,
			syn | traffic.ECE | traffic.CWR: SYN,
		} {
			w.ports[client]++
			want(t, "segment", w.tcp(client, flags, ""), signal, 0)
			if signal != StrayRST {
				want(t, "the victim's RST", w.tcp(server, rst, ""), ProvenTCP, 0)
			}
		}
		w.ports[client]++
		want(t, "SYN with data", w.tcp(client, syn, "x"), BareSYN, 0)
	})
}

func TestOneWayMidStream(t *testing.T) {
	eachFamily(t, 443, func(t *testing.T, w *wire) {
		share := func(next func(*traffic.Record)) float64 {
			w.ports[client]++
			stray := 0
			for range 5000 {
				stray += int(bit(w.tcp(client, ack, "", next).Signal == StrayACK))
			}
			return float64(stray) / 5000
		}
		random := rand.New(rand.NewPCG(1, 1))
		if s := share(func(*traffic.Record) { w.seq[server] += 2896 }); s > 0.001 {
			t.Errorf("%v of a download's ACKs are stray", s)
		}
		if s := share(func(*traffic.Record) {}); s != 1 {
			t.Errorf("only %v of identical ACKs are stray", s)
		}
		if s := share(func(r *traffic.Record) { r.Seq, r.Ack = random.Uint32(), random.Uint32() }); s < 0.99 {
			t.Errorf("only %v of random ACKs are stray", s)
		}
	})
}

func TestTrickle(t *testing.T) {
	eachFamily(t, 80, func(t *testing.T, w *wire) {
		w.connect()
		w.tcp(client, ack, "GET / HTTP/1.1\r\n", request)
		want(t, "piece with no pause", w.tcp(client, ack, "Host: a\r\n"), ProvenTCP, 0)
		w.now += 10 * time.Second
		want(t, "piece after a pause", w.tcp(client, ack, "X-a: 1\r\n"), Trickle, 0)

		w.now += 10 * time.Second
		w.seq[server] += 500 // an answer that we did not see
		want(t, "message after an answer", w.tcp(client, ack, "hello"), ProvenTCP, 0)
		for range 3 {
			w.now += 10 * time.Second
			w.seq[client]--
			want(t, "keep-alive", w.tcp(client, ack, "\x00"), ProvenTCP, 0)
		}
	})
}

func TestClosedWindowCountsOnlyEarlyInAConnection(t *testing.T) {
	eachFamily(t, 80, func(t *testing.T, w *wire) {
		for acks, signal := range map[int]Signal{2: ClosedWindow, 2000: ProvenTCP} {
			w.connect()
			w.tcp(client, ack, "GET /", request)
			for range acks {
				w.seq[server] += 1448
				w.tcp(client, ack, "")
			}
			closeWindow := func(r *traffic.Record) { r.Window = 0 }
			w.tcp(client, ack, "", closeWindow)
			w.now += 3 * time.Second
			want(t, "closed window", w.tcp(client, ack, "", closeWindow), signal, 0)
		}
	})
}

func TestSessionsAreToldFromFiller(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	noise := func(head ...byte) []byte {
		payload := make([]byte, 160)
		_, _ = random.Read(payload)
		return append(head, payload...)
	}
	for name, c := range map[string]struct {
		payload func(i int) []byte
		session bool
	}{
		"RTP":              {func(i int) []byte { return noise(0x80, 0, byte(i>>8), byte(i)) }, true},
		"QUIC with no id":  {func(i int) []byte { return noise(0x40 | byte(i*7)&0x3f) }, true},
		"doubled by a tap": {func(i int) []byte { return binary.LittleEndian.AppendUint64(nil, uint64(i/2)) }, true},
		"noise":            {func(int) []byte { return noise() }, false},
		"one buffer":       {func(int) []byte { return make([]byte, 512) }, false},
		"cut filler":       {func(i int) []byte { return []byte("a filler of some length")[:5+i%17] }, false},
		"empty":            {func(int) []byte { return nil }, false},
	} {
		eachFamily(t, 5004, func(t *testing.T, w *wire) {
			streamed := 0
			for i := range 2000 {
				streamed += int(bit(w.send(client, traffic.UDP, c.payload(i), nil).Signal == Stream))
			}
			if c.session && streamed < 1900 || !c.session && streamed > 40 {
				t.Errorf("%s: %d of 2000 packets are a stream", name, streamed)
			}
		})
	}
}

func TestOneAnswerDoesNotExcuseAFlood(t *testing.T) {
	eachFamily(t, 5004, func(t *testing.T, w *wire) {
		want(t, "first", w.send(client, traffic.UDP, nil, nil), Datagram, 0)
		want(t, "answer", w.send(server, traffic.UDP, nil, nil), ProvenUDP, Datagram)
		want(t, "next", w.send(client, traffic.UDP, nil, nil), ProvenUDP, 0)
		for range 300 {
			w.send(client, traffic.UDP, nil, nil)
		}
		want(t, "much later", w.send(client, traffic.UDP, nil, nil), Datagram, 0)
	})
}

func TestRepliesAndTheirFragments(t *testing.T) {
	eachFamily(t, 53, func(t *testing.T, w *wire) {
		first := func(r *traffic.Record) { r.Fragment = traffic.FirstFragment }
		later := func(r *traffic.Record) { r.Fragment, r.SrcPort, r.DstPort = traffic.LaterFragment, 0, 0 }
		want(t, "unrequested", w.send(server, traffic.UDP, nil, first), Reflected, 0)
		want(t, "its fragment", w.send(server, traffic.UDP, nil, later), Fragment, 0)

		w.ports[client]++
		want(t, "query", w.send(client, traffic.UDP, nil, func(r *traffic.Record) { r.App = traffic.AppDNSQuery }), DNSQuery, 0)
		want(t, "requested", w.send(server, traffic.UDP, nil, first), ProvenUDP, 0)
		want(t, "its fragment", w.send(server, traffic.UDP, nil, later), ProvenOther, 0)
	})
}

func TestSpoofedPacketsLeaveRealFlowsAlone(t *testing.T) {
	eachFamily(t, 443, func(t *testing.T, w *wire) {
		const flows = 10_000
		for port := range uint16(flows) {
			w.ports[client] = 1024 + port
			w.connect()
		}
		honest := w.ends[client]
		for i := range uint32(2 * Capacity) {
			w.ends[client] = traffic.AddrFrom4(240<<24 + i)
			w.tcp(client, syn, "")
		}
		w.ends[client] = honest
		lost := 0
		for port := range uint16(flows) {
			w.ports[client] = 1024 + port
			lost += int(bit(w.tcp(client, ack, "data").Signal.Doubtful()))
		}
		if lost > flows/200 {
			t.Errorf("%d of %d real flows were forgotten", lost, flows)
		}
	})
}

func TestTrackDoesNotAllocate(t *testing.T) {
	table := NewTable(NewHasher(1), 1)
	b := &traffic.Batch{Data: make([]byte, 64)}
	for i, proto := range []uint8{traffic.TCP, traffic.UDP, traffic.ICMP, traffic.GRE} {
		b.Records = append(b.Records, traffic.Record{Proto: proto, SrcPort: uint16(i), ICMPType: 3, Captured: 64, Marks: traffic.MarkTransport})
	}
	keys, verdicts := make([]Key, 4), make([]Verdict, 4)
	if n := testing.AllocsPerRun(100, func() { table.Track(b, b.Records, 1, keys, verdicts) }); n != 0 {
		t.Errorf("Track allocated %v times, want 0", n)
	}
}
