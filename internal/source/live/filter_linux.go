package live

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/traffic"
)

// Classic BPF instructions. A load "at" is relative to the X register.
const (
	loadFixed  = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
	loadByteAt = unix.BPF_LD | unix.BPF_B | unix.BPF_IND
	loadHalfAt = unix.BPF_LD | unix.BPF_H | unix.BPF_IND
	loadWordAt = unix.BPF_LD | unix.BPF_W | unix.BPF_IND
	loadSaved  = unix.BPF_LD | unix.BPF_MEM
	setX       = unix.BPF_LDX | unix.BPF_IMM
	loadSavedX = unix.BPF_LDX | unix.BPF_MEM
	save       = unix.BPF_ST
	toX, fromX = unix.BPF_MISC | unix.BPF_TAX, unix.BPF_MISC | unix.BPF_TXA
	add, addX  = unix.BPF_ALU | unix.BPF_ADD, unix.BPF_ALU | unix.BPF_ADD | unix.BPF_X
	and, xorX  = unix.BPF_ALU | unix.BPF_AND, unix.BPF_ALU | unix.BPF_XOR | unix.BPF_X
	multiply   = unix.BPF_ALU | unix.BPF_MUL
	shiftRight = unix.BPF_ALU | unix.BPF_RSH
	ifEqual    = unix.BPF_JMP | unix.BPF_JEQ
	ifAtLeast  = unix.BPF_JMP | unix.BPF_JGE
	ifAnyBit   = unix.BPF_JMP | unix.BPF_JSET
	give       = unix.BPF_RET | unix.BPF_K
	giveA      = unix.BPF_RET | unix.BPF_A

	// SKF_AD_OFF with SKF_AD_PROTOCOL and SKF_AD_PKTTYPE: what the kernel knows about a frame.
	itsProtocol, itsDirection = 0xfffff000, 0xfffff004
)

// program assembles classic BPF, whose jumps all go forward.
type program struct {
	code    []unix.SockFilter
	waiting map[string][]int // jumps to a label that is still to come
}

func (p *program) do(op uint16, k uint32) { p.code = append(p.code, unix.SockFilter{Code: op, K: k}) }

// jump goes to label if the test holds for any of the values.
func (p *program) jump(label string, test uint16, values ...uint32) {
	if p.waiting == nil {
		p.waiting = map[string][]int{}
	}
	for _, k := range values {
		p.waiting[label] = append(p.waiting[label], len(p.code))
		p.do(test, k)
	}
}

func (p *program) goTo(label string) { p.jump(label, ifAtLeast, 0) }

func (p *program) label(name string) {
	for _, at := range p.waiting[name] {
		p.code[at].Jt = uint8(len(p.code) - at - 1)
	}
	delete(p.waiting, name)
}

// skip moves X on, and overwrites A.
func (p *program) skip(n uint32) {
	p.do(fromX, 0)
	p.do(add, n)
	p.do(toX, 0)
}

func (p *program) finish() *unix.SockFprog {
	if len(p.waiting) > 0 || len(p.code) > 256 {
		panic(fmt.Sprintf("BPF program of %d instructions with open jumps %v", len(p.code), p.waiting))
	}
	return &unix.SockFprog{Len: uint16(len(p.code)), Filter: &p.code[0]}
}

// snapProgram keeps the start of each frame. Loopback shows each twice, going out and coming in.
func snapProgram(length int, loopback bool) *unix.SockFprog {
	var p program
	if loopback {
		p.do(loadFixed, itsDirection)
		p.jump("drop", ifEqual, unix.PACKET_OUTGOING)
	}
	p.do(give, uint32(length))
	p.label("drop")
	p.do(give, 0)
	return p.finish()
}

