package flow

import "github.com/weir/weir/internal/traffic"

const (
	// trickleBytes is the most that a slow request adds at a time.
	trickleBytes = 256
	// A receive window under tinyWindow, within a connection's first earlyPackets, is no
	// accident: a paused video closes its window only after megabytes.
	tinyWindow   = 1024
	earlyPackets = 128

	// unanswered is what the server's next byte clears.
	unanswered = waiting | inRequest | trickled
)

// bit is 1 for true, and compiles to no branch.
func bit(b bool) uint32 {
	if b {
		return 1
	}
	return 0
}

// converse follows a segment of a proven connection. Most packets pass through here, and their
// direction and size cannot be predicted, so it computes with bits and branches once.
func (e *entry) converse(b *traffic.Batch, r *traffic.Record, k Key, now beat) Verdict {
	back := bit(e.isReply(k))
	e.state |= state(back) * twoWay
	e.count += uint8(bit(e.count < 255) &^ back)
	v := Verdict{Signal: ProvenTCP, Facts: Facts(back)*Reply | Facts(bit(e.is(twoWay)))*TwoWay}

	slow := (bit(r.PayloadLen-1 < trickleBytes) | bit(e.tinyWindow(r))) &^ back
	if slow|uint32(r.App)|bit(now-e.last > 2*dormant) != 0 {
		return e.watchClient(v, b, r, now)
	}
	return v
}

func (e *entry) tinyWindow(r *traffic.Record) bool {
	return uint32(r.Window)<<(e.scale&15) < tinyWindow
}

// watchClient looks for slow attacks, by comparing each of the client's requests, small segments
// and tiny windows with the last. Its acknowledgements show what the server sent in between, even
// where that is out of view.
func (e *entry) watchClient(v Verdict, b *traffic.Batch, r *traffic.Record, now beat) Verdict {
	request := r.App == traffic.AppHTTPRequest
	if request {
		v.Signal = HTTPRequest
	}
	small := r.PayloadLen-1 < trickleBytes
	if v.Has(Reply) || !request && !small && !e.tinyWindow(r) {
		e.last = now - min(now-e.last, dormant) // no longer stale, and still after a pause
		return v
	}

	sent, received, paused := r.Seq-e.seq, r.Ack-e.ack, now-e.last > pause
	e.seq, e.ack, e.last = r.Seq, r.Ack, now
	e.state &^= state(bit(received > 1)) * unanswered // one byte may be a FIN
	switch {
	case request:
		e.state |= waiting | inRequest
	case small:
		if e.is(waiting) && paused && int32(sent) > 0 && (sent <= trickleBytes || e.is(inRequest)) {
			e.noteTrickle(&v, b, r)
		}
		e.state |= waiting
	case r.PayloadLen == 0:
		e.noteClosedWindow(&v, paused && received <= 4*tinyWindow)
	}
	return v
}

// noteTrickle handles a few bytes that come after a pause, with the last ones still unanswered.
// Any protocol does that once in a while, so what is not HTTP has to do it twice.
func (e *entry) noteTrickle(v *Verdict, b *traffic.Batch, r *traffic.Record) {
	if e.is(inRequest) || IsWebPort(r.DstPort) && isText(b.Payload(r)) {
		v.Signal, v.Facts = Trickle, v.Facts|InRequest
	} else if e.is(trickled) {
		v.Signal = Trickle
	}
	e.state |= trickled
}

func (e *entry) noteClosedWindow(v *Verdict, stalled bool) {
	if stalled && e.state&(windowClosed|closed) == windowClosed && e.count < earlyPackets {
		v.Signal = ClosedWindow
		if e.is(shookHands) {
			v.Facts |= SeenFromStart
		}
	}
	e.state |= windowClosed
}

func isText(payload []byte) bool {
	for _, c := range payload {
		if c > '~' || c < ' ' && c != '\r' && c != '\n' && c != '\t' {
			return false
		}
	}
	return len(payload) > 0
}
