// Package api is the daemon's HTTP interface, and the client that weir's commands reach it with.
package api

import (
	"context"
	"errors"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/weir/weir/internal/agent/roster"
	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/store"
)

const (
	base         = "/api/v1"
	maxBodyBytes = 16 << 10
)

// Daemon is what the API needs beyond the store.
type Daemon interface {
	Status(ctx context.Context) (roster.Status, error)
	// Events yields stored events until ctx ends. It is closed if the reader falls behind.
	Events(ctx context.Context) <-chan incident.Event
	// Judged is called after a verdict is stored.
	Judged(ctx context.Context, incidentID string)
	Reload(ctx context.Context) error
	RollBack(ctx context.Context) (store.Model, error)
	// Groups names the host groups.
	Groups() []string
	TestAlert(ctx context.Context, receiver string) error
	// Defend passes a request to the defender. A refusal is in the answer, and is no error.
	Defend(ctx context.Context, request defend.Request) (defend.Answer, error)
}

type server struct {
	store      *store.Store
	daemon     Daemon
	adminToken string

	mux *http.ServeMux
	api huma.API
	// needs holds the least role for each of the mux's patterns.
	needs   map[string]store.Role
	streams streams
	// counting holds a place for each running query of statistics.
	counting chan struct{}
}

// New returns the handler of every path that the daemon serves.
func New(s *store.Store, d Daemon, adminToken string) http.Handler {
	srv := &server{
		store: s, daemon: d, adminToken: adminToken,
		mux: http.NewServeMux(), needs: map[string]store.Role{}, counting: make(chan struct{}, maxCounting),
	}
	config := huma.DefaultConfig("weir", "1")
	config.OpenAPIPath = base + "/openapi"
	config.DocsPath, config.SchemasPath = "", "" // the page would load scripts from outside
	config.CreateHooks = nil                     // they would add "$schema" to every body
	config.RejectUnknownQueryParameters = true   // a misspelt filter must not return everything
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}}
	config.Components.Schemas = huma.NewMapRegistry("#/components/schemas/", schemaName)
	config.Security = []map[string][]string{{"token": {}}}
	srv.api = humago.New(srv.mux, config)

	srv.routeIncidents()
	srv.routeRules()
	srv.routeEvents()
	srv.routeStatistics()
	srv.routeStatus()
	srv.routeTokens()
	srv.routeControl()
	srv.mux.Handle("GET /metrics", srv.metrics())
	return srv
}

// operation describes a route, and the least role that may use it.
type operation struct {
	id, method, path string
	needs            store.Role
	summary          string
}

// route registers a handler. The operation that it returns can be documented further.
func route[I, O any](s *server, op operation, handle func(context.Context, *I) (*O, error), adjust ...func(*huma.Operation)) *huma.Operation {
	s.needs[op.method+" "+base+op.path] = op.needs
	spec := huma.Operation{
		OperationID: op.id, Method: op.method, Path: base + op.path, MaxBodyBytes: maxBodyBytes,
		Summary: op.summary, Description: "Least role: " + string(op.needs) + ".",
	}
	for _, change := range adjust {
		change(&spec)
	}
	huma.Register(s.api, spec, func(ctx context.Context, in *I) (*O, error) {
		out, err := handle(ctx, in)
		if err != nil {
			return nil, withStatus(err)
		}
		return out, nil
	})
	return s.api.OpenAPI().Paths[base+op.path].Get
}

// reply is a response with a JSON body.
type reply[T any] struct{ Body T }

func withStatus(err error) error {
	if known, ok := errors.AsType[huma.StatusError](err); ok {
		return known
	}
	status := http.StatusInternalServerError
	switch {
	case errors.Is(err, store.ErrNotFound):
		status = http.StatusNotFound
	case errors.Is(err, store.ErrCursor):
		status = http.StatusUnprocessableEntity
	case errors.Is(err, store.ErrNameTaken), errors.Is(err, store.ErrTooManyTokens), errors.Is(err, store.ErrShippedModel):
		status = http.StatusConflict
	case store.DiskFull(err):
		status = http.StatusInsufficientStorage
	case errors.Is(err, context.DeadlineExceeded):
		status = http.StatusServiceUnavailable
	}
	return huma.NewError(status, err.Error())
}

// listed keeps an empty list from being written as null.
func listed[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
