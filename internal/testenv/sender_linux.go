package testenv

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Sender puts whole frames on an interface in a namespace.
type Sender struct{ fd int }

// Sender opens a packet socket on an interface.
func (n *Namespace) Sender(name string) (*Sender, error) {
	s := &Sender{fd: -1}
	err := n.Do(func() error {
		ifc, err := net.InterfaceByName(name)
		if err != nil {
			return err
		}
		if s.fd, err = unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0); err != nil {
			return err
		}
		return unix.Bind(s.fd, &unix.SockaddrLinklayer{Ifindex: ifc.Index})
	})
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("send on %s: %w", name, err)
	}
	return s, nil
}

// message is struct mmsghdr.
type message struct {
	header unix.Msghdr
	_      uint32
}

// Send sends count frames, going round the given ones, at perSecond or, if that is 0, as fast as it
// can. It returns how many it has sent, which is fewer only with an error.
func (s *Sender) Send(ctx context.Context, frames [][]byte, count int, perSecond float64) (sent int, err error) {
	const burst = 64
	if len(frames) == 0 {
		return 0, errors.New("no frames to send")
	}
	var messages [burst]message
	var vectors [burst]unix.Iovec
	for began := time.Now(); sent < count; {
		if err := ctx.Err(); err != nil {
			return sent, err
		}
		n := min(burst, count-sent)
		if perSecond > 0 {
			if n = min(n, 1+int(time.Since(began).Seconds()*perSecond)-sent); n <= 0 {
				time.Sleep(time.Millisecond)
				continue
			}
		}
		for i := range n {
			frame := frames[(sent+i)%len(frames)]
			vectors[i].Base, messages[i].header.Iov = unsafe.SliceData(frame), &vectors[i]
			vectors[i].SetLen(len(frame))
			messages[i].header.SetIovlen(1)
		}
		done, _, errno := unix.Syscall6(unix.SYS_SENDMMSG, uintptr(s.fd), uintptr(unsafe.Pointer(&messages)), uintptr(n), 0, 0, 0)
		if errno == 0 {
			sent += int(done)
		} else if errno != unix.EINTR {
			return sent, fmt.Errorf("send frame %d: %w", sent, errno)
		}
	}
	return sent, nil
}

// Close closes the socket.
func (s *Sender) Close() error { return unix.Close(s.fd) }
