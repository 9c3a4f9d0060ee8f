package traffic

import (
	"bytes"
	"math/rand"
	"net"
	"net/netip"
	"testing"
	"testing/quick"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
)

func TestDecodeAgreesWithGopacket(t *testing.T) {
	agrees := func(seed int64) bool {
		frame := randomFrame(t, seed)
		b, fault := decodeWhole(LinkEthernet, frame)
		want, payload := viaGopacket(frame)
		if fault != 0 || len(b.Records) != len(want) {
			t.Errorf("fault %v and %d records, want %d, in %x", fault, len(b.Records), len(want), frame)
			return false
		}
		if got := b.Payload(&b.Records[len(want)-1]); !bytes.Equal(got, payload) {
			t.Errorf("payload %x, want %x, in %x", got, payload, frame)
		}
		for i, r := range b.Records {
			r.Time, r.WireLen, r.PayloadAt, r.Captured, r.App = 0, 0, 0, 0, 0 // gopacket has nothing like them
			if r != want[i] {
				t.Errorf("record %d of %x:\ngot  %+v\nwant %+v", i, frame, r, want[i])
			}
		}
		// A snap length may take records and fields away, but changes no address or length.
		for captured := range len(frame) {
			cut, fault := decodeCut(LinkEthernet, frame, captured)
			checkInvariants(t, cut, fault)
			for i, r := range cut.Records {
				if w := b.Records[i]; fault != 0 || r.Src != w.Src || r.Dst != w.Dst || r.IPLen != w.IPLen || r.WireLen != w.WireLen {
					t.Errorf("record %d of %x cut at %d: fault %v, %+v", i, frame, captured, fault, r)
				}
			}
		}
		return !t.Failed()
	}
	if err := quick.Check(agrees, &quick.Config{MaxCount: 2000, Rand: rand.New(rand.NewSource(1))}); err != nil {
		t.Error(err)
	}
}

// viaGopacket returns the records that gopacket's layers amount to, and the innermost payload.
func viaGopacket(frame []byte) (records []Record, payload []byte) {
	var framing Framing
	var r *Record
	begin := func(src, dst net.IP, next Record) {
		s, _ := netip.AddrFromSlice(src)
		d, _ := netip.AddrFromSlice(dst)
		next.Src, next.Dst, next.Framing, framing = AddrFrom(s), AddrFrom(d), framing, Framing{}
		if r != nil {
			r.Marks |= MarkCarrier
			next.Marks |= MarkTunnelled
		}
		records = append(records, next)
		r = &records[len(records)-1]
	}
	for _, layer := range gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.Default).Layers() {
		rest := layer.LayerPayload()
		switch l := layer.(type) {
		case *layers.Dot1Q:
			framing.VLANs++
			continue
		case *layers.MPLS:
			framing.MPLSLabels++
			continue
		case *layers.PPPoE:
			framing.PPPoE = true
			continue
		case *layers.ERSPANII:
			r.Marks |= MarkMirror
			continue
		case *layers.IPv4:
			begin(l.SrcIP, l.DstIP, Record{IPLen: l.Length, TTL: l.TTL, Proto: uint8(l.Protocol)})
			if l.FragOffset > 0 {
				r.Fragment = LaterFragment
			}
		case *layers.IPv6:
			begin(l.SrcIP, l.DstIP, Record{IPLen: 40 + l.Length, TTL: l.HopLimit, Proto: uint8(l.NextHeader), Marks: MarkIPv6})
		case *layers.IPv6Destination:
			r.Proto = uint8(l.NextHeader)
			r.Framing.Extensions += uint8(l.ActualLength / 8)
		case *layers.TCP:
			noteTCP(r, l)
		case *layers.UDP:
			r.SrcPort, r.DstPort = uint16(l.SrcPort), uint16(l.DstPort)
			r.Marks |= MarkTransport
		case *layers.ICMPv4:
			r.ICMPType, r.ICMPCode = l.TypeCode.Type(), l.TypeCode.Code()
			r.Marks |= MarkTransport
		case *layers.ICMPv6:
			r.ICMPType, r.ICMPCode, rest = l.TypeCode.Type(), l.TypeCode.Code(), rest[4:]
			r.Marks |= MarkTransport
		default:
			continue
		}
		r.PayloadLen, payload = uint16(len(rest)), rest
	}
	return records, payload
}

