package store

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"errors"
	"strings"
	"time"
)

const maxTokens = 1000

// Role is what a token may do.
type Role string

// The roles.
const (
	Admin    Role = "admin"
	ReadOnly Role = "read-only"
	// GroupOnly reads the incidents of one host group, and nothing else.
	GroupOnly Role = "group"
)

// The reasons why a token cannot be created.
var (
	ErrNameTaken     = errors.New("the name is taken")
	ErrTooManyTokens = errors.New("there are 1,000 tokens already: revoke some")
)

// Token is a named right to use the API.
type Token struct {
	Name    string    `json:"name"`
	Role    Role      `json:"role"`
	Group   string    `json:"group,omitempty"`
	Created time.Time `json:"created"`
}

// NewSecret returns a token's secret: 130 random bits, too many to guess from a plain hash.
func NewSecret() string { return "weir_" + strings.ToLower(rand.Text()) }

func hash(secret string) []byte {
	sum := sha256.Sum256([]byte(secret))
	return sum[:]
}

// CreateToken makes a token and notes that in the audit trail. Only a hash of the secret is kept.
func (s *Store) CreateToken(ctx context.Context, actor string, t Token) (created Token, secret string, err error) {
	t.Created, secret = s.now().UTC().Truncate(time.Microsecond), NewSecret()
	err = s.write(ctx, "create token "+t.Name, func(tx *sql.Tx) error {
		var count int
		if err := tx.QueryRowContext(ctx, `SELECT count(*) FROM tokens`).Scan(&count); err != nil {
			return err
		} else if count >= maxTokens {
			return ErrTooManyTokens
		}
		n, err := changed(ctx, tx, `INSERT INTO tokens (name, hash, role, host_group, created) VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING`,
			t.Name, hash(secret), t.Role, t.Group, t.Created.UnixMicro())
		if err != nil {
			return err
		} else if n == 0 {
			return ErrNameTaken
		}
		return s.audit(ctx, tx, actor, "token-create", t.Name, strings.TrimSpace(string(t.Role)+" "+t.Group))
	})
	return t, secret, err
}

// RevokeToken removes a token and notes that in the audit trail, or returns ErrNotFound.
func (s *Store) RevokeToken(ctx context.Context, actor, name string) error {
	return s.write(ctx, "revoke token "+name, func(tx *sql.Tx) error {
		if n, err := changed(ctx, tx, `DELETE FROM tokens WHERE name = ?`, name); err != nil {
			return err
		} else if n == 0 {
			return ErrNotFound
		}
		return s.audit(ctx, tx, actor, "token-revoke", name, "")
	})
}

const selectTokens = `SELECT name, role, host_group, created FROM tokens `

func scanToken(r row, t *Token) error {
	return r.Scan(&t.Name, &t.Role, &t.Group, timeColumn{&t.Created})
}

// Tokens lists the tokens by name.
func (s *Store) Tokens(ctx context.Context) ([]Token, error) {
	return collect(ctx, s, "list tokens", scanToken, selectTokens+`ORDER BY name`)
}

// TokenOf returns the token that has this secret, or ErrNotFound. It compares hashes, so the
// time that it takes says nothing of a secret.
func (s *Store) TokenOf(ctx context.Context, secret string) (t Token, err error) {
	err = scanToken(s.readers.QueryRowContext(ctx, selectTokens+`WHERE hash = ?`, hash(secret)), &t)
	return t, failed("look up a token", notFound(err))
}
