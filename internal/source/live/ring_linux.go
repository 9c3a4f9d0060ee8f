package live

import (
	"fmt"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/traffic"
)

const (
	// The kernel hands over a block when it is full, or after retireMillis. A small ring has smaller
	// blocks, because even a trickle of traffic uses one up in that time.
	largestBlock, fewestBlocks = 128 << 10, 32
	retireMillis               = 20
)

// ring is one AF_PACKET socket with its TPACKET_V3 ring. Starting at block oldest, it has spent
// blocks that a batch may still point into, and then ready ones that hold frames to read.
type ring struct {
	fd   int
	link traffic.Link
	mem  []byte

	blockSize, blocks    int
	oldest, spent, ready int
	at, left             int // the next frame, and how many the first ready block still holds

	warmed int
	warmth byte // keeps the compiler from dropping the reads

	frames, extraPackets, bytes uint64 // not yet collected

	_ [64]byte // the next ring in memory is another core's
}

// openRing returns a ring that is bound to a device and takes no frame yet.
func openRing(dev device, size int) (*ring, error) {
	// With protocol 0 the socket gets nothing from other interfaces before it is bound.
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open a packet socket: %w", err)
	}
	r := &ring{fd: fd, link: dev.link, blockSize: largestBlock}
	for size/r.blockSize < fewestBlocks && r.blockSize > unix.Getpagesize() {
		r.blockSize /= 2
	}
	r.blocks = size / r.blockSize
	if err := r.setUp(dev.index); err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *ring) setUp(index int) (err error) {
	if err := r.setFilter(snapProgram(0, false)); err != nil {
		return err
	}
	if err := unix.SetsockoptInt(r.fd, unix.SOL_PACKET, unix.PACKET_VERSION, unix.TPACKET_V3); err != nil {
		return fmt.Errorf("ask for TPACKET_V3: %w", err)
	}
	if err := unix.SetsockoptInt(r.fd, unix.SOL_PACKET, unix.PACKET_VNET_HDR, 1); err != nil {
		return fmt.Errorf("ask for offload headers: %w", err)
	}
	size, count := uint32(r.blockSize), uint32(r.blocks)
	request := unix.TpacketReq3{Block_size: size, Block_nr: count, Frame_size: size, Frame_nr: count, Retire_blk_tov: retireMillis}
	if err := unix.SetsockoptTpacketReq3(r.fd, unix.SOL_PACKET, unix.PACKET_RX_RING, &request); err != nil {
		return fmt.Errorf("make a ring of %d KiB: %w", r.blockSize*r.blocks>>10, err)
	}
	if r.mem, err = unix.Mmap(r.fd, 0, r.blockSize*r.blocks, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err != nil {
		return fmt.Errorf("map the ring: %w", err)
	}
	all := [2]byte{0, unix.ETH_P_ALL} // in network order
	if err := unix.Bind(r.fd, &unix.SockaddrLinklayer{Protocol: native.Uint16(all[:]), Ifindex: index}); err != nil {
		return fmt.Errorf("bind: %w", err)
	}
	return nil
}

func (r *ring) setFilter(p *unix.SockFprog) error {
	if err := unix.SetsockoptSockFprog(r.fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, p); err != nil {
		return fmt.Errorf("attach the filter: %w", err)
	}
	return nil
}

func (r *ring) close() {
	if r.mem != nil {
		_ = unix.Munmap(r.mem) // fails only for memory that is not mapped
	}
	unix.Close(r.fd)
}

// start returns the offset of the block that comes n after the oldest.
func (r *ring) start(n int) int { return (r.oldest + n) % r.blocks * r.blockSize }

func (r *ring) block(n int) *unix.TpacketHdrV1 {
	return (*unix.TpacketHdrV1)(unsafe.Pointer(&r.mem[r.start(n)+int(unsafe.Offsetof(unix.TpacketBlockDesc{}.Hdr))]))
}

func (r *ring) frame(at int) *unix.Tpacket3Hdr {
	return (*unix.Tpacket3Hdr)(unsafe.Pointer(&r.mem[at]))
}

// warm fetches the frames from an offset on, all at once. Each frame says where the next
// is, so reading them in turn would wait for memory at every one.
func (r *ring) warm(at int) {
	if uint(r.warmed-at-1) >= warmBytes {
		r.warmFrom(at)
	}
}

const warmBytes, cacheLine = 16 << 10, 64

func (r *ring) warmFrom(at int) {
	var sum byte
	end := r.start(r.spent) + int(r.block(r.spent).Blk_len)
	for r.warmed = min(at+warmBytes, end); at < r.warmed; at += cacheLine {
		sum += r.mem[at]
	}
	r.warmth = sum
}

// release gives the spent blocks back to the kernel.
func (r *ring) release() {
	for ; r.spent > 0; r.spent-- {
		atomic.StoreUint32(&r.block(0).Block_status, unix.TP_STATUS_KERNEL)
		r.oldest = (r.oldest + 1) % r.blocks
	}
}

// survey finds the blocks that the kernel has handed over, and returns how many new ones are full.
func (r *ring) survey() (full int) {
	r.release()
	for ; r.ready < r.blocks; r.ready++ {
		status := atomic.LoadUint32(&r.block(r.ready).Block_status)
		if status&unix.TP_STATUS_USER == 0 {
			break
		}
		if status&unix.TP_STATUS_BLK_TMO == 0 {
			full++
		}
	}
	return full
}

// more moves to the next frame that is ready, and reports whether there is one.
func (r *ring) more() bool {
	for r.ready > 0 {
		switch {
		case r.at == 0:
			block := r.block(r.spent)
			r.at, r.left = r.start(r.spent)+int(block.Offset_to_first_pkt), int(block.Num_pkts)
		case r.left == 0:
			r.at, r.spent, r.ready = 0, r.spent+1, r.ready-1
		case !filled(r.frame(r.at)):
			r.at, r.left = r.at+int(r.frame(r.at).Next_offset), r.left-1
		default:
			return true
		}
	}
	return false
}

// filled is false where the kernel took room for a frame and then dropped it, because an offload
// header cannot describe it. The room holds whatever was there before.
func filled(h *unix.Tpacket3Hdr) bool { return h.Status&unix.TP_STATUS_USER != 0 }

func nanoseconds(sec, nsec uint32) int64 { return int64(sec)*1e9 + int64(nsec) }
