package agent

import (
	"context"
	"sync"

	"github.com/weir/weir/internal/incident"
)

// backlog is how many events a listener may fall behind by.
const backlog = 256

// audience passes events on to those who listen through the API.
type audience struct {
	mu        sync.Mutex
	listeners map[chan incident.Event]bool
}

// join returns a channel that is closed when ctx ends, or when its reader falls behind.
func (a *audience) join(ctx context.Context) <-chan incident.Event {
	listener := make(chan incident.Event, backlog)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.listeners == nil {
		a.listeners = map[chan incident.Event]bool{}
	}
	a.listeners[listener] = true
	context.AfterFunc(ctx, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.dismiss(listener)
	})
	return listener
}

func (a *audience) tell(e incident.Event) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for listener := range a.listeners {
		select {
		case listener <- e:
		default:
			a.dismiss(listener)
		}
	}
}

func (a *audience) dismiss(listener chan incident.Event) {
	if a.listeners[listener] {
		delete(a.listeners, listener)
		close(listener)
	}
}
