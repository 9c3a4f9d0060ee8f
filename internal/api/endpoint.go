package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2/maybe"

	"github.com/weir/weir/internal/store"
)

// The files in the data folder.
const (
	adminTokenName = "admin-token"
	endpointName   = "endpoint.json"
)

// AdminToken returns the token in dir, which it creates the first time. The caller holds the folder's lock.
func AdminToken(dir string) (string, error) {
	token, err := readAdminToken(dir)
	if !errors.Is(err, os.ErrNotExist) {
		return token, err
	}
	token = store.NewSecret()
	if err := maybe.WriteFile(filepath.Join(dir, adminTokenName), []byte(token+"\n"), 0o600); err != nil {
		return "", fmt.Errorf("create the admin token: %w", err)
	}
	return token, nil
}

func readAdminToken(dir string) (string, error) {
	path := filepath.Join(dir, adminTokenName)
	text, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("read the admin token: %w", err)
	}
	words := strings.Fields(string(text))
	if len(words) != 1 {
		return "", fmt.Errorf("%s must hold one token: delete it, and the daemon's next start makes a new one", path)
	}
	return words[0], nil
}

// Endpoint is where a daemon listens.
type Endpoint struct {
	URL string `json:"url"`
	// Certificate is the server's own, in PEM, when TLS is on. A local client accepts no other.
	Certificate string `json:"certificate,omitempty"`
}

// WriteEndpoint tells the client commands where the daemon of dir listens.
func WriteEndpoint(dir string, e Endpoint) error {
	if old, err := readEndpoint(dir); err == nil && old == e {
		return nil // a restart then needs no room on the disk
	}
	text, err := json.Marshal(e)
	if err == nil {
		err = maybe.WriteFile(filepath.Join(dir, endpointName), append(text, '\n'), 0o600)
	}
	if err != nil {
		return fmt.Errorf("write the daemon's address: %w", err)
	}
	return nil
}

func readEndpoint(dir string) (e Endpoint, err error) {
	text, err := os.ReadFile(filepath.Join(dir, endpointName))
	if err == nil {
		err = json.Unmarshal(text, &e)
	}
	if err != nil {
		return e, fmt.Errorf("read the daemon's address: %w", err)
	}
	return e, nil
}