func noteTCP(r *Record, l *layers.TCP) {
	r.SrcPort, r.DstPort, r.Seq, r.Ack, r.Window = uint16(l.SrcPort), uint16(l.DstPort), l.Seq, l.Ack, l.Window
	r.Marks |= MarkTransport
	for bit, set := range []bool{l.FIN, l.SYN, l.RST, l.PSH, l.ACK, l.URG, l.ECE, l.CWR} {
		if set {
			r.TCPFlags |= 1 << bit
		}
	}
	for _, option := range l.Options {
		r.Marks |= MarkTCPOptions
		if option.OptionType == layers.TCPOptionKindWindowScale && l.SYN {
			r.WindowScale = option.OptionData[0]
		}
	}
}

// stack builds a random frame with gopacket, from the inside out.
type stack struct {
	*rand.Rand
	t   *testing.T
	buf gopacket.SerializeBuffer
}

func randomFrame(t *testing.T, seed int64) []byte {
	s := stack{rand.New(rand.NewSource(seed)), t, gopacket.NewSerializeBuffer()}
	v6 := s.coin()
	proto := s.transport(v6)
	kind := s.ip(v6, proto, s.Intn(8) == 0)
	for range s.Intn(MaxTunnels + 1) {
		kind = s.ip(s.coin(), s.tunnel(kind), false)
	}
	s.link(kind)
	return s.buf.Bytes()
}

func (s stack) coin() bool  { return s.Intn(2) == 0 }
func (s stack) byte() uint8 { return uint8(s.Uint32()) }

func (s stack) bytes(n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = s.byte()
	}
	return b
}

func (s stack) push(l gopacket.SerializableLayer) {
	if err := l.SerializeTo(s.buf, gopacket.SerializeOptions{FixLengths: true}); err != nil {
		s.t.Fatal(err)
	}
}

func (s stack) transport(v6 bool) layers.IPProtocol {
	s.push(gopacket.Payload(s.bytes(4 + s.Intn(60))))
	src, dst := 50000+s.Intn(10000), 50000+s.Intn(10000) // where gopacket expects no application
	switch kind := s.Intn(3); {
	case kind == 0:
		options := []layers.TCPOption{
			{OptionType: layers.TCPOptionKindMSS, OptionData: s.bytes(2)},
			{OptionType: layers.TCPOptionKindNop},
			{OptionType: layers.TCPOptionKindWindowScale, OptionData: s.bytes(1)},
			{OptionType: layers.TCPOptionKindTimestamps, OptionData: s.bytes(8)},
		}
		s.Shuffle(len(options), func(i, j int) { options[i], options[j] = options[j], options[i] })
		s.push(&layers.TCP{
			SrcPort: layers.TCPPort(src), DstPort: layers.TCPPort(dst), Seq: s.Uint32(), Ack: s.Uint32(),
			FIN: s.coin(), SYN: s.coin(), RST: s.coin(), PSH: s.coin(), ACK: s.coin(), URG: s.coin(), ECE: s.coin(), CWR: s.coin(),
			Window: uint16(s.Uint32()), Options: options[:s.Intn(5)],
		})
		return layers.IPProtocolTCP
	case kind == 1:
		s.push(&layers.UDP{SrcPort: layers.UDPPort(src), DstPort: layers.UDPPort(dst)})
		return layers.IPProtocolUDP
	case v6:
		s.push(&layers.ICMPv6{TypeCode: layers.ICMPv6TypeCode(s.Uint32())})
		return layers.IPProtocolICMPv6
	}
	s.push(&layers.ICMPv4{TypeCode: layers.ICMPv4TypeCode(s.Uint32())})
	return layers.IPProtocolICMPv4
}

