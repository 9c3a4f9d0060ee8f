package bus

import (
	"errors"

	"github.com/nats-io/nats.go"
)

// inboxSize is how many messages may wait for an agent. Further ones are dropped and counted.
const inboxSize = 4096

// Message is something in an inbox.
type Message = *nats.Msg

// Inbox is one agent's queue. Messages keep their order across topics, and wait while the agent restarts.
type Inbox struct {
	Messages chan Message

	bus      *Bus
	handlers map[*nats.Subscription]func(Message) error
	err      error
}

// NewInbox returns an inbox with no topics yet.
func (b *Bus) NewInbox() *Inbox {
	return &Inbox{Messages: make(chan Message, inboxSize), bus: b, handlers: map[*nats.Subscription]func(Message) error{}}
}

func (in *Inbox) subscribe(subject string, handle func(Message) error) {
	s, err := in.bus.conn.ChanSubscribe(subject, in.Messages)
	if in.err = errors.Join(in.err, err); err == nil {
		in.handlers[s] = handle
	}
}

// Err says why a topic could not be subscribed to.
func (in *Inbox) Err() error { return in.err }

// Handle passes one of Messages to its handler.
func (in *Inbox) Handle(m Message) error { return in.handlers[m.Sub](m) }

// Dropped counts the messages that found the inbox full.
func (in *Inbox) Dropped() (n uint64) {
	for s := range in.handlers {
		if dropped, err := s.Dropped(); err == nil {
			n += uint64(dropped)
		}
	}
	return n
}
