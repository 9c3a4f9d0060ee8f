package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	streamName   = "WEIR_JOURNAL"
	journalBytes = 256 << 20
	// keepTimeout is how long a slow disk may hold up the writer.
	keepTimeout = 250 * time.Millisecond
	repairPause = 10 * time.Second
)

// Journal is a topic whose messages are also written to disk, and stay there until their one
// keeper has struck them out. Listeners get them at once, whether or not the disk takes them.
type Journal[T any] struct{ Topic[T] }

// NewJournal returns the journal of that name.
func NewJournal[T any](name string) Journal[T] { return Journal[T]{Topic[T]{Name: "journal." + name}} }

// openStream starts JetStream afresh, since after a failed write it takes no more.
func (b *Bus) openStream() error {
	b.repairAt = time.Now().Add(repairPause)
	if err := b.server.ShutdownJetStream(); err != nil {
		return err
	}
	// Without a fixed limit, the server would take one from the free space of the moment.
	if err := b.server.EnableJetStream(&server.JetStreamConfig{StoreDir: b.dir, MaxMemory: 1 << 20, MaxStore: 2 * journalBytes}); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	_, err := b.js.CreateOrUpdateStream(ctx, jetstream.StreamConfig{Name: streamName, Subjects: []string{Prefix + "journal.>"}, MaxBytes: journalBytes})
	return err
}

// Repair tries now and then to bring a failed journal back. It returns why the journal cannot be
// written, or nil.
func (b *Bus) Repair() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.keepErr != nil && time.Now().After(b.repairAt) {
		b.keepErr = b.openStream()
	}
	return b.keepErr
}

// Keep publishes a message, and waits until it is on disk or that has failed. Repair reports such a failure.
func (j Journal[T]) Keep(b *Bus, v T) error {
	if !b.mu.TryLock() { // it is being repaired
		return j.Publish(b, v)
	}
	defer b.mu.Unlock()
	if b.keepErr != nil {
		return j.Publish(b, v)
	}
	data, err := j.Codec.encode(v)
	if err != nil {
		return fmt.Errorf("publish on %s: %w", j.Name, err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), keepTimeout)
	defer cancel()
	if _, b.keepErr = b.js.Publish(ctx, Prefix+j.Name, data, jetstream.WithRetryAttempts(0)); b.keepErr != nil {
		b.repairAt = time.Now().Add(repairPause)
	}
	return nil
}

// Sweep shows f the messages on disk, oldest first, and strikes out those that it takes. It stops at f's first error.
func (j Journal[T]) Sweep(ctx context.Context, b *Bus, f func(T) error) error {
	stream, err := b.js.Stream(ctx, streamName)
	if err != nil {
		return fmt.Errorf("open the journal: %w", err)
	}
	var next uint64
	for err == nil {
		var raw *jetstream.RawStreamMsg
		if raw, err = stream.GetMsg(ctx, max(next, 1), jetstream.WithGetMsgSubject(Prefix+j.Name)); err != nil {
			break
		}
		var v T
		if v, err = decode[T](j.Codec, &nats.Msg{Subject: raw.Subject, Data: raw.Data}); err == nil {
			if err = f(v); err != nil {
				break
			}
		}
		next = raw.Sequence + 1
	}
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		err = nil
	}
	if next > 0 {
		err = errors.Join(err, stream.Purge(ctx, jetstream.WithPurgeSubject(Prefix+j.Name), jetstream.WithPurgeSequence(next)))
	}
	return err
}
