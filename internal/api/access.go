package api

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/store"
)

// adminName is the admin token's name in the audit trail.
const adminName = "admin"

// ranks orders the roles. Each may do all that a lower one may.
var ranks = []store.Role{store.GroupOnly, store.ReadOnly, store.Admin}

// caller is who made a request.
type caller struct {
	store.Token
	secret string
}

type callerKey struct{}

func callerOf(ctx context.Context) caller { return ctx.Value(callerKey{}).(caller) }

func (c caller) sees(inc *incident.Incident) bool {
	return c.Role != store.GroupOnly || slices.Contains(inc.Groups, c.Group)
}

// narrow returns the group to filter by, which for a group's token is always its own.
func (c caller) narrow(group string) (string, error) {
	if c.Role != store.GroupOnly {
		return group, nil
	}
	if c.Group == "" || group != "" && group != c.Group {
		return "", huma.Error403Forbidden("this token sees only the group " + c.Group)
	}
	return c.Group, nil
}

// ServeHTTP checks the token ahead of the routing, so that no route can forget to.
func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if r.URL.Path == "/healthz" {
		s.health(w, r)
		return
	}
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		secret = ""
	}
	who, err := s.identify(r.Context(), strings.TrimSpace(secret))
	switch {
	case errors.Is(err, store.ErrNotFound):
		w.Header().Set("WWW-Authenticate", "Bearer")
		refuse(w, http.StatusUnauthorized, "the token is missing, wrong or revoked")
	case err != nil:
		refuse(w, http.StatusServiceUnavailable, "tokens cannot be checked at present")
	case slices.Index(ranks, who.Role) < slices.Index(ranks, s.leastRole(r)):
		refuse(w, http.StatusForbidden, "a "+string(who.Role)+" token may not do this")
	default:
		s.mux.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, who)))
	}
}

func (s *server) identify(ctx context.Context, secret string) (caller, error) {
	given, admin := sha256.Sum256([]byte(secret)), sha256.Sum256([]byte(s.adminToken))
	switch {
	case secret == "":
		return caller{}, store.ErrNotFound
	case subtle.ConstantTimeCompare(given[:], admin[:]) == 1:
		return caller{store.Token{Name: adminName, Role: store.Admin}, secret}, nil
	}
	token, err := s.store.TokenOf(ctx, secret)
	return caller{token, secret}, err
}

func (s *server) leastRole(r *http.Request) store.Role {
	_, pattern := s.mux.Handler(r)
	if role, ok := s.needs[pattern]; ok {
		return role
	}
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		return store.ReadOnly
	}
	return store.Admin
}

func refuse(w http.ResponseWriter, status int, why string) {
	writeJSON(w, status, "application/problem+json", huma.NewError(status, why))
}

func writeJSON(w http.ResponseWriter, status int, contentType string, body any) {
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // only a client that has gone makes it fail
}
