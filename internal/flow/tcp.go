package flow

import "github.com/weir/weir/internal/traffic"

const (
	// sequenceReach is how far a flow's numbers may move between two packets that we see.
	// It is wide enough for 1:1,000 sampling, and random numbers pass one time in a thousand.
	sequenceReach = 1 << 26
	// maxRepeats allows for runs of duplicate ACKs.
	maxRepeats = 200
	// trickleBytes is the most that a slow request adds at a time.
	trickleBytes = 256
	// A receive window under tinyWindow, within a connection's first earlyPackets, is no
	// accident: a paused video closes its window only after megabytes.
	tinyWindow   = 1024
	earlyPackets = 128
)

// signalOfFlags labels a segment that belongs to no known connection.
var signalOfFlags = func() (table [64]Signal) {
	for i := range table {
		switch flags := uint8(i); flags &^ (traffic.PSH | traffic.URG) {
		case traffic.ACK:
			table[i] = StrayACK
		case traffic.FIN | traffic.ACK:
			table[i] = StrayFIN
		case traffic.RST, traffic.RST | traffic.ACK:
			table[i] = StrayRST
		default:
			table[i] = OddFlags
		}
	}
	table[traffic.SYN] = SYN
	table[traffic.SYN|traffic.ACK] = SYNACK
	return table
}()

func (t *Table) segment(r *traffic.Record, k Key) Verdict {
	signal := signalOfFlags[r.TCPFlags&63]
	switch {
	case r.Has(traffic.MarkBadTransport):
		signal = OddFlags
	case !r.Has(traffic.MarkTransport):
		return Verdict{Signal: ProvenTCP} // the snap length hid the header, so nothing counts against it
	case signal == StrayACK && r.PayloadLen > 0:
		signal = StrayData
	case signal == SYN && (!r.Has(traffic.MarkTCPOptions) || r.PayloadLen > 0):
		signal = BareSYN
	}

	e := t.find(k)
	switch {
	case e == nil && signal == StrayRST:
		return Verdict{Signal: signal} // nothing can follow it
	case e == nil, signal == SYN, signal == BareSYN:
		e = t.open(e, k, signal)
		e.seq, e.ack, e.scale = r.Seq, r.Ack, r.WindowScale
		e.set(waiting, signal == StrayData)
		e.set(windowClosed, signal == StrayACK && r.Window == 0)
		return Verdict{Signal: signal, Facts: Opens}
	case signal == OddFlags:
		return Verdict{Signal: signal}
	case e.isReply(k):
		return t.segmentBack(e, r, signal)
	default:
		return t.segmentOnward(e, r, signal)
	}
}

// segmentBack handles a segment to the end that opened the flow.
func (t *Table) segmentBack(e *entry, r *traffic.Record, signal Signal) Verdict {
	v := Verdict{Signal: ProvenTCP, Facts: Reply | TwoWay}
	switch signal {
	case StrayRST:
		e.state |= closed
		return v
	case SYNACK:
		return v // a spoofed SYN gets this answer too
	}
	// A flow joined in mid-stream may have been entered from the server's side. The checks for
	// slow attacks watch the client, which has the higher port.
	if !e.is(twoWay) && e.opening > SYNACK && r.SrcPort > r.DstPort {
		e.state = e.state&^(waiting|inRequest|windowClosed) ^ openedUpward
		e.seq, e.ack = r.Seq, r.Ack
	}
	e.state |= twoWay
	v.Proves = e.prove()
	if r.PayloadLen > 0 {
		if e.state&(shookHands|spoke) == shookHands {
			v.Proves = Handshake
		}
		e.state |= spoke
		if r.App == traffic.AppHTTPRequest {
			v.Signal = HTTPRequest
		}
	}
	// last times the opener's pauses, so the other end only keeps the entry from going stale.
	if beat(t.now)-e.last > 2*dormant {
		e.last = beat(t.now) - dormant
	}
	return v
}

// segmentOnward handles a later segment from the end that opened the flow.
func (t *Table) segmentOnward(e *entry, r *traffic.Record, signal Signal) Verdict {
	if signal == SYNACK || signal == StrayRST {
		if !e.is(proven) {
			return Verdict{Signal: signal}
		}
		e.set(closed, signal == StrayRST)
		return Verdict{Signal: ProvenTCP}
	}

	sent, received := int32(r.Seq-e.seq), int32(r.Ack-e.ack)
	paused := beat(t.now)-e.last > pause
	e.seq, e.ack, e.last = r.Seq, r.Ack, beat(t.now)
	e.countPacket()
	e.set(closed, signal == StrayFIN || e.is(closed))

	v := Verdict{Signal: ProvenTCP}
	if e.is(twoWay) {
		v.Facts = TwoWay
	}
	switch {
	case !e.is(proven) && e.opening <= SYNACK:
		v.Proves = e.prove()
		e.state |= shookHands
		received = 0
		if r.PayloadLen == 0 && e.opening != SYNACK {
			v.Signal = Handshake
			return v
		}
		e.state |= spoke
	case !e.is(twoWay | shookHands):
		if !e.inSequence(sent, received, r.PayloadLen > 0) {
			// A closed window is the one thing that holds an honest connection's numbers still.
			v.Signal = signal
			if sent == 0 && received == 0 && r.PayloadLen == 0 {
				e.noteWindow(&v, r, paused)
			}
			return v
		}
		v.Proves = e.prove()
	}

	// The opener's acknowledgements show what the other end sent, even where we cannot see it.
	// One byte may be a FIN.
	answered := received > 1
	if e.state&(shookHands|spoke) == shookHands && (answered || r.PayloadLen > 0) {
		v.Proves = Handshake
		e.state |= spoke
	}
	if answered {
		e.state &^= waiting | inRequest
	}
	if r.PayloadLen > 0 {
		e.noteData(&v, r, paused && sent > 0)
	} else {
		e.noteWindow(&v, r, paused)
	}
	return v
}

// inSequence judges a flow that was joined in mid-stream and is seen in one direction. Floods
// repeat their numbers or draw them at random.
func (e *entry) inSequence(sent, received int32, carriesData bool) bool {
	if uint32(sent+sequenceReach) > 2*sequenceReach || uint32(received+sequenceReach) > 2*sequenceReach {
		e.state &^= advanced
		return false
	}
	if received != 0 || sent != 0 && (carriesData || e.is(waiting)) {
		e.state |= advanced
		e.run = 0
	} else if e.run < maxRepeats {
		e.run++
	}
	return e.is(advanced) && e.run < maxRepeats
}

func (e *entry) noteData(v *Verdict, r *traffic.Record, freshAfterPause bool) {
	switch {
	case r.App == traffic.AppHTTPRequest:
		v.Signal = HTTPRequest
		e.state |= inRequest
	case e.is(waiting) && freshAfterPause && r.PayloadLen <= trickleBytes:
		v.Signal = Trickle
		if e.is(inRequest) {
			v.Facts |= InRequest
		}
	}
	e.state |= waiting
}

func (e *entry) noteWindow(v *Verdict, r *traffic.Record, paused bool) {
	// The scale is only known from the SYN.
	tiny := r.Window == 0 || e.opening <= BareSYN && uint32(r.Window)<<(e.scale&15) < tinyWindow
	if tiny && paused && e.state&(windowClosed|closed) == windowClosed && e.count < earlyPackets {
		v.Signal = ClosedWindow
		if e.is(shookHands) {
			v.Facts |= SeenFromStart
		}
	}
	e.set(windowClosed, tiny)
}
