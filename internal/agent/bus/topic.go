package bus

import (
	"bytes"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
)

// Codec is how a message is written.
type Codec uint8

// JSON is for what outsiders may read. Gob is for samples, which are many.
const (
	JSON Codec = iota
	Gob
)

func (c Codec) encode(v any) ([]byte, error) {
	if c == JSON {
		return json.Marshal(v)
	}
	var data bytes.Buffer
	err := gob.NewEncoder(&data).Encode(v)
	return data.Bytes(), err
}

func decode[T any](c Codec, m *nats.Msg) (v T, err error) {
	if c == JSON {
		err = json.Unmarshal(m.Data, &v)
	} else {
		err = gob.NewDecoder(bytes.NewReader(m.Data)).Decode(&v)
	}
	if err != nil {
		return v, fmt.Errorf("read a message on %s: %w", m.Subject, err)
	}
	return v, nil
}

// Topic is a subject whose messages are of type T. Whoever is not listening misses them.
type Topic[T any] struct {
	Name  string
	Codec Codec
}

// Publish sends a message without waiting.
func (t Topic[T]) Publish(b *Bus, v T) error {
	data, err := t.Codec.encode(v)
	if err == nil {
		err = b.conn.Publish(Prefix+t.Name, data)
	}
	if err != nil {
		return fmt.Errorf("publish on %s: %w", t.Name, err)
	}
	return nil
}

// Handle has an inbox pass the topic's messages to f.
func (t Topic[T]) Handle(in *Inbox, f func(T) error) {
	in.subscribe(Prefix+t.Name, func(m *nats.Msg) error {
		v, err := decode[T](t.Codec, m)
		if err != nil {
			return err
		}
		return f(v)
	})
}

// Query is a subject on which questions of type Q get answers of type A.
type Query[Q, A any] struct {
	Name  string
	Codec Codec
}

// None is a question or an answer that says nothing.
type None = struct{}

type answer[A any] struct {
	Value A
	Error string
}

// Ask waits for the answer. It comes after the other agent has handled all that was sent to it before.
func (q Query[Q, A]) Ask(ctx context.Context, b *Bus, question Q) (value A, err error) {
	data, err := q.Codec.encode(question)
	if err != nil {
		return value, fmt.Errorf("ask on %s: %w", q.Name, err)
	}
	m, err := b.conn.RequestWithContext(ctx, Prefix+"ask."+q.Name, data)
	if err != nil {
		return value, fmt.Errorf("ask on %s: %w", q.Name, err)
	}
	a, err := decode[answer[A]](q.Codec, m)
	if err == nil && a.Error != "" {
		err = errors.New(a.Error)
	}
	return a.Value, err
}

// Serve has an inbox answer the questions with f. Its errors go to the asker.
func (q Query[Q, A]) Serve(in *Inbox, f func(Q) (A, error)) {
	in.subscribe(Prefix+"ask."+q.Name, func(m *nats.Msg) error {
		var a answer[A]
		question, err := decode[Q](q.Codec, m)
		if err == nil {
			a.Value, err = f(question)
		}
		if err != nil {
			a.Error = err.Error()
		}
		data, err := q.Codec.encode(a)
		if err != nil {
			return fmt.Errorf("answer on %s: %w", q.Name, err)
		}
		return m.Respond(data)
	})
}
