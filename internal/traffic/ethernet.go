package traffic

import "encoding/binary"

// AppendEthernet appends a frame of this link type to dst as an Ethernet frame. Any other link
// header is replaced by one whose addresses are zero.
func (l Link) AppendEthernet(dst, frame []byte) []byte {
	if at, kind, fault := l.open(frame, 0); l != LinkEthernet && fault == 0 {
		dst = append(dst, make([]byte, ethernetLen-2)...)
		dst, frame = binary.BigEndian.AppendUint16(dst, uint16(kind)), frame[at:]
	}
	return append(dst, frame...)
}
