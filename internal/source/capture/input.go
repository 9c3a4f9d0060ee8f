package capture

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync/atomic"
)

const stdinPath = "-"

// input is a file that was named, whether it is open or not.
type input struct {
	path, name string
	stdin      io.Reader
	size       int64 // -1 for a pipe
	done       atomic.Int64

	reopens bool    // it can be closed after the check, and read again from its start
	held    *stream // otherwise, the stream as the check left it

	start  int64  // time of the first frame
	rank   int    // breaks ties between files
	window uint64 // memory that decompression needs
}

func newInput(path string, stdin io.Reader) *input {
	in := &input{path: path, name: path, size: -1}
	var info fs.FileInfo
	if path == stdinPath {
		in.name, in.stdin = "standard input", stdin
		if f, ok := stdin.(*os.File); ok {
			info, _ = f.Stat()
		}
	} else {
		info, _ = os.Stat(path) // opening it will give the error
	}
	if info != nil && info.Mode().IsRegular() {
		in.size, in.reopens = info.Size(), path != stdinPath
	}
	return in
}

// open returns a stream that stands before the first frame.
func (in *input) open() (*stream, error) {
	if s := in.held; s != nil {
		in.held = nil
		return s, nil
	}
	s, err := in.openStream()
	if err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		return nil, fmt.Errorf("%s: %w", in.name, err)
	}
	return s, nil
}

func (in *input) openStream() (*stream, error) {
	s := &stream{in: in, file: &countedFile{done: &in.done}}
	switch {
	case in.path != stdinPath:
		f, err := os.Open(in.path)
		if err != nil {
			return nil, err
		}
		s.file.ReadCloser = f
		if info, err := f.Stat(); err == nil && info.IsDir() {
			s.close()
			return nil, errors.New("is a directory, not a capture; name the files in it")
		}
	case in.stdin != nil:
		s.file.ReadCloser = io.NopCloser(in.stdin)
	default:
		return nil, errors.New("is not available")
	}
	if err := s.readHeader(); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// countedFile feeds the progress count, and tells a failing disk from a damaged compressed stream.
type countedFile struct {
	io.ReadCloser
	done *atomic.Int64
	err  error // never io.EOF
}

func (f *countedFile) Read(p []byte) (int, error) {
	n, err := f.ReadCloser.Read(p)
	f.done.Add(int64(n))
	if err != nil && !errors.Is(err, io.EOF) {
		f.err = err
	}
	return n, err
}
