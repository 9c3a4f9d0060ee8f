package traffic

import "encoding/binary"

// Fields is a set of header fields.
type Fields uint16

// The fields that a stencil can hold fixed.
const (
	FieldSrc Fields = 1 << iota
	FieldLength
	FieldTTL
	FieldSrcPort
	FieldDstPort
	FieldTCPFlags
	FieldWindow
	FieldICMP // type and code
	FieldHead // the first eight bytes of a UDP payload
)

// Window is the start of an Ethernet frame, and whatever follows a shorter one.
type Window [windowFrom + 64]byte

const windowFrom = 12 // the addresses before it do not matter

// Stencil tells, far sooner than decoding would, that a frame has the same fields as another.
// Its zero value fits nothing.
type Stencil struct {
	mask, value [8]uint64
	cut         bool
}

// Cut makes the stencil fit the frames that share with this one the given fields, the first dstBits
// of the destination, the protocol and the kind of fragment. If the frame has an unusual layout, it
// fits nothing.
func (s *Stencil) Cut(link Link, frame []byte, r *Record, fields Fields, dstBits int) {
	var mask, value Window
	copy(value[:], frame)
	const ip = ethernetLen
	kind := etherType(be16(value[:], windowFrom))
	plain := kind == etherIPv4 && value[ip] == 0x45 || kind == etherIPv6 && value[ip+6] == r.Proto
	if s.cut = plain && link == LinkEthernet; !s.cut {
		return
	}
	hold := func(at, n int) {
		copy(mask[at:at+n], "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff")
	}
	hold(windowFrom, 2)
	length, ttl, proto, src, addrLen := ip+4, ip+7, ip+6, ip+8, 16
	if mask[ip] = 0xf0; kind == etherIPv4 {
		length, ttl, proto, src, addrLen = ip+2, ip+8, ip+9, ip+12, 4
		mask[ip], mask[ip+6], mask[ip+7] = 0xff, 0x3f, 0xff
	}
	hold(proto, 1)
	dst, transport := src+addrLen, src+2*addrLen
	if hold(dst, dstBits/8); dstBits%8 != 0 {
		mask[dst+dstBits/8] = ^(0xff >> (dstBits % 8))
	}
	for _, f := range [...]struct {
		Fields
		at, n int
	}{
		{FieldSrc, src, addrLen}, {FieldLength | FieldHead, length, 2}, {FieldTTL, ttl, 1},
		{FieldSrcPort | FieldICMP, transport, 2}, {FieldDstPort, transport + 2, 2},
		{FieldTCPFlags, transport + 13, 1}, {FieldWindow, transport + 14, 2}, {FieldHead, transport + 8, min(int(r.Captured), 8)},
	} {
		if fields&f.Fields != 0 {
			hold(f.at, f.n)
		}
	}
	for i := range s.mask {
		s.mask[i] = mask.word(i)
		s.value[i] = value.word(i) & s.mask[i]
	}
}

func (w *Window) word(i int) uint64 { return binary.LittleEndian.Uint64(w[windowFrom+8*i:]) }

// Fits reports whether the frame shares the fields.
func (s *Stencil) Fits(w *Window) bool {
	m, v := &s.mask, &s.value
	return (w.word(0)&m[0]^v[0])|(w.word(1)&m[1]^v[1])|(w.word(2)&m[2]^v[2])|(w.word(3)&m[3]^v[3]) == 0 &&
		(w.word(4)&m[4]^v[4])|(w.word(5)&m[5]^v[5])|(w.word(6)&m[6]^v[6])|(w.word(7)&m[7]^v[7]) == 0 && s.cut
}
