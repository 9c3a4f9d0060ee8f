package nft

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/traffic"
)

// A SYN proxy has three stages: untrack keeps SYNs out of connection tracking, answer replies to
// them with a cookie, and admit opens the connection to the server when the cookie comes back.
//
// The kernel drops an ACK with no valid cookie, which would cut the connections that are older
// than the tracking. But a cookie offers a window of zero, so it comes back in a bare ACK. Other
// packets are left for tracking to pick up, and so is a bare ACK that is sent again, as a
// keep-alive is. This needs no change to nf_conntrack_tcp_loose.
const (
	untrackStage, answerStage, admitStage = "untrack", "answer", "admit"

	cookiesChain = "cookies"
	triedSet     = "tried"
	mostTried    = 1 << 17
	triedFor     = 90 * time.Second // Linux repeats a keep-alive after 75

	beforeTracking = -310
	// The proxy's own SYN passes by the machine's firewall, so that must first accept the client's ACK.
	afterFirewall = 200
	// The kernel does not translate the scale. One below the server's is slower, but safe.
	windowScale = 7
)

var (
	opening = rule.Flags{Mask: traffic.SYN | traffic.ACK, Value: traffic.SYN}
	bareACK = rule.Flags{Mask: traffic.SYN | traffic.ACK | traffic.FIN | traffic.RST | traffic.PSH, Value: traffic.ACK}
)

func (l *layout) addProxy(o *defend.Order) {
	l.addCookies()
	l.place(untrackStage, o, func(s *statement) {
		s.flags(opening)
		s.add(&expr.Notrack{})
	})
	l.place(answerStage, o, func(s *statement) {
		s.flags(opening)
		s.tracked(expr.CtStateBitUNTRACKED)
		s.add(&expr.Counter{}, synProxy(familyOf(o.Dst)))
	})
	l.place(admitStage, o, func(s *statement) {
		s.flags(bareACK)
		s.tracked(expr.CtStateBitNEW | expr.CtStateBitINVALID)
		s.add(jump(cookiesChain))
	})
}

func (l *layout) hookProxies() {
	l.addStages(untrackStage, &hook{unix.NF_INET_PRE_ROUTING, beforeTracking}, untrackStage)
	for name, number := range map[string]nftables.ChainHook{"input": unix.NF_INET_LOCAL_IN, "forward": unix.NF_INET_FORWARD} {
		l.addStages(answerStage+"_"+name, &hook{number, beforeDefrag}, answerStage)
		l.addStages(admitStage+"_"+name, &hook{number, afterFirewall}, admitStage)
	}
}

// addCookies adds the chain that checks cookies. While it exists, even with no way into it, the
// kernel goes on translating the sequence numbers and timestamps of proxied connections.
func (l *layout) addCookies() {
	tcp, ackNumber := []expr.Any{meta(expr.MetaKeyL4PROTO), equals(traffic.TCP)}, transport(8, 4)
	step := func(name string, exprs ...expr.Any) entry {
		return entry{name: name, write: func(s *statement) { s.add(slices.Concat(tcp, exprs)...) }}
	}
	// Each number has a bucket of one packet. Unlike a lookup, this is listed in a form that nft reads back.
	seenBefore := &expr.Dynset{SrcRegKey: register, SetName: triedSet, Operation: unix.NFT_DYNSET_OP_ADD, Exprs: []expr.Any{
		&expr.Limit{Type: expr.LimitTypePkts, Rate: 1, Unit: expr.LimitTimeHour, Burst: 1, Over: true},
	}}
	l.sets[triedSet] = &set{Set: nftables.Set{KeyType: nftables.TypeMark, Dynamic: true, HasTimeout: true, Timeout: triedFor, Size: mostTried}}
	l.chains[cookiesChain] = &chain{entries: []entry{
		step("repeated", ackNumber, seenBefore, &expr.Verdict{Kind: expr.VerdictAccept}),
		step("check", synProxy(ipv4)), // the options come from the cookie
	}}
}

func synProxy(f *family) expr.Any {
	return &expr.SynProxy{Mss: f.mss, Wscale: windowScale, Timestamp: true, SackPerm: true}
}

func (s *statement) tracked(states uint32) {
	s.add(&expr.Ct{Key: expr.CtKeySTATE, Register: register}, masked(binary.NativeEndian.AppendUint32(nil, states)...), differs(0, 0, 0, 0))
}
