package logs

import "bytes"

// maxLine is where a line is cut. It holds the longest request line that servers take by default.
const maxLine = 16 << 10

// splitter makes lines of bytes that come in pieces.
type splitter struct {
	partial []byte
	// skipping is set within a line whose start was missed or has been passed on.
	skipping bool
}

func (s *splitter) write(data []byte, emit func([]byte)) {
	for len(data) > 0 {
		line, rest, whole := bytes.Cut(data, []byte("\n"))
		data = rest
		if s.skipping {
			s.skipping = !whole
			continue
		}
		if len(s.partial) == 0 {
			// A writer that keeps its offset leaves a hole in a truncated file.
			line = bytes.TrimLeft(line, "\x00")
		}
		line = line[:min(len(line), maxLine-len(s.partial))]
		if len(s.partial) > 0 || !whole {
			s.partial = append(s.partial, line...)
			line = s.partial
		}
		if whole || len(line) == maxLine {
			s.partial, s.skipping = s.partial[:0], !whole
			if line = bytes.TrimSuffix(line, []byte("\r")); len(line) > 0 {
				emit(line)
			}
		}
	}
}

// flush passes on a last line that has no end.
func (s *splitter) flush(emit func([]byte)) { s.write([]byte("\n"), emit) }
