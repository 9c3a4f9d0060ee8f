package scenario

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// Capture is a Scenario or an Overlay.
type Capture interface {
	WritePcap(w io.Writer, only Part) (Truth, error)
}

// TruthPath returns where Save puts the truth about the capture at path.
func TruthPath(path string) string { return path + ".truth.json" }

// interruptible fails once its context has ended, which stops whoever writes to it.
type interruptible struct {
	ctx context.Context
	w   io.Writer
}

func (i interruptible) Write(b []byte) (int, error) {
	if err := i.ctx.Err(); err != nil {
		return 0, err
	}
	return i.w.Write(b)
}

// Save writes a capture to path and its truth beside it. Neither appears until both are whole.
// It refuses to replace one of the inputs, or anything but a regular file.
func Save(ctx context.Context, path string, c Capture, only Part, inputs ...string) (truth Truth, err error) {
	files := []struct {
		path, draft string
		write       func(io.Writer) error
	}{
		{path: path, write: func(w io.Writer) (err error) {
			truth, err = c.WritePcap(interruptible{ctx, w}, only)
			return err
		}},
		{path: TruthPath(path), write: func(w io.Writer) error {
			encoder := json.NewEncoder(w)
			encoder.SetIndent("", "  ")
			return encoder.Encode(truth)
		}},
	}
	for _, f := range files {
		if err := checkReplaceable(f.path, inputs); err != nil {
			return Truth{}, err
		}
	}
	for i, f := range files {
		draft, err := os.CreateTemp(filepath.Dir(f.path), ".weir-*.tmp")
		if err != nil {
			return Truth{}, fmt.Errorf("create %s: %w", f.path, errors.Unwrap(err))
		}
		defer os.Remove(draft.Name())
		files[i].draft = draft.Name()
		if err := errors.Join(f.write(draft), draft.Close()); err != nil {
			return Truth{}, fmt.Errorf("save %s: %w", f.path, err)
		}
	}
	for _, f := range files {
		if err := errors.Join(os.Chmod(f.draft, 0o644), os.Rename(f.draft, f.path)); err != nil {
			return Truth{}, fmt.Errorf("save %s: %w", f.path, err)
		}
	}
	return truth, nil
}

func checkReplaceable(path string, inputs []string) error {
	old, err := os.Lstat(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if !old.Mode().IsRegular() {
		return fmt.Errorf("%s exists and is not a regular file", path)
	}
	for _, input := range inputs {
		if info, err := os.Stat(input); err == nil && os.SameFile(old, info) {
			return fmt.Errorf("%s is an input, and would be overwritten", path)
		}
	}
	return nil
}