// fanoutProgram picks a lane by a frame's two IP addresses, in either order. Ports are left out
// because fragments have none. What cannot be read goes to lane 0.
//
// The program sees an outgoing frame from its link header and an incoming one from after it.
// SKF_NET_OFF would hide that, but in most kernels it cannot reach into a frame's pages.
func fanoutProgram(link traffic.Link) *unix.SockFprog {
	var p program
	p.do(setX, 0)
	if link == traffic.LinkEthernet {
		p.findIP()
	}
	p.label("ip")
	p.do(loadByteAt, 0)
	p.do(shiftRight, 4)
	p.jump("ipv6", ifEqual, 6)

	p.do(loadByteAt, 9)
	p.jump("icmp", ifEqual, uint32(traffic.ICMP))
	p.goTo("sum4")
	p.label("icmp")
	p.do(loadHalfAt, 6)
	p.jump("sum4", ifAnyBit, 0x1fff) // a later fragment
	p.do(fromX, 0)
	p.do(save, 0)
	p.do(loadByteAt, 0)
	p.do(and, 0xf)
	p.do(multiply, 4)
	p.do(addX, 0)
	p.do(toX, 0)
	p.do(loadByteAt, 0)
	p.jump("quote4", ifEqual, 3, 4, 5, 11, 12) // as in Record.IsICMPError
	p.do(loadSavedX, 0)
	p.goTo("sum4")
	p.label("quote4")
	p.skip(8)
	p.label("sum4")
	p.sum(12, 2)
	p.goTo("mix")

	p.label("ipv6")
	p.do(loadByteAt, 6)
	p.jump("icmp6", ifEqual, uint32(traffic.ICMPv6))
	p.goTo("sum6")
	p.label("icmp6")
	p.do(loadByteAt, 40)
	p.jump("quote6", ifEqual, 1, 2, 3, 4)
	p.goTo("sum6")
	p.label("quote6")
	p.skip(48)
	p.label("sum6")
	p.sum(8, 8)

	p.label("mix") // the kernel takes the result modulo the number of lanes
	p.do(toX, 0)
	p.do(shiftRight, 16)
	p.do(xorX, 0)
	p.do(multiply, 0x9e3779b1)
	p.do(shiftRight, 16)
	p.do(giveA, 0)
	return p.finish()
}

// findIP moves X over an Ethernet header, VLAN tags, and PPPoE or MPLS, and goes on at "ip".
func (p *program) findIP() {
	const tags, labels = 3, 4
	p.do(loadFixed, itsDirection)
	p.jump("outgoing", ifEqual, unix.PACKET_OUTGOING)
	p.do(loadFixed, itsProtocol)
	p.goTo("type")
	p.label("outgoing")
	p.do(loadHalfAt, 12)
	p.do(setX, 14)
	p.label("type")
	for i := uint32(0); i <= tags; i++ {
		p.jump("ip", ifEqual, unix.ETH_P_IP, unix.ETH_P_IPV6)
		p.jump("pppoe", ifEqual, unix.ETH_P_PPP_SES)
		p.jump("mpls", ifEqual, unix.ETH_P_MPLS_UC, unix.ETH_P_MPLS_MC)
		if i < tags {
			p.jump("tag", ifEqual, unix.ETH_P_8021Q, unix.ETH_P_8021AD, unix.ETH_P_QINQ1)
			p.do(give, 0)
			p.label("tag")
			p.do(loadHalfAt, 2)
			p.do(save, 0)
			p.skip(4)
			p.do(loadSaved, 0)
		}
	}
	p.do(give, 0)
	p.label("mpls")
	for range labels {
		p.do(loadByteAt, 2)
		p.jump("bottom", ifAnyBit, 1)
		p.skip(4)
	}
	p.do(give, 0)
	p.label("pppoe")
	p.skip(4) // half of its header
	p.label("bottom")
	p.skip(4)
}

// sum leaves in A the sum of the words that begin at an offset from X.
func (p *program) sum(at, words uint32) {
	for i := range words {
		p.do(loadWordAt, at+4*i)
		p.do(save, i)
	}
	for i := range words - 1 {
		p.do(loadSavedX, i)
		p.do(addX, 0)
	}
}