func (s stack) ip(v6 bool, proto layers.IPProtocol, fragment bool) layers.EthernetType {
	if v6 {
		for range s.Intn(3) {
			l := &layers.IPv6Destination{Options: []*layers.IPv6DestinationOption{{OptionType: 0x1e, OptionData: s.bytes(4 + 8*s.Intn(3))}}}
			l.NextHeader, proto = proto, layers.IPProtocolIPv6Destination
			s.push(l)
		}
		s.push(&layers.IPv6{Version: 6, NextHeader: proto, HopLimit: s.byte(), TrafficClass: s.byte(), SrcIP: s.bytes(16), DstIP: s.bytes(16)})
		return layers.EthernetTypeIPv6
	}
	l := &layers.IPv4{Version: 4, Protocol: proto, TTL: s.byte(), TOS: s.byte(), SrcIP: s.bytes(4), DstIP: s.bytes(4)}
	for range s.Intn(3) {
		l.Options = append(l.Options, layers.IPv4Option{OptionType: 148, OptionLength: 4, OptionData: s.bytes(2)})
	}
	if fragment {
		l.FragOffset = 1 + uint16(s.Intn(4000))
	}
	s.push(l)
	return layers.EthernetTypeIPv4
}

func (s stack) tunnel(inside layers.EthernetType) layers.IPProtocol {
	switch s.Intn(5) {
	case 0:
		s.push(&layers.GRE{Protocol: inside, ChecksumPresent: s.coin(), KeyPresent: s.coin(), SeqPresent: s.coin()})
		return layers.IPProtocolGRE
	case 1:
		s.link(inside)
		s.push(&layers.ERSPANII{Version: layers.ERSPANIIVersion, SessionID: 1})
		s.push(&layers.GRE{Protocol: layers.EthernetTypeERSPAN, SeqPresent: true})
		return layers.IPProtocolGRE
	case 2:
		s.link(inside)
		s.push(&layers.VXLAN{ValidIDFlag: true, VNI: 7})
		s.push(&layers.UDP{SrcPort: 50000, DstPort: 4789})
		return layers.IPProtocolUDP
	case 3:
		s.link(inside)
		s.push(&layers.Geneve{Protocol: layers.EthernetTypeTransparentEthernetBridging, VNI: 7})
		s.push(&layers.UDP{SrcPort: 50000, DstPort: 6081})
		return layers.IPProtocolUDP
	}
	if inside == layers.EthernetTypeIPv6 {
		return layers.IPProtocolIPv6
	}
	return layers.IPProtocolIPv4
}

func (s stack) link(kind layers.EthernetType) {
	switch s.Intn(4) {
	case 0:
		for i := range 1 + s.Intn(3) {
			s.push(&layers.MPLS{Label: 16 + uint32(s.byte()), StackBottom: i == 0})
		}
		kind = layers.EthernetTypeMPLSUnicast
	case 1:
		ppp := &layers.PPP{PPPType: layers.PPPTypeIPv4}
		if kind == layers.EthernetTypeIPv6 {
			ppp.PPPType = layers.PPPTypeIPv6
		}
		s.push(ppp)
		s.push(&layers.PPPoE{Version: 1, Type: 1, SessionId: 1})
		kind = layers.EthernetTypePPPoESession
	}
	for range s.Intn(3) {
		s.push(&layers.Dot1Q{VLANIdentifier: uint16(s.byte()), Type: kind})
		kind = []layers.EthernetType{layers.EthernetTypeDot1Q, layers.EthernetTypeQinQ}[s.Intn(2)]
	}
	s.push(&layers.Ethernet{SrcMAC: s.bytes(6), DstMAC: s.bytes(6), EthernetType: kind})
}
