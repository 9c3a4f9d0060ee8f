package traffic

import "encoding/binary"

// Throughout the decoder, data is the batch's bytes up to the end of what was captured of the
// packet, and at is an offset into it, which a header's length may have carried past the end.

// Decode appends the records of the frame b.Data[from:to], which a snap length may have cut
// short of its wireLen bytes. A frame gives one record, one more for each tunnel that was opened,
// or none if the fault Skips. Decode allocates only to grow b.Records.
func (b *Batch) Decode(link Link, time int64, from, to int, wireLen uint32) Fault {
	data := b.Data[:to]
	var at int
	var kind etherType
	if link == LinkEthernet && to-from >= ethernetLen {
		at, kind = from+ethernetLen, etherType(be16(data, from+ethernetLen-2))
	} else {
		var fault Fault
		if at, kind, fault = link.open(data, from); fault != 0 {
			return fault
		}
	}

	wireLen = max(wireLen, uint32(to-from))
	r := b.addRecord(time, wireLen)
	fault := r.decode(data, at, from+int(wireLen), kind)
	switch {
	case fault == 0 && r.Proto != TCP && r.mayCarry():
		return b.openTunnels()
	case fault.Skips():
		b.dropRecord()
	}
	return fault
}

// DecodeFrame copies frame to the end of b.Data and decodes it there.
func (b *Batch) DecodeFrame(link Link, time int64, frame []byte, wireLen uint32) Fault {
	from := len(b.Data)
	b.Data = append(b.Data, frame...)
	return b.Decode(link, time, from, len(b.Data), wireLen)
}

// Reset empties the batch and keeps its memory.
func (b *Batch) Reset() { b.Records, b.Data = b.Records[:0], b.Data[:0] }

func (b *Batch) addRecord(time int64, wireLen uint32) *Record {
	n := len(b.Records)
	b.Records = append(b.Records, Record{})
	r := &b.Records[n]
	r.Time, r.WireLen = time, wireLen
	return r
}

func (b *Batch) dropRecord() { b.Records = b.Records[:len(b.Records)-1] }

func be16(b []byte, at int) uint16 { return binary.BigEndian.Uint16(b[at : at+2]) }
func be32(b []byte, at int) uint32 { return binary.BigEndian.Uint32(b[at : at+4]) }
func be64(b []byte, at int) uint64 { return binary.BigEndian.Uint64(b[at : at+8]) }
