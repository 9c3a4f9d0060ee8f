package scenario

import (
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/traffic"
)

const portDNS = 53

// DNS record types.
const (
	typeA      = 1
	typeSOA    = 6
	typeAAAA   = 28
	typeRRSIG  = 46
	typeDNSKEY = 48
	typeANY    = 255
)

type question struct {
	id        uint16
	name      string
	kind      uint16
	recursive bool
	edns      bool
}

// ednsRecord offers 4,096 bytes and asks for signatures.
var ednsRecord = []byte{0, 0, 41, 0x10, 0, 0, 0, 0x80, 0, 0, 0}

// message returns a header and the question. The counts are of the three other sections.
func (q question) message(flags uint16, answers, authorities, additional byte) []byte {
	if q.recursive {
		flags |= 0x0100
	}
	b := be.AppendUint16(be.AppendUint16(make([]byte, 0, 96), q.id), flags)
	b = append(b, 0, 1, 0, answers, 0, authorities, 0, additional)
	for label := range strings.SplitSeq(q.name, ".") {
		b = append(append(b, byte(len(label))), label...)
	}
	return append(be.AppendUint16(append(b, 0), q.kind), 0, 1)
}

func (q question) query() payload {
	if q.edns {
		return literal(append(q.message(0, 0, 0, 1), ednsRecord...))
	}
	return literal(q.message(0, 0, 0, 0))
}

// appendRecord begins a record for the name in the question.
func appendRecord(b []byte, kind uint16, length int) []byte {
	b = append(be.AppendUint16(append(b, 0xc0, 12), kind), 0, 1, 0, 0, 0x0e, 0x10)
	return be.AppendUint16(b, uint16(length))
}

func (q question) responseFlags() uint16 {
	if q.recursive {
		return 0x8080
	}
	return 0x8400
}

// answer holds addresses, and a signature of filler if signature is above zero.
func (q question) answer(addresses, signature int) payload {
	b := q.message(q.responseFlags(), byte(addresses+min(1, signature)), 0, 0)
	for i := range byte(addresses) {
		if q.kind == typeAAAA {
			b = appendAddr(appendRecord(b, typeAAAA, 16), traffic.Addr{Hi: 0x20010db8 << 32, Lo: uint64(i) + 1})
		} else {
			b = append(appendRecord(b, typeA, 4), 192, 0, 2, i+1)
		}
	}
	if signature == 0 {
		return literal(b)
	}
	const fixedFields = 19 // zero, down to the signer's name, which is the root
	b = append(appendRecord(b, typeRRSIG, fixedFields+signature), zeros[:fixedFields]...)
	return payload{head: b, size: len(b) + signature}
}

func (q question) noSuchName() payload {
	b := appendRecord(q.message(q.responseFlags()|3, 0, 1, 0), typeSOA, 24)
	return literal(append(append(b, 0xc0, 12, 0xc0, 12), zeros[:20]...))
}

// hostName returns one of the names in the own zone.
func (w *world) hostName(rank int) string {
	common := [...]string{"www", "api", "mail", "cdn", "static", "login", "ns1", "shop"}
	if rank < len(common) {
		return common[rank] + "." + w.domain
	}
	return common[rank%len(common)] + strconv.Itoa(rank) + "." + w.domain
}

// lookups are DNS queries over a number of names, with their answers.
func lookups(clients, servers picker, names int, recursive bool) behaviour {
	return behaviour{plan: func(s *session) {
		c := s.converse(traffic.UDP, clients(s), servers(s), portDNS)
		if !recursive {
			c.ends[client].port = uint16(s.between(1024, 65535)) // resolvers use every port, against spoofing
		}
		rank := s.zipf(names)
		q := question{uint16(s.Uint32()), s.hostName(rank), oneOf[uint16](s.dice, typeA, typeA, typeAAAA), recursive, s.chance(0.85)}
		var answer payload
		switch luck := s.Float64(); {
		case luck < 0.06:
			q.name = s.word(s.between(4, 12)) + "." + s.domain
			answer = q.noSuchName()
		case luck < 0.064:
			q.kind, q.edns = typeDNSKEY, true
			answer = q.answer(0, s.between(1500, 3200))
		case q.edns && rank%4 == 1:
			answer = q.answer(1+rank%3, 64<<(rank%4+rank%3))
		default:
			answer = q.answer(1+rank%3, 0)
		}
		if s.chance(0.015) { // lost on the way, and asked again
			c.say(client, q.query())
			c.wait(s.during(300*time.Millisecond, time.Second))
		}
		c.say(client, q.query())
		c.say(server, answer)
	}}
}
