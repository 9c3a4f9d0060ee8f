package bayes

import (
	"math"
	"slices"
	"time"

	"github.com/weir/weir/internal/detect"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/meter"
	"github.com/weir/weir/internal/traffic"
)

const (
	// DefaultUnitSize is the number of consecutive packets to one destination that make a unit.
	DefaultUnitSize = 25
	// A unit is closed early after unitTimeout, and then counts if it holds shortestUnit packets.
	unitTimeout  = int64(5 * time.Second)
	shortestUnit = 5
)

// Unit is a run of packets that is classified as one.
type Unit []meter.Observation

// Units cuts a destination's packets into units. An unfinished one at the end is left out.
func Units(run []meter.Observation, size int) []Unit {
	var units []Unit
	for start, i := 0, 0; i < len(run); i++ {
		if run[i].Time-run[start].Time > unitTimeout {
			if i-start >= shortestUnit {
				units = append(units, run[start:i])
			}
			start = i
		}
		if i+1-start == size {
			units, start = append(units, run[start:i+1]), i+1
		}
	}
	return units
}

// Mostly reports whether most of the unit's packets have one of the signals.
func (u Unit) Mostly(signals flow.Set) bool {
	n := 0
	for i := range u {
		if signals.Has(u[i].Verdict.Signal) {
			n++
		}
	}
	return n > len(u)/2
}

// Example is all that the models see of a unit. It holds no address and no payload.
type Example struct {
	Types    []uint16              `json:"types"`
	Features [featureCount]float64 `json:"features"`
}

// Example describes the unit.
func (u Unit) Example() Example {
	e := Example{Types: make([]uint16, len(u)), Features: u.features()}
	for i := range u {
		e.Types[i] = uint16(typeOf(&u[i]))
	}
	return e
}

// The kinds of packet.
const (
	syn = iota
	synACK
	bareACK
	data
	reset
	finish
	oddTCP
	request
	otherUDP
	icmp
	other
)

// A packet's type is its kind, its size, its source port's class and whether it is in a conversation.
var (
	kindNames = [...]string{
		syn: "SYNs", synACK: "SYN-ACKs", bareACK: "ACKs", data: "TCP data packets", reset: "RSTs", finish: "FINs", oddTCP: "other TCP packets",
		request: "UDP packets to a DNS or QUIC port", otherUDP: "UDP packets", icmp: "ICMP packets", other: "other packets",
	}
	sizeNames = [...]string{"under 128 bytes", "of 128 to 511 bytes", "of 512 to 1,199 bytes", "of 1,200 bytes or more"}
	portNames = [...]string{" from a reflector's port", " from a low port", ""}
)

const (
	headerTypes = len(kindNames) * len(sizeNames) * len(portNames)
	packetTypes = 2 * headerTypes
)

func inConversation(v flow.Verdict) bool {
	return !v.Signal.Doubtful() || v.Has(flow.TwoWay) || v.Signal == flow.Stream
}

func typeOf(p *meter.Observation) int {
	if inConversation(p.Verdict) {
		return headerTypes + headerTypeOf(&p.Record)
	}
	return headerTypeOf(&p.Record)
}

func headerTypeOf(r *traffic.Record) int {
	size, _ := slices.BinarySearch([]uint16{127, 511, 1199}, r.IPLen)
	port := 2
	if _, reflects := flow.ReflectorName(r.SrcPort); reflects && r.Proto == traffic.UDP && r.SrcPort != 443 {
		port = 0
	} else if r.SrcPort != 0 && r.SrcPort < 1024 {
		port = 1
	}
	return (kindOf(r)*len(sizeNames)+size)*len(portNames) + port
}

func kindOf(r *traffic.Record) int {
	switch flags := r.TCPFlags & (traffic.SYN | traffic.ACK | traffic.RST | traffic.FIN); {
	case r.Proto == traffic.UDP && (r.DstPort == 53 || r.DstPort == 443):
		return request
	case r.Proto == traffic.UDP:
		return otherUDP
	case r.IsICMP():
		return icmp
	case r.Proto != traffic.TCP:
		return other
	case flags == traffic.SYN:
		return syn
	case flags == traffic.SYN|traffic.ACK:
		return synACK
	case flags == traffic.ACK && r.PayloadLen == 0:
		return bareACK
	case flags == traffic.ACK:
		return data
	case flags&^traffic.ACK == traffic.RST:
		return reset
	case flags == traffic.FIN|traffic.ACK:
		return finish
	default:
		return oddTCP
	}
}

func typeName(t int) string {
	t %= headerTypes
	return kindNames[t/len(portNames)/len(sizeNames)] + " " + sizeNames[t/len(portNames)%len(sizeNames)] + portNames[t%len(portNames)]
}

const (
	logRate = iota
	meanSize
	sizeSpread
	synShare
	udpShare
	icmpShare
	fragmentShare
	sourcesShare
	sourceEntropy
	portEntropy
	replyRatio
	featureCount
)

var featureNames = [featureCount]string{
	"the packet rate", "the mean size", "the spread of sizes", "the share of SYNs", "the share of UDP",
	"the share of ICMP", "the share of fragments", "the number of sources", "the entropy of sources",
	"the entropy of ports", "the share in conversations",
}

func (u Unit) features() (f [featureCount]float64) {
	n := float64(len(u))
	share := func(feature int, holds bool) {
		if holds {
			f[feature] += 1 / n
		}
	}
	sources, ports := make([]uint64, len(u)), make([]uint64, len(u))
	var squares float64
	for i := range u {
		p := &u[i]
		kilobytes := float64(min(p.IPLen, 1500)) / 1000 // offloads and jumbo frames are just full packets
		f[meanSize] += kilobytes / n
		squares += kilobytes * kilobytes / n
		share(synShare, p.Proto == traffic.TCP && p.TCPFlags&traffic.SYN != 0)
		share(udpShare, p.Proto == traffic.UDP)
		share(icmpShare, p.IsICMP())
		share(fragmentShare, p.Fragment != traffic.Whole)
		share(replyRatio, inConversation(p.Verdict))
		sources[i], ports[i] = detect.AddrKey(p.Src), uint64(p.SrcPort)<<16|uint64(p.DstPort)
	}
	f[logRate] = math.Log1p(n / max(meter.Seconds(u[len(u)-1].Time-u[0].Time), 1e-4))
	f[sizeSpread] = math.Sqrt(max(squares-f[meanSize]*f[meanSize], 0))
	f[sourceEntropy], f[sourcesShare] = entropy(sources)
	f[portEntropy], _ = entropy(ports)
	return f
}

// entropy returns the values' entropy, and how many differ, each as a share of the most possible.
func entropy(values []uint64) (h, distinct float64) {
	slices.Sort(values)
	n := float64(len(values))
	for start, i := 0, 1; i <= len(values); i++ {
		if i == len(values) || values[i] != values[start] {
			p := float64(i-start) / n
			h -= p * math.Log(p)
			distinct++
			start = i
		}
	}
	return h / math.Log(n), distinct / n
}
