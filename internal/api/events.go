package api

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/store"
)

const (
	maxStreams        = 32
	maxStreamsOfToken = 8
	keepAlive         = 15 * time.Second
	sendTimeout       = 10 * time.Second
)

// streams are the open event streams.
type streams struct {
	mu   sync.Mutex
	open map[context.Context]stream
}

type stream struct {
	token string
	end   context.CancelFunc
}

// admit returns the context of a new stream, which ends with the request or the token.
func (s *streams) admit(request context.Context, token string) (context.Context, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	held := 0
	for ctx, other := range s.open {
		if ctx.Err() != nil {
			delete(s.open, ctx)
		} else if other.token == token {
			held++
		}
	}
	if len(s.open) >= maxStreams || held >= maxStreamsOfToken {
		return nil, false
	}
	ctx, end := context.WithCancel(request)
	s.open[ctx] = stream{token, end}
	return ctx, true
}

func (s *streams) revoke(token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, open := range s.open {
		if open.token == token {
			open.end()
		}
	}
}

func (s *server) routeEvents() {
	s.streams.open = map[context.Context]stream{}
	op := route(s, operation{"stream-events", http.MethodGet, "/events", store.GroupOnly, "Follow incidents as server-sent events"}, s.streamEvents)
	data := s.api.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[incident.Event](), true, "")
	op.Responses["200"].Description = "The data of each message is one event."
	op.Responses["200"].Content = map[string]*huma.MediaType{"text/event-stream": {Schema: data}}
}

// streamEvents does without huma's sse package, which leaves a write deadline running between
// messages. Over HTTP/2, that resets a quiet stream.
func (s *server) streamEvents(request context.Context, _ *struct{}) (*huma.StreamResponse, error) {
	who := callerOf(request)
	ctx, ok := s.streams.admit(request, who.Name)
	if !ok {
		return nil, huma.Error429TooManyRequests(fmt.Sprintf("at most %d event streams can be open, and %d for one token", maxStreams, maxStreamsOfToken))
	}
	if _, err := s.identify(ctx, who.secret); err != nil {
		return nil, huma.Error401Unauthorized("the token was just revoked")
	}
	events := s.daemon.Events(ctx)
	return &huma.StreamResponse{Body: func(out huma.Context) {
		_, w := humago.Unwrap(out)
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set("X-Accel-Buffering", "no") // for nginx
		ticker := time.NewTicker(keepAlive)
		defer ticker.Stop()
		for err := send(w, ": connected"); err == nil; {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
				err = send(w, ": keep-alive")
			case e, open := <-events:
				if !open || ctx.Err() != nil {
					return
				}
				err = s.sendEvent(ctx, w, who, e)
			}
		}
	}}, nil
}

func (s *server) sendEvent(ctx context.Context, w http.ResponseWriter, who caller, e incident.Event) error {
	if !who.sees(&e.Incident) {
		return nil
	}
	if who.Role == store.GroupOnly {
		e.Receivers = nil
	}
	if verdict, err := s.store.Verdict(ctx, e.Incident.ID); err == nil {
		e.Incident.Verdict = verdict
	}
	fillLists(&e.Incident)
	data, err := json.Marshal(e)
	if err != nil {
		return err
	}
	return send(w, "data: "+string(data))
}

func send(w http.ResponseWriter, message string) error {
	control := http.NewResponseController(w)
	// A writer that has no deadlines still serves.
	_ = control.SetWriteDeadline(time.Now().Add(sendTimeout))
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	if _, err := io.WriteString(w, message+"\n\n"); err != nil {
		return err
	}
	return control.Flush()
}
