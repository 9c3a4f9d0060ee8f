package nft

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/traffic"
)

// From linux/netfilter/nfnetlink_conntrack.h, nf_conntrack_common.h and nf_conntrack_tcp.h.
const (
	ctGet = unix.NFNL_SUBSYS_CTNETLINK<<8 | 1

	ctaTupleOrig, ctaStatus, ctaProtoinfo, ctaSynproxy, ctaStatusMask = 1, 3, 4, 24, 26
	ctaTupleIP, ctaIPv4Dst, ctaIPv6Dst                                = 1, 2, 4
	ctaTupleProto, ctaProtoNum, ctaProtoDstPort                       = 2, 1, 3
	ctaProtoinfoTCP, ctaProtoinfoTCPState                             = 1, 1

	ipsDstNAT, ipsSeqAdjust = 1 << 5, 1 << 6
	tcpTimeWait             = 7 // the states before it are those of an open connection
)

// hasConnection reports whether a tracked connection with this status passes the test.
func (k *kernel) hasConnection(status uint32, test func(attributes) bool) (found bool, err error) {
	bits := binary.BigEndian.AppendUint32(nil, status)
	err = k.ask(ctGet, unix.NLM_F_DUMP, unix.AF_UNSPEC, map[uint16][]byte{ctaStatus: bits, ctaStatusMask: bits}, func(a attributes) {
		found = found || test(a)
	})
	return found, err
}

// hasProxied reports whether a connection that a SYN proxy made is still open.
func (k *kernel) hasProxied() (bool, error) {
	return k.hasConnection(ipsSeqAdjust, func(a attributes) bool {
		return a.get(ctaSynproxy) != nil && a.get(ctaProtoinfo).get(ctaProtoinfoTCP).get(ctaProtoinfoTCPState).number() < tcpTimeWait
	})
}

// translates reports whether TCP to the destination and ports is seen to be redirected by NAT. A
// cookie is for the address and port before that, and would never come back valid.
func (k *kernel) translates(m rule.Match) bool {
	dstKind := uint16(ctaIPv4Dst)
	if familyOf(m.Dst) == ipv6 {
		dstKind = ctaIPv6Dst
	}
	found, _ := k.hasConnection(ipsDstNAT, func(a attributes) bool { // a kernel that cannot tell shows none
		tuple := a.get(ctaTupleOrig)
		dst, _ := netip.AddrFromSlice(tuple.get(ctaTupleIP).get(dstKind))
		proto := tuple.get(ctaTupleProto)
		return m.Dst.Contains(dst) && proto.get(ctaProtoNum).number() == uint64(traffic.TCP) && m.DstPorts.Allows(uint16(proto.get(ctaProtoDstPort).number()))
	})
	return found
}
