package flow

import "github.com/weir/weir/internal/traffic"

const (
	// trickleBytes is the most that a slow request adds at a time.
	trickleBytes = 256
	// A receive window under tinyWindow, within a connection's first earlyPackets, is no
	// accident: a paused video closes its window only after megabytes.
	tinyWindow   = 1024
	earlyPackets = 128
)

// bit is 1 for true, and compiles to no branch.
func bit(b bool) uint32 {
	if b {
		return 1
	}
	return 0
}

// converse follows a segment of a proven connection, and watches the client for slow attacks.
// Most packets pass through here, and their direction and size cannot be predicted, so it
// computes with bits and branches only on what is rare.
func (e *entry) converse(b *traffic.Batch, r *traffic.Record, k Key, now beat) Verdict {
	back := bit(e.isReply(k))
	onward := back ^ 1
	idle := now - e.last
	paused := bit(idle > pause)
	data := onward & bit(r.PayloadLen > 0)
	fresh := bit(int32(r.Seq-e.seq) > 0)
	// The client's acknowledgements show what the server sent, even where we cannot see it.
	// One byte may be a FIN.
	answered := onward & bit(int32(r.Ack-e.ack) > 1)

	e.state = e.state&^(state(answered)*(waiting|inRequest|trickled)) | state(back)*twoWay
	trickle := data & fresh & paused & bit(r.PayloadLen <= trickleBytes) & bit(e.is(waiting))
	bare := onward &^ data
	tiny := bare & bit(uint32(r.Window)<<(e.scale&15) < tinyWindow)
	e.state = e.state&^(state(bare&^tiny)*windowClosed) | state(data)*waiting

	e.seq += (r.Seq - e.seq) & -onward
	e.ack += (r.Ack - e.ack) & -onward
	e.count += uint8(onward & bit(e.count < 255))
	// last times the client's pauses, so the server only keeps the entry from going stale.
	e.last += idle & -beat(onward|bit(idle > 2*dormant))

	v := Verdict{Signal: ProvenTCP, Facts: Facts(back)*Reply | Facts(bit(e.is(twoWay)))*TwoWay}
	if trickle|tiny|bit(r.App == traffic.AppHTTPRequest) == 0 {
		return v
	}
	switch {
	case r.App == traffic.AppHTTPRequest:
		v.Signal = HTTPRequest
		e.state |= state(onward) * inRequest
	case trickle != 0:
		e.noteTrickle(&v, b, r)
	default:
		e.noteClosedWindow(&v, paused != 0)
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

func (e *entry) noteClosedWindow(v *Verdict, paused bool) {
	if paused && e.state&(windowClosed|closed) == windowClosed && e.count < earlyPackets {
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
