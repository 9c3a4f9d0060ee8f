package traffic

// MaxTunnels is how many tunnels, one inside the other, the decoder opens.
const MaxTunnels = 3

const (
	portVXLAN      = 4789
	portLinuxVXLAN = 8472
	portGeneve     = 6081
)

func (r *Record) mayCarry() bool {
	if r.Proto == UDP {
		return r.DstPort == portVXLAN || r.DstPort == portLinuxVXLAN || r.DstPort == portGeneve
	}
	return r.Proto == GRE || r.Proto == IPIP || r.Proto == IPv6
}

// openTunnels appends what the last record carries, and returns the fault of the innermost record.
func (b *Batch) openTunnels() Fault {
	for depth := 0; ; depth++ {
		last := len(b.Records) - 1
		outer := &b.Records[last]
		if outer.Fragment == LaterFragment || !outer.mayCarry() {
			return 0
		}
		payload := b.Payload(outer)
		size, kind := outer.readTunnel(payload)
		if kind == etherOther || size >= len(payload) || depth == MaxTunnels {
			return 0
		}
		from, to := int(outer.PayloadAt)+size, int(outer.PayloadAt)+len(payload)
		inner := b.addRecord(outer.Time, uint32(outer.PayloadLen)-uint32(size))
		inner.Marks = MarkTunnelled
		fault := inner.decode(b.Data[:to], from, from+int(inner.WireLen), kind)
		if fault.Skips() {
			b.dropRecord()
			return 0
		}
		b.Records[last].Marks |= MarkCarrier // addRecord may have moved outer
		if fault != 0 {
			return fault
		}
	}
}

// readTunnel returns the size of the tunnel header that r's payload begins with, and what follows it.
func (r *Record) readTunnel(h []byte) (int, etherType) {
	const vxlanValid = 0x08
	switch {
	case r.Proto == IPIP:
		return 0, etherIPv4
	case r.Proto == IPv6:
		return 0, etherIPv6
	case r.Proto == GRE:
		return r.readGRE(h)
	case len(h) < 8 || !r.Has(MarkTransport):
		return 0, etherOther
	case r.DstPort == portGeneve && h[0]>>6 == 0: // version 0, then the options' length (RFC 8926)
		return 8 + int(h[0])*4, etherType(be16(h, 2))
	case r.DstPort != portGeneve && h[0]&vxlanValid != 0:
		return 8, etherBridged
	}
	return 0, etherOther
}

func (r *Record) readGRE(h []byte) (int, etherType) {
	const checksum, routing, key, sequence, version = 0x8000, 0x4000, 0x2000, 0x1000, 0x0007
	if len(h) < 4 || be16(h, 0)&(routing|version) != 0 {
		return 0, etherOther
	}
	flags, kind, size := be16(h, 0), etherType(be16(h, 2)), 4
	for _, field := range [...]uint16{checksum, key, sequence} {
		if flags&field != 0 {
			size += 4
		}
	}
	if kind != etherERSPAN && kind != etherERSPAN3 {
		return size, kind
	}
	r.Marks |= MarkMirror
	switch {
	case kind == etherERSPAN3:
		mirror, inside := afterERSPAN3(h[min(size, len(h)):])
		return size + mirror, inside
	case flags&sequence != 0: // type II; type I has no sequence number and no header of its own
		size += 8
	}
	return size, etherBridged
}

func afterERSPAN3(h []byte) (int, etherType) {
	const ethernetFrame, ipPacket = 0, 2
	if len(h) < 12 {
		return 0, etherOther
	}
	size := 12 + int(h[11]&1)*8 // the last bit announces a platform-specific subheader
	switch frameType := h[10] >> 2 & 0x1f; {
	case frameType == ethernetFrame:
		return size, etherBridged
	case frameType == ipPacket && size < len(h):
		return size, byIPVersion(h[size])
	}
	return 0, etherOther
}
