package flow

import "github.com/weir/weir/internal/traffic"

const (
	// sequenceReach is how far a flow's numbers may move between two packets that we see.
	// It is wide enough for 1:1,000 sampling, and random numbers pass one time in a thousand.
	sequenceReach = 1 << 26
	// maxRepeats allows for runs of duplicate ACKs.
	maxRepeats = 200
	// unknownScale makes every window but zero a wide one.
	unknownScale = 15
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

// carriesOn reports whether a segment neither opens nor closes its connection.
func carriesOn(r *traffic.Record) bool {
	return signalOfFlags[r.TCPFlags&63] == StrayACK && r.Has(traffic.MarkTransport)
}

// segment handles any TCP packet. Its flow is e, which may be nil.
func (t *Table) segment(e *entry, b *traffic.Batch, r *traffic.Record, k Key) Verdict {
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
	switch {
	case e == nil && signal == StrayRST:
		return Verdict{Signal: signal} // nothing can follow it
	case e == nil, signal == SYN, signal == BareSYN:
		e = t.open(e, k, signal)
		e.seq, e.ack, e.scale = r.Seq, r.Ack, r.WindowScale
		if signal > BareSYN {
			e.scale = unknownScale
		}
		e.set(waiting, signal == StrayData)
		e.set(windowClosed, signal == StrayACK && r.Window == 0)
		return Verdict{Signal: signal, Facts: Opens}
	case signal == OddFlags:
		return Verdict{Signal: signal}
	case signal == SYNACK || signal == StrayRST:
		return e.answerOrAbort(k, signal)
	}

	e.state |= closed * state(bit(signal == StrayFIN))
	// A flow joined in mid-stream may have been entered from the server's side.
	fromClient := e.isReply(k) && !e.is(twoWay) && e.opening > SYNACK && r.SrcPort > r.DstPort
	var proves Signal
	if e.isReply(k) {
		proves = e.proveByReply(r)
	} else if proves, signal = e.proveOnward(r, signal); signal.Doubtful() {
		v := Verdict{Signal: signal, Proves: proves}
		// A closed window is the one thing that holds an honest connection's numbers still.
		if r.Seq == e.seq && r.Ack == e.ack && r.Window == 0 && r.PayloadLen == 0 {
			e.noteClosedWindow(&v, beat(t.now)-e.last > pause)
		}
		e.seq, e.ack, e.last = r.Seq, r.Ack, beat(t.now)
		return v
	}
	e.set(established, e.is(twoWay|shookHands) && (e.is(spoke) || !e.is(shookHands)))
	v := e.converse(b, r, k, beat(t.now))
	v.Proves = proves
	switch {
	case fromClient: // the checks for slow attacks watch the client, so the ends change places
		e.state = e.state&^(unanswered|windowClosed) ^ openedUpward
		e.seq, e.ack = r.Seq, r.Ack
	case !e.is(twoWay | shookHands): // the next packet has to follow on from this one
		e.state &^= state(bit(r.Ack != e.ack)) * unanswered
		e.seq, e.ack, e.last = r.Seq, r.Ack, beat(t.now)
	}
	return v
}

// answerOrAbort handles a SYN-ACK or RST. Neither proves anything: a spoofed SYN gets them too.
func (e *entry) answerOrAbort(k Key, signal Signal) Verdict {
	v := Verdict{Signal: ProvenTCP}
	if e.isReply(k) {
		v.Facts = Reply | TwoWay
	} else if !e.is(proven) {
		return Verdict{Signal: signal}
	}
	e.set(closed, signal == StrayRST)
	return v
}

// proveByReply returns the signal that a segment to the flow's opener proves, if any.
func (e *entry) proveByReply(r *traffic.Record) Signal {
	e.state |= twoWay
	if r.PayloadLen > 0 && e.state&(shookHands|spoke) == shookHands {
		e.state |= spoke
		return Handshake
	}
	return e.prove()
}

// proveOnward returns the signal that a segment from the flow's opener proves, and its own.
func (e *entry) proveOnward(r *traffic.Record, stray Signal) (proves, own Signal) {
	sent, received := int32(r.Seq-e.seq), int32(r.Ack-e.ack)
	switch {
	case !e.is(proven) && e.opening <= SYNACK:
		e.state |= shookHands
		e.ack = r.Ack
		if r.PayloadLen == 0 && e.opening != SYNACK {
			return e.prove(), Handshake
		}
		e.state |= spoke
	case !e.is(twoWay|shookHands) && !e.inSequence(sent, received, r.PayloadLen > 0):
		return 0, stray
	case e.state&(shookHands|spoke) == shookHands && (r.PayloadLen > 0 || received > 1):
		e.state |= spoke
		return Handshake, ProvenTCP
	}
	return e.prove(), ProvenTCP
}

// inSequence judges a flow that was joined in mid-stream and is seen in one direction. Floods
// repeat their numbers or draw them at random.
func (e *entry) inSequence(sent, received int32, carriesData bool) bool {
	if uint32(sent+sequenceReach) > 2*sequenceReach || uint32(received+sequenceReach) > 2*sequenceReach {
		e.state &^= advanced
		return false
	}
	if received != 0 || sent != 0 && carriesData {
		e.state |= advanced
		e.run = 0
	} else if e.run < maxRepeats {
		e.run++
	}
	return e.is(advanced) && e.run < maxRepeats
}
