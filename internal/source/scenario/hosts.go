package scenario

import (
	"net/netip"
	"time"

	"github.com/weir/weir/internal/traffic"
)

// TCP option kinds.
const (
	optionEnd   = 0
	optionNop   = 1
	optionMSS   = 2
	optionScale = 3
	optionSACK  = 4
	optionTime  = 8
)

// stack is what an operating system's packets look like.
type stack struct {
	ttl         uint8
	synWindow   uint16
	window      uint16 // once the connection is open, before scaling
	windowScale uint8
	synOptions  []byte
	timestamps  bool
	lowestPort  int
	highestPort int
	echoSize    int
}

var (
	linuxOptions   = []byte{optionMSS, optionSACK, optionTime, optionNop, optionScale}
	windowsOptions = []byte{optionMSS, optionNop, optionScale, optionNop, optionNop, optionSACK}
	appleOptions   = []byte{optionMSS, optionNop, optionScale, optionNop, optionNop, optionTime, optionSACK, optionEnd, optionEnd}
	untimedOptions = []byte{optionMSS, optionNop, optionNop, optionSACK, optionNop, optionScale}
	timeOptions    = []byte{optionNop, optionNop, optionTime}
	mssOnly        = []byte{optionMSS}

	linux    = &stack{64, 64240, 502, 7, linuxOptions, true, 32768, 60999, 56}
	oldLinux = &stack{64, 29200, 229, 7, linuxOptions, true, 32768, 60999, 56}
	android  = &stack{64, 65535, 172, 9, linuxOptions, true, 37000, 49999, 56}
	windows  = &stack{128, 64240, 513, 8, windowsOptions, false, 49152, 65535, 32}
	apple    = &stack{64, 65535, 2058, 6, appleOptions, true, 49152, 65535, 56}
	embedded = &stack{255, 5840, 1460, 2, untimedOptions, false, 1024, 65535, 72}

	userStacks   = []*stack{windows, windows, windows, android, android, android, apple, apple, linux}
	serverStacks = []*stack{linux, linux, linux, linux, oldLinux, windows}
	deviceStacks = []*stack{oldLinux, oldLinux, oldLinux, linux, windows, embedded}
)

// host is a machine as seen from the capture point, which is at the edge of the own network.
type host struct {
	addr  traffic.Addr
	os    *stack
	delay time.Duration // from a packet passing the capture point to the answer passing it
	mtu   int
	hops  uint8
	own   bool
}

func (h host) ttl() uint8 { return h.os.ttl - h.hops }

// picker chooses a host for a session.
type picker func(*session) host

func only(h host) picker { return func(*session) host { return h } }

// world is the own network and the Internet around it.
type world struct {
	seed   uint64
	ipv6   bool
	own    netip.Prefix // a /22 or a /48
	subnet netip.Prefix // the /24 or /64 of own in which the hosts stand
	victim host         // the host that a scenario is about, attacked or not
	domain string
	crowd  int // multiplies populations, since a busier network has more users
}

func newWorld(seed uint64, ipv6 bool, background float64) *world {
	d := newDice(seed, "world")
	w := &world{seed: seed, ipv6: ipv6, crowd: 1 + int(background/5000)}
	w.domain = oneOf(d, "example.com", "example.net", "example.org")
	if ipv6 {
		base := traffic.Addr{Hi: 0x20010db8<<32 | uint64(d.between(1, 0xfff))<<16 | uint64(d.IntN(256))}.Netip()
		w.own, w.subnet = netip.PrefixFrom(base, 48).Masked(), netip.PrefixFrom(base, 64)
	} else {
		base := netip.AddrFrom4([4]byte{198, 18, byte(d.IntN(256)), 0})
		w.own, w.subnet = netip.PrefixFrom(base, 22).Masked(), netip.PrefixFrom(base, 24)
	}
	w.victim = w.ownHost(d.between(10, 250))
	return w
}

// ownHost returns the subnet's host with the number.
func (w *world) ownHost(number int) host {
	a := traffic.AddrFrom(w.subnet.Addr())
	a.Lo += uint64(number)
	return w.ownHostAt(a)
}

