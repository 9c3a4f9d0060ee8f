package logs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	maxFiles = 512
	// afterlife is how long a renamed or deleted file is kept open with nothing new. Its writer
	// goes on with it until told to reopen.
	afterlife = time.Minute
)

var (
	syslogFiles = []string{"/var/log/syslog", "/var/log/messages"}
	serverFiles = []string{
		"/var/log/nginx/*.log", "/var/log/apache2/*.log", "/var/log/httpd/*_log", "/var/log/httpd/*.log", "/var/log/caddy/*.log",
	}
	compressed = []string{".gz", ".bz2", ".xz", ".zst", ".zip"}
)

// Source is one log. Its Path is a file's name, or "journal".
type Source struct {
	File
	// forgeable logs hold text that others wrote unescaped, so that no request in them is believed.
	forgeable bool
}

type pattern struct {
	Source
	named bool
}

// Follower reads the lines that are added to logs. It starts no goroutine.
type Follower struct {
	patterns []pattern
	tails    []*tail
	journal  *journal
	// old are the files that were there at the start and could not be opened yet.
	old      map[string]bool
	buffer   []byte
	parser   parser
	problems []string
}

// Follow opens the logs at their present ends. The caller must Close the result.
func Follow(c Config) *Follower {
	f := &Follower{old: make(map[string]bool), buffer: make([]byte, 64<<10)}
	for _, file := range c.Files {
		file.Host = file.Host.Unmap()
		f.patterns = append(f.patterns, pattern{Source{File: file}, true})
	}
	if _, err := exec.LookPath(journalctl); c.Journal || c.Auto && err == nil {
		f.journal = &journal{demanded: c.Journal, since: time.Now()}
		f.journal.start()
	}
	if c.Auto {
		for _, path := range serverFiles {
			f.patterns = append(f.patterns, pattern{Source: Source{File: File{Path: path}}})
		}
	}
	if c.Auto && f.journal == nil {
		for _, path := range syslogFiles {
			f.patterns = append(f.patterns, pattern{Source: Source{File: File{Path: path}, forgeable: true}})
		}
	}
	f.scan(time.Now(), true)
	return f
}

// Poll calls visit for each new line, which is valid only during the call. It returns what is wrong at present.
func (f *Follower) Poll(visit func(*Source, *Line)) (problems []string) {
	now := time.Now()
	f.problems = nil
	f.scan(now, false)
	var line Line
	f.tails = slices.DeleteFunc(f.tails, func(t *tail) bool {
		emit := func(text []byte) {
			f.parser.parse(text, &line)
			// nginx writes a path's %0A to its error log as a line break.
			t.source.forgeable = t.source.forgeable || line.Kind == Error && line.Program == Nginx && !line.wrapped
			if line.Kind == Access && t.source.forgeable {
				line.Kind = Other
			}
			visit(t.source, &line)
		}
		grew, err := t.read(f.buffer, emit)
		if err != nil {
			f.problems = append(f.problems, err.Error())
		} else if grew {
			t.wanted = now
		}
		if now.Sub(t.wanted) < afterlife {
			return false
		}
		t.lines.flush(emit)
		t.file.Close()
		return true
	})
	if j := f.journal; j != nil {
		j.read(f.buffer, &f.parser, visit)
		if j.demanded && j.problem != "" {
			f.problems = append(f.problems, j.problem)
		}
	}
	slices.Sort(f.problems)
	return slices.Compact(f.problems)
}

// Close closes the files and stops journalctl.
func (f *Follower) Close() {
	for _, t := range f.tails {
		t.file.Close()
	}
	if f.journal != nil {
		f.journal.stop()
	}
}

// scan opens the files that have come to match a pattern.
func (f *Follower) scan(now time.Time, first bool) {
	for _, p := range f.patterns {
		paths := []string{p.Path}
		if strings.ContainsAny(p.Path, "*?[") {
			paths, _ = filepath.Glob(p.Path) // Validate has checked the pattern
			paths = current(paths)
			if len(paths) == 0 && p.named {
				f.problems = append(f.problems, "no readable log matches "+p.Path)
			}
		}
		for _, path := range paths {
			source := p.Source
			source.Path = path
			if err := f.open(source, now, first); err != nil && p.named {
				f.problems = append(f.problems, err.Error())
			}
		}
	}
}

// current leaves out the archives and rotated copies among a glob's matches.
func current(paths []string) (logs []string) {
	for _, path := range paths {
		if !slices.Contains(compressed, filepath.Ext(path)) && !slices.ContainsFunc(logs, func(log string) bool { return rotatedFrom(path, log) }) {
			logs = append(logs, path)
		}
	}
	return logs
}

func (f *Follower) open(source Source, now time.Time, first bool) error {
	info, err := os.Stat(source.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && slices.ContainsFunc(f.tails, func(t *tail) bool { return t.source.Path == source.Path }):
		return nil // it is being rotated
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file", source.Path)
	}
	i := slices.IndexFunc(f.tails, func(t *tail) bool { return os.SameFile(t.info, info) })
	if i >= 0 {
		f.tails[i].wanted = now
		return nil
	}
	if first {
		f.old[source.Path] = true
	}
	if len(f.tails) >= maxFiles {
		f.problems = append(f.problems, fmt.Sprintf("more than %d log files match, and the rest are not read", maxFiles))
		return nil
	}
	t, err := openTail(&source, f.old[source.Path])
	if err != nil {
		return err
	}
	delete(f.old, source.Path)
	t.wanted = now
	f.tails = append(f.tails, t)
	return nil
}
