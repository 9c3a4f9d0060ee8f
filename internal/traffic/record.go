// Package traffic defines the record that every source yields, and decodes frames into it.
package traffic

// IP protocol numbers that weir treats specially.
const (
	ICMP   uint8 = 1
	IPIP   uint8 = 4
	TCP    uint8 = 6
	UDP    uint8 = 17
	IPv6   uint8 = 41
	GRE    uint8 = 47
	ICMPv6 uint8 = 58
)

// TCP flags, as they stand in the header's fourteenth byte.
const (
	FIN uint8 = 1 << iota
	SYN
	RST
	PSH
	ACK
	URG
	ECE
	CWR
)

// Fragment says which part of an IP datagram a packet holds.
type Fragment uint8

// Only Whole and FirstFragment packets have a transport header.
const (
	Whole Fragment = iota
	FirstFragment
	LaterFragment
)

// App is what the first bytes of a payload look like. It is a hint, not a parse.
type App uint8

// The hints that the decoder gives.
const (
	AppUnknown     App = iota
	AppHTTPRequest     // TCP, any port: begins with an HTTP method and a space
	AppDNSQuery        // UDP to port 53: a standard query with one question and no answer
	AppQUICInitial     // UDP, any port: an Initial packet of QUIC version 1, 2 or a draft
)

// Marks are yes-or-no facts about a record.
type Marks uint8

// The marks that the decoder sets.
const (
	// MarkIPv6 is set when the IP header is version 6.
	MarkIPv6 Marks = 1 << iota
	// MarkTransport is set when the TCP, UDP or ICMP fields were read. A later fragment, a
	// short snap length or a broken transport header leaves it clear.
	MarkTransport
	// MarkBadTransport is set when the transport header contradicts itself or the IP length.
	// Such a packet still loads its destination, so it is a record and not a skipped frame.
	MarkBadTransport
	// MarkTCPOptions is set when the TCP header is longer than 20 bytes.
	MarkTCPOptions
	// MarkCarrier is set on a tunnel's outer packet when the next record is the packet inside.
	MarkCarrier
	// MarkMirror is set on a carrier that is ERSPAN, which is one-way by nature.
	MarkMirror
	// MarkTunnelled is set on a packet that was found inside the record before it.
	MarkTunnelled
)

// Framing is what stood between the link header and the transport header, as far as a
// capture filter has to step over it.
type Framing struct {
	VLANs      uint8 // number of 802.1Q or 802.1ad tags
	MPLSLabels uint8
	PPPoE      bool
	Extensions uint8 // length of the IPv6 extension headers in units of 8 bytes, at most 255
}

// Record is the headers of one IP packet. It holds no pointer, so tables of records cost the
// garbage collector nothing.
type Record struct {
	Time     int64 // nanoseconds since 1970
	Src, Dst Addr
	Seq, Ack uint32 // TCP only

	WireLen   uint32 // length of the whole frame on the wire
	PayloadAt uint32 // where the payload begins in Batch.Data

	IPLen      uint16 // IP header and all that follows it, for IPv6 too; at most 65,535
	PayloadLen uint16 // after the TCP, UDP or 8-byte ICMP header, else after the IP headers; as sent
	Captured   uint16 // how much of the payload the capture kept

	SrcPort, DstPort uint16 // TCP and UDP only
	Window           uint16 // TCP only, not scaled

	Others uint16 // how many more packets this one stands for, where a known flood is sampled

	Proto       uint8 // for IPv6, the protocol after the extension headers
	TTL         uint8
	TCPFlags    uint8
	WindowScale uint8 // the option's shift count on a SYN that carries it
	ICMPType    uint8
	ICMPCode    uint8
	Fragment    Fragment
	App         App
	Marks       Marks
	Framing     Framing
}

// Has reports whether any of the marks is set.
func (r *Record) Has(m Marks) bool { return r.Marks&m != 0 }

// IsICMP reports whether the packet is ICMP of its own IP version.
func (r *Record) IsICMP() bool {
	if r.Has(MarkIPv6) {
		return r.Proto == ICMPv6
	}
	return r.Proto == ICMP
}

// Batch is a run of records in arrival order, with the bytes that they were decoded from.
// Whoever passes a batch to a source owns it, and may reuse it.
type Batch struct {
	Records []Record
	Data    []byte
}

// Payload returns the captured part of r's payload. It is valid until the batch is reused.
func (b *Batch) Payload(r *Record) []byte {
	return b.Data[r.PayloadAt : r.PayloadAt+uint32(r.Captured)]
}

// Sample is a record that outlives its batch.
type Sample struct {
	Record
	Head   [8]byte // the first min(8, Captured) bytes of the payload
	Weight float32 // how many packets the sample stands for
}
