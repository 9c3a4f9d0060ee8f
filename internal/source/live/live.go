// Package live gives the daemon its packets, from network interfaces or from a replay.
//
// The daemon works in rounds: it calls Next, and then drains each lane with Read. Lanes may be
// drained side by side, one goroutine for each. Every other method is called between rounds only,
// so nothing here takes a lock.
package live

import (
	"context"
	"fmt"
	"net/netip"
	"runtime"
	"time"

	"github.com/weir/weir/internal/traffic"
)

// Source yields frames in rounds. Both directions of a flow are in the same lane.
type Source interface {
	Lanes() int
	// Next waits until the next round is due. io.EOF ends a replay.
	Next(ctx context.Context) (Round, error)
	// Read refills b with records of this round, in time order, or empties it and returns false.
	// b is valid until the lane's next Read, and its Data must not be written to.
	Read(lane int, b *traffic.Batch) bool
	Totals() Totals
	// Evidence returns, as one pcapng section, at most limit of the recent frames to or from a
	// prefix whose record time is later than after. last is the record time of the last of them.
	// If there are none, it returns nil, 0 and after.
	Evidence(about netip.Prefix, after int64, limit int) (pcapng []byte, frames int, last int64)
	Close() error
}

// Round describes the frames that the lanes hold.
type Round struct {
	// Until is no earlier than any record of this round, and earlier than all of the next. It is
	// zero in a replay.
	Until int64
	// Skew turns a record's time into the wall clock's.
	Skew time.Duration
	// Heavy says that a ring is filling, so each lane is worth a goroutine.
	Heavy bool
}

// Totals counts from the start.
type Totals struct {
	Records        uint64 // frames read, skipped ones included
	Packets, Bytes uint64 // what those frames were on the wire
	Interfaces     []InterfaceTotals
	Warnings       []string // what is wrong now
}

// InterfaceTotals counts one interface.
type InterfaceTotals struct {
	Name           string
	Up             bool
	Packets, Bytes uint64
	Dropped        uint64 // frames that the kernel could not put in a ring
}

// Config is the part of the daemon's configuration that says how to capture.
type Config struct {
	Workers      int `yaml:"workers"`       // lanes; 0 is one for each core, up to 4
	RingMiB      int `yaml:"ring_mib"`      // for each interface, shared among the workers
	PayloadBytes int `yaml:"payload_bytes"` // kept in evidence
}

const (
	autoWorkers, maxWorkers = 4, 64
	maxRingMiB              = 1024
	maxPayloadBytes         = 1500

	// batchRecords ends a batch. Its last frame may add segments and the packets in tunnels.
	batchRecords = 512

	usualPause, hurriedPause = 100 * time.Millisecond, 20 * time.Millisecond
)

// DefaultConfig keeps only headers in evidence.
func DefaultConfig() Config { return Config{RingMiB: 24} }

// Validate names the key that is out of range.
func (c Config) Validate() error {
	switch {
	case c.Workers < 0 || c.Workers > maxWorkers:
		return fmt.Errorf("workers is %d, but must be from 0 to %d", c.Workers, maxWorkers)
	case c.RingMiB < 1 || c.RingMiB > maxRingMiB:
		return fmt.Errorf("ring_mib is %d, but must be from 1 to %d", c.RingMiB, maxRingMiB)
	case c.RingMiB < c.Workers:
		return fmt.Errorf("ring_mib is %d, but %d workers need 1 MiB each", c.RingMiB, c.Workers)
	case c.PayloadBytes < 0 || c.PayloadBytes > maxPayloadBytes:
		return fmt.Errorf("payload_bytes is %d, but must be from 0 to %d", c.PayloadBytes, maxPayloadBytes)
	}
	return nil
}

func (c Config) lanes() int {
	if c.Workers > 0 {
		return c.Workers
	}
	return min(runtime.GOMAXPROCS(0), autoWorkers, c.RingMiB)
}

func sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
	return ctx.Err()
}

// Dropped shows visit a sample of the Ethernet frames that a filter has dropped, before capture
// could see them, since the last call. Each stands for weight frames.
type Dropped func(visit func(at time.Time, frame []byte, wireLen, weight uint32))
