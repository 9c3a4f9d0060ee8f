package meter

import "github.com/weir/weir/internal/flow"

// Class is a broad kind of traffic, for which bits and new flows have baselines.
type Class uint8

// The classes.
const (
	ClassSYN Class = iota
	ClassTCP
	ClassUDP
	ClassReflector
	ClassICMP
	ClassOther // fragments, tunnels and other protocols
	classes
)

var classOf = func() (table [flow.Signals]Class) {
	for s := range flow.Signals {
		switch {
		case s == flow.SYN, s == flow.BareSYN:
			table[s] = ClassSYN
		case s == flow.ProvenTCP, s >= flow.SYNACK && s <= flow.ClosedWindow:
			table[s] = ClassTCP
		case s == flow.Reflected:
			table[s] = ClassReflector
		case s == flow.ProvenUDP, s >= flow.Datagram && s <= flow.QUICInitial:
			table[s] = ClassUDP
		case s == flow.ICMP, s == flow.ICMPError:
			table[s] = ClassICMP
		default:
			table[s] = ClassOther
		}
	}
	return table
}()

// Cell counts the packets of one signal.
type Cell struct {
	Bytes   uint64
	Packets uint32
	Proved  uint32 // flows that began with this signal and turned out to be conversations
}

// Counts is what a target received in some span of time. The counters wrap, so the difference
// of two totals is right however long they have run.
type Counts struct {
	TwoWay     uint32 // packets of flows in which the target was seen to take part
	Refusals   uint32 // ICMP errors that the target sent
	SentOneWay uint32 // UDP packets that the target sent and that match nothing it received
	Signals    [flow.Signals]Cell
	opened     [classes]uint32
}

// Packets returns the number of packets with any of the signals.
func (c *Counts) Packets(set flow.Set) float64 {
	var n float64
	for s := range set.Each {
		n += float64(c.Signals[s].Packets)
	}
	return n
}

// add adds o times sign, which is 1 or -1.
func (c *Counts) add(o *Counts, sign int) {
	by := uint32(sign)
	c.TwoWay += by * o.TwoWay
	c.Refusals += by * o.Refusals
	c.SentOneWay += by * o.SentOneWay
	for s := range c.Signals {
		c.Signals[s].Bytes += uint64(sign) * o.Signals[s].Bytes
		c.Signals[s].Packets += by * o.Signals[s].Packets
		c.Signals[s].Proved += by * o.Signals[s].Proved
	}
}

func (c *Counts) busiest() flow.Signal {
	var best flow.Signal
	for s := range flow.Signals {
		if c.Signals[s].Packets > c.Signals[best].Packets {
			best = s
		}
	}
	return best
}

func (c *Counts) count(v flow.Verdict, packets, size uint32) {
	cell := &c.Signals[v.Signal]
	cell.Packets += packets
	cell.Bytes += uint64(packets) * uint64(size)
	if v.Has(flow.TwoWay) {
		c.TwoWay += packets
	}
	if v.Has(flow.Opens) {
		c.opened[classOf[v.Signal]]++
	}
	if v.Proves.Doubtful() && !v.Has(flow.Reply) {
		c.Signals[v.Proves].Proved++
	}
}

func (c *Counts) total() uint32 {
	var n uint32
	for s := range c.Signals {
		n += c.Signals[s].Packets
	}
	return n
}

func (c *Counts) bytes() uint64 {
	var n uint64
	for s := range c.Signals {
		n += c.Signals[s].Bytes
	}
	return n
}
