package logs

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	// markLen bytes before the offset tell a file that has grown from one that was truncated and refilled.
	markLen = 512
	// maxTurn is the most that one file gives in a poll, so that it starves no other.
	maxTurn = 64 << 20
)

// tail reads what is added to one open file, whatever its name becomes.
type tail struct {
	source *Source
	file   *os.File
	info   os.FileInfo
	offset int64
	mark   []byte
	lines  splitter
	// wanted is when the file last had a followed name or new lines.
	wanted time.Time
}

func openTail(source *Source, atEnd bool) (*tail, error) {
	file, err := os.Open(source.Path)
	if err != nil {
		return nil, err
	}
	t := &tail{source: source, file: file}
	if t.info, err = file.Stat(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	if atEnd && t.info.Size() > 0 {
		t.offset = t.info.Size()
		t.mark = make([]byte, min(t.offset, markLen))
		_, _ = file.ReadAt(t.mark, t.offset-int64(len(t.mark))) // a wrong mark reads as a truncation
		t.lines.skipping = t.mark[len(t.mark)-1] != '\n'
	}
	return t, nil
}

// read passes on the new lines, and reports whether the file had anything new.
func (t *tail) read(buffer []byte, emit func([]byte)) (bool, error) {
	before := t.offset
	continues, err := t.readFrom(t.file, buffer, emit)
	if continues || err != nil {
		return t.offset != before, err
	}
	t.readCopy(buffer, emit)
	t.lines.flush(emit)
	t.offset, t.mark = 0, t.mark[:0]
	_, err = t.readFrom(t.file, buffer, emit)
	return true, err
}

// readFrom goes on from the offset if the file has the mark there. One read fetches both the mark
// and what follows, so that a truncation cannot come between them.
func (t *tail) readFrom(file *os.File, buffer []byte, emit func([]byte)) (continues bool, err error) {
	for limit := t.offset + maxTurn; t.offset < limit && err == nil; {
		var n int
		n, err = file.ReadAt(buffer, t.offset-int64(len(t.mark)))
		if err != nil && !errors.Is(err, io.EOF) {
			return false, err
		}
		fresh, marked := bytes.CutPrefix(buffer[:n], t.mark)
		if !marked {
			return false, nil
		}
		t.offset += int64(len(fresh))
		t.mark = append(t.mark[:0], buffer[max(n-markLen, 0):n]...)
		t.lines.write(fresh, emit)
	}
	return true, nil
}

// readCopy fetches the lines that were written between the last read and a copytruncate rotation.
func (t *tail) readCopy(buffer []byte, emit func([]byte)) {
	dir, name := filepath.Split(t.source.Path)
	entries, _ := os.ReadDir(filepath.Clean(dir)) // with no copy to be found, those lines are gone
	for _, entry := range entries {
		if !entry.Type().IsRegular() || !rotatedFrom(entry.Name(), name) {
			continue
		}
		file, err := os.Open(filepath.Join(dir, entry.Name()))
		if err != nil {
			continue
		}
		found, _ := t.readFrom(file, buffer, emit)
		file.Close()
		if found {
			return
		}
	}
}

// rotatedFrom reports whether name is the log's with a number or date added.
func rotatedFrom(name, log string) bool {
	suffix, ok := strings.CutPrefix(name, log)
	return ok && len(suffix) > 1 && strings.ContainsAny(suffix[:1], ".-_") && strings.Trim(suffix, "0123456789.-_") == ""
}
