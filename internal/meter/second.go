package meter

import (
	"time"

	"github.com/weir/weir/internal/traffic"
)

// Volume is an amount of traffic. At high rates it is estimated from a sample of the routine packets.
type Volume struct{ Packets, Bytes uint64 }

func (v *Volume) add(packets, bytes uint64) { v.Packets, v.Bytes = v.Packets+packets, v.Bytes+bytes }

// HostVolume is what one own host received.
type HostVolume struct {
	Addr traffic.Addr
	Volume
}

// Second is the traffic of one second. Its receiver may reorder Hosts, but not keep it.
type Second struct {
	Start time.Time
	All   Volume
	// Hosts are the own hosts that are busy enough to be counted singly.
	Hosts []HostVolume
}

func (m *Meter) announceSecond() {
	if m.OnSecond != nil {
		m.second.Start = m.Calendar.Wall(m.now - int64(time.Second))
		m.OnSecond(&m.second)
	}
	m.second = Second{Hosts: m.second.Hosts[:0]}
}
