// Package bus carries typed messages between agents, on a NATS server inside the process.
package bus

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Prefix begins every subject. Its version changes when a message's form does, other than by a new field.
const Prefix = "weir.v1."

// maxMessage leaves room for the largest chunk of an evidence capture.
const maxMessage = 8 << 20

// Bus is a server with no open port, and one connection to it.
type Bus struct {
	server *server.Server
	conn   *nats.Conn
	js     jetstream.JetStream
	dir    string

	mu       sync.Mutex
	keepErr  error // why the stream cannot be written, if so
	repairAt time.Time
}

// Start starts a bus that keeps its stream in dir. It works without the stream too, if dir is full.
func Start(dir string, log *slog.Logger) (*Bus, error) {
	s, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true, NoLog: true, MaxPayload: maxMessage})
	if err != nil {
		return nil, fmt.Errorf("start the bus: %w", err)
	}
	s.Start()
	b := &Bus{server: s, dir: dir}
	if !s.ReadyForConnections(10 * time.Second) {
		s.Shutdown()
		return nil, errors.New("start the bus: its server is not ready")
	}
	b.conn, err = nats.Connect("", nats.InProcessServer(s), nats.MaxReconnects(-1), nats.ReconnectWait(100*time.Millisecond),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Warn("bus", "error", err) }))
	if err == nil {
		b.js, err = jetstream.New(b.conn)
	}
	if err != nil {
		s.Shutdown()
		return nil, fmt.Errorf("connect to the bus: %w", err)
	}
	b.keepErr = b.openStream()
	return b, nil
}

// Close stops the bus.
func (b *Bus) Close() {
	b.conn.Close()
	b.server.Shutdown()
	b.server.WaitForShutdown()
}