func (w *world) ownHostAt(a traffic.Addr) host {
	h := hash(w.seed, a.Hi^a.Lo)
	return host{
		addr: a, os: serverStacks[h%5], mtu: mtu, hops: 1, own: true,
		delay: time.Duration(80+h>>8%400) * time.Microsecond,
	}
}

// ownGroup picks among n hosts of the subnet, some of them far more often than others.
func (w *world) ownGroup(first, n int) picker {
	return func(s *session) host { return w.ownHost(first + s.zipf(n)) }
}

// anyIn picks evenly among all addresses of an own prefix.
func (w *world) anyIn(p netip.Prefix) picker {
	base, hostBits := traffic.AddrFrom(p.Addr()), p.Addr().BitLen()-p.Bits()
	return func(s *session) host {
		a := base
		a.Lo |= s.Uint64() >> max(0, 64-hostBits)
		a.Hi |= s.Uint64() >> (128 - hostBits)
		return w.ownHostAt(a)
	}
}

// remote returns the outside host that the identity stands for. Users and attackers share the
// same networks, so that no source prefix tells them apart.
func (w *world) remote(identity uint64, stacks []*stack) host {
	h := hash(w.seed, identity)
	network := hash(w.seed, h>>40%(1+h>>20%8192)) // a few networks hold many of the hosts
	distance := fraction(hash(network, 1))
	return host{
		addr:  w.outsideAddr(network, hash(h, 1)),
		os:    stacks[h%uint64(len(stacks))],
		delay: time.Duration((4 + 180*distance*distance*distance + 15*fraction(h)) * float64(time.Millisecond)),
		mtu:   [...]int{mtu, mtu, mtu, mtu, mtu, 1492, 1440, 1420}[network>>8%8],
		hops:  uint8(5 + 14*distance + float64(h>>8%4)),
	}
}

// outsideAddr lies in 100.64.0.0/10, 240.0.0.0/4 (short of 255.0.0.0/8) or 3fff::/20.
func (w *world) outsideAddr(network, member uint64) traffic.Addr {
	if w.ipv6 {
		return traffic.Addr{Hi: 0x3fff<<48 | network>>44<<24 | member>>40, Lo: hash(member, 2)}
	}
	low := uint32(member>>8%16<<8 | (1 + member%254))
	if network%4 == 0 {
		return traffic.AddrFrom4(100<<24 | 64<<16 | uint32(network>>54)<<12 | low)
	}
	return traffic.AddrFrom4(240<<24 + uint32(network>>32%(15<<12))<<12 | low)
}

// population picks evenly among a fixed set of outside hosts.
func (w *world) population(name string, size int, stacks []*stack) picker {
	key := newDice(w.seed, name).Uint64()
	return func(s *session) host { return w.remote(key+uint64(s.IntN(size)), stacks) }
}

// regulars picks among a fixed set of outside hosts, some of which return all the time.
func (w *world) regulars(name string, size int, stacks []*stack) picker {
	key := newDice(w.seed, name).Uint64()
	return func(s *session) host { return w.remote(key+uint64(s.zipf(size*w.crowd)), stacks) }
}

func (w *world) strangers(stacks []*stack) picker {
	return func(s *session) host { return w.remote(s.Uint64(), stacks) }
}

// behindNAT puts many different machines behind each of the gateways' addresses.
func behindNAT(gateways picker) picker {
	return func(s *session) host {
		h := gateways(s)
		h.os = oneOf(s.dice, userStacks...)
		h.hops += uint8(s.between(1, 2))
		h.delay += s.during(0, 4*time.Millisecond)
		return h
	}
}

// either picks from first with the probability, and otherwise from second.
func either(p float64, first, second picker) picker {
	return func(s *session) host {
		if s.chance(p) {
			return first(s)
		}
		return second(s)
	}
}

// visitors are the users of a public service.
func (w *world) visitors() picker {
	pools := behindNAT(w.regulars("NAT pools", 24, serverStacks))
	return either(0.2, pools, either(0.35, w.regulars("users", 400, userStacks), w.strangers(userStacks)))
}
