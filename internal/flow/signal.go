// Package flow follows conversations in fixed memory, and says of each packet how it stands in
// its own: part of a proven exchange, or one of the kinds of packet that floods are made of.
package flow

// Signal is the one label that a packet gets.
type Signal uint8

// The first three signals are packets of proven conversations, and replies. The others are
// doubtful: healthy traffic has them too, but in proportion, and mostly proves them later.
const (
	ProvenTCP Signal = iota
	ProvenUDP
	ProvenOther

	SYN         // opens a connection
	BareSYN     // opens one as no operating system does: without options, or with data
	SYNACK      // answers no SYN that was seen
	StrayACK    // belongs to no connection that was seen, like the next three
	StrayData   //
	StrayFIN    //
	StrayRST    //
	OddFlags    // has flags or a header that TCP never sends
	Handshake   // completes a connection, which is proved by carrying data
	HTTPRequest // on a proven connection
	Trickle     // a few more bytes, after a pause, of a request that has had no answer
	ClosedWindow

	Datagram    // one-way UDP
	Stream      // one-way UDP whose payloads follow on from each other, as a protocol's do
	Reflected   // one-way UDP from the port of a service that is used for amplification
	DNSQuery    // answered or not
	QUICInitial // proved when the sender gets past the handshake

	ICMP      // anything but an error, or a reply that was asked for
	ICMPError // quotes no flow that was seen
	Fragment  // a later fragment, between hosts whose first fragments are not proven
	Tunnel    // a one-way tunnel packet
	OtherIP   // one-way, in any other protocol

	Signals // how many there are
)

var signalNames = [Signals]string{
	"TCP packets", "UDP packets", "packets of other protocols",
	"SYNs", "SYNs", "SYN-ACKs", "ACKs", "TCP data packets", "FINs", "RSTs", "TCP packets with impossible flags",
	"handshakes", "HTTP requests", "request pieces", "closed-window ACKs",
	"UDP packets", "UDP packets", "UDP replies", "DNS queries", "QUIC Initials",
	"ICMP packets", "ICMP errors", "fragments", "tunnel packets", "packets in other protocols",
}

// String names the signal's packets, in the plural, for use in a sentence.
func (s Signal) String() string { return signalNames[s] }

// Doubtful reports whether the packet has yet to show that it belongs to a conversation.
func (s Signal) Doubtful() bool { return s > ProvenOther }

// Set is a set of signals.
type Set uint32

// All holds every signal.
const All Set = 1<<Signals - 1

// SetOf returns the set of the given signals.
func SetOf(signals ...Signal) Set {
	var set Set
	for _, s := range signals {
		set |= 1 << s
	}
	return set
}

// Has reports whether s is in the set.
func (set Set) Has(s Signal) bool { return set>>(s&31)&1 != 0 }

// Each yields the members in order.
func (set Set) Each(yield func(Signal) bool) {
	for s := range Signals {
		if set.Has(s) && !yield(s) {
			return
		}
	}
}

// Facts are what else the table knows about a packet.
type Facts uint8

const (
	// Opens marks the first packet of a flow.
	Opens Facts = 1 << iota
	// TwoWay marks a packet of a flow that has been seen in both directions.
	TwoWay
	// Reply marks a packet that goes to the end that opened the flow.
	Reply
	// Refusal marks an ICMP error about a flow that was seen.
	Refusal
	// InRequest marks a Trickle that follows an HTTP request line, or is text sent to a web port.
	InRequest
	// SeenFromStart marks a ClosedWindow of a connection whose handshake was seen.
	SeenFromStart
	// Settled marks a packet of a tunnel that is two-way or past its first few packets.
	Settled
)

// Verdict is how one packet stands.
type Verdict struct {
	Signal Signal
	// Proves, if not zero, is the signal of the earlier packet that this one vouches for.
	// That packet went to this one's destination, or for a Reply to its source.
	Proves Signal
	Facts  Facts
	_      byte // four bytes move as one
}

// Has reports whether any of the facts holds.
func (v Verdict) Has(f Facts) bool { return v.Facts&f != 0 }

// Routine reports whether the packet only carries on a proven conversation.
func (v Verdict) Routine() bool {
	return bit(v.Signal.Doubtful())|uint32(v.Proves)|uint32(v.Facts&Refusal) == 0
}
