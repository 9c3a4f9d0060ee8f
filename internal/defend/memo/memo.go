// Package memo keeps on disk what an enforcer has asked of a program that cannot be asked back.
package memo

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/google/renameio/v2/maybe"
)

type envelope struct {
	Version int             `json:"version"`
	Entries json.RawMessage `json:"entries"`
}

// File is a JSON file in one version of its format.
type File struct {
	Path    string
	Version int
}

// Load fills entries, and leaves them alone if there is no file.
func (f File) Load(entries any) error {
	raw, err := os.ReadFile(f.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var e envelope
	if err = json.Unmarshal(raw, &e); err == nil {
		if e.Version != f.Version {
			return fmt.Errorf("%s has version %d, and this weir reads version %d", f.Path, e.Version, f.Version)
		}
		err = json.Unmarshal(e.Entries, entries)
	}
	if err != nil {
		return fmt.Errorf("%s is damaged (%w): undo what it lists, then remove it", f.Path, err)
	}
	return nil
}

// Save replaces the file at once.
func (f File) Save(entries any) error {
	raw, err := json.Marshal(entries)
	if err != nil {
		return err
	}
	if raw, err = json.MarshalIndent(envelope{f.Version, raw}, "", "  "); err != nil {
		return err
	}
	return maybe.WriteFile(f.Path, raw, 0o600)
}
