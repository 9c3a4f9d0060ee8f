package api

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weir/weir/internal/store"
)

// reservedNames are the audit trail's own actors.
var reservedNames = []string{adminName, "weir", "trainer", "tuner"}

// TokenRequest asks for a new token.
type TokenRequest struct {
	Name  string     `json:"name" maxLength:"64" pattern:"^[A-Za-z0-9][A-Za-z0-9._@-]*$" patternDescription:"letters, digits and . _ @ -"`
	Role  store.Role `json:"role" enum:"admin,read-only,group"`
	Group string     `json:"group,omitempty" maxLength:"200" doc:"The host group, for the role group only"`
}

// NewToken is a token with its secret, which is shown only this once.
type NewToken struct {
	store.Token
	Secret string `json:"token"`
}

// TokenList is every named token.
type TokenList struct {
	Tokens []store.Token `json:"tokens" nullable:"false"`
}

func (s *server) routeTokens() {
	route(s, operation{"list-tokens", http.MethodGet, "/tokens", store.Admin, "List the named tokens"},
		func(ctx context.Context, _ *struct{}) (*reply[TokenList], error) {
			tokens, err := s.store.Tokens(ctx)
			return &reply[TokenList]{TokenList{tokens}}, err
		})
	route(s, operation{"create-token", http.MethodPost, "/tokens", store.Admin, "Create a token"}, s.createToken)
	route(s, operation{"revoke-token", http.MethodDelete, "/tokens/{name}", store.Admin, "Revoke a token"}, s.revokeToken)
}

func (s *server) createToken(ctx context.Context, in *struct{ Body TokenRequest }) (*reply[NewToken], error) {
	switch want := in.Body; {
	case slices.Contains(reservedNames, strings.ToLower(want.Name)):
		return nil, huma.Error422UnprocessableEntity(fmt.Sprintf("the name %q is reserved", want.Name))
	case (want.Role == store.GroupOnly) != (want.Group != ""):
		return nil, huma.Error422UnprocessableEntity("the role group needs a host group, and no other role takes one")
	case want.Group != "" && !slices.Contains(s.daemon.Groups(), want.Group):
		return nil, huma.Error422UnprocessableEntity(fmt.Sprintf("there is no host group %q: the config has %q", want.Group, s.daemon.Groups()))
	}
	token, secret, err := s.store.CreateToken(ctx, callerOf(ctx).Name, store.Token{Name: in.Body.Name, Role: in.Body.Role, Group: in.Body.Group})
	return &reply[NewToken]{NewToken{token, secret}}, err
}

func (s *server) revokeToken(ctx context.Context, in *struct {
	Name string `path:"name" maxLength:"64"`
},
) (*struct{}, error) {
	if in.Name == adminName {
		return nil, huma.Error422UnprocessableEntity("to replace the admin token, delete the file " + adminTokenName + " and restart the daemon")
	}
	if err := s.store.RevokeToken(context.WithoutCancel(ctx), callerOf(ctx).Name, in.Name); err != nil {
		return nil, err
	}
	s.streams.revoke(in.Name)
	return nil, nil
}
