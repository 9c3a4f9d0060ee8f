package nft

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"syscall"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// socketBuffer is a bound, not an allocation. A transaction, and then all its acknowledgements, must fit.
const socketBuffer = 32 << 20

// kernel is a netlink socket, which stays in the namespace that it was opened in. The library
// writes to it. Reading is done here, since the library cannot ask for the generation or for a
// whole table's rules, and holds a whole answer in memory.
type kernel struct {
	conn   *nftables.Conn
	socket *netlink.Conn
	raw    syscall.RawConn
	buffer []byte
}

func dial() (*kernel, error) {
	k := &kernel{buffer: make([]byte, 64<<10)}
	var err error
	k.conn, err = nftables.New(nftables.AsLasting(), nftables.WithSockOptions(func(c *netlink.Conn) (err error) {
		k.socket = c
		k.raw, err = c.SyscallConn()
		return errors.Join(err, c.SetReadBuffer(socketBuffer), c.SetWriteBuffer(socketBuffer))
	}))
	if err == nil {
		_, err = k.generation()
	}
	if err == nil {
		return k, nil
	}
	if k.socket != nil {
		k.socket.Close()
	}
	if errors.Is(err, unix.EPERM) {
		return nil, fmt.Errorf("nftables needs CAP_NET_ADMIN: %w", err)
	}
	return nil, fmt.Errorf("open nftables: %w", err)
}

// receive never waits: the kernel queues an answer before the call that caused it returns.
func (k *kernel) receive() (data []byte, err error) {
	var n int
	closed := k.raw.Control(func(fd uintptr) { n, err = unix.Read(int(fd), k.buffer) })
	return k.buffer[:max(n, 0)], errors.Join(closed, err)
}

// drain discards what is left of an answer that ended in an error.
func (k *kernel) drain() {
	for {
		if _, err := k.receive(); err != nil && !errors.Is(err, unix.ENOBUFS) {
			return
		}
	}
}

// ask shows visit each message of the answer, which is valid only during that call.
func (k *kernel) ask(kind netlink.HeaderType, flags netlink.HeaderFlags, family byte, terms map[uint16][]byte, visit func(attributes)) error {
	encoder := netlink.NewAttributeEncoder()
	for term, value := range terms {
		encoder.Bytes(term, value)
	}
	body, err := encoder.Encode()
	if err != nil {
		return err
	}
	header := []byte{family, unix.NFNETLINK_V0, 0, 0}
	k.drain()
	if _, err := k.socket.Send(netlink.Message{Header: netlink.Header{Type: kind, Flags: netlink.Request | flags}, Data: append(header, body...)}); err != nil {
		return err
	}
	for {
		data, err := k.receive()
		if err != nil {
			return err
		}
		messages, err := syscall.ParseNetlinkMessage(data)
		if err != nil {
			return err
		}
		for _, m := range messages {
			if m.Header.Type == unix.NLMSG_ERROR || m.Header.Type == unix.NLMSG_DONE {
				if code := int32(binary.NativeEndian.Uint32(m.Data)); code < 0 {
					return unix.Errno(-code)
				}
				return nil
			}
			if visit(m.Data[len(header):]); flags&unix.NLM_F_DUMP == 0 {
				return nil
			}
		}
	}
}

const nftablesMessage = unix.NFNL_SUBSYS_NFTABLES << 8

// generation changes with every transaction in the namespace, whoever makes it.
func (k *kernel) generation() (id uint64, err error) {
	err = k.ask(nftablesMessage|unix.NFT_MSG_GETGEN, 0, unix.AF_UNSPEC, nil, func(a attributes) { id = a.get(unix.NFTA_GEN_ID).number() })
	return id, err
}

// list visits the table's objects of one kind or, given a set's name, its elements.
func (k *kernel) list(kind netlink.HeaderType, set string, visit func(attributes)) error {
	const tableName = 1 // in every kind of message
	terms := map[uint16][]byte{tableName: []byte(table.Name + "\x00")}
	if set != "" {
		terms[unix.NFTA_SET_ELEM_LIST_SET] = []byte(set + "\x00")
	}
	err := k.ask(nftablesMessage|kind, unix.NLM_F_DUMP, unix.NFPROTO_INET, terms, func(a attributes) {
		if a.get(tableName).text() == table.Name {
			visit(a)
		}
	})
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	return err
}

// attributes are netlink attributes, or the value of one. They are read in place, as a table has
// some hundred thousand.
type attributes []byte

func (a attributes) all() iter.Seq2[uint16, attributes] {
	return func(yield func(uint16, attributes) bool) {
		for rest := a; len(rest) >= unix.NLA_HDRLEN; {
			size, kind := int(binary.NativeEndian.Uint16(rest)), binary.NativeEndian.Uint16(rest[2:])
			if size < unix.NLA_HDRLEN || size > len(rest) || !yield(kind&^(unix.NLA_F_NESTED|unix.NLA_F_NET_BYTEORDER), rest[unix.NLA_HDRLEN:size]) {
				return
			}
			rest = rest[min((size+3)&^3, len(rest)):]
		}
	}
}

func (a attributes) get(kind uint16) attributes {
	for k, value := range a.all() {
		if k == kind {
			return value
		}
	}
	return nil
}

func (a attributes) text() string { return string(bytes.TrimSuffix(a, []byte{0})) }

func (a attributes) number() (n uint64) {
	for _, b := range a {
		n = n<<8 | uint64(b)
	}
	return n
}
