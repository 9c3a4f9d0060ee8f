package capture

import "io"

const (
	minRead = 4 << 10
	maxRead = 64 << 10
)

// window is the buffered part of a byte stream. It always reads as much as it asked for, so what
// it holds depends on the content alone, and not on how a pipe delivers it.
type window struct {
	src     io.Reader
	buf     []byte // the unread bytes are buf[pos:]
	pos     int
	base    int64  // offset of buf[0] in the stream
	own     []byte // the window's memory while buf is borrowed
	step    int    // size of the last read into the window's own memory
	readErr error  // what src gave after the last byte of buf
}

func (w *window) unread() []byte { return w.buf[w.pos:] }
func (w *window) offset() int64  { return w.base + int64(w.pos) }

// extend reads until n bytes are unread, and reports whether the stream had that many.
func (w *window) extend(n int) bool {
	if len(w.unread()) < n && w.readErr == nil {
		w.step = min(max(2*w.step, minRead), maxRead)
		w.fill(w.buf, max(n, w.step))
	}
	return len(w.unread()) >= n
}

// discard drops n bytes, which are more than the unread ones, without holding them.
func (w *window) discard(n int) bool {
	if w.readErr != nil {
		return false
	}
	if _, w.readErr = io.CopyN(io.Discard, w.src, int64(n-len(w.unread()))); w.readErr != nil {
		return false
	}
	w.base, w.buf, w.pos = w.offset()+int64(n), w.buf[:0], 0
	return true
}

// borrow moves the window into buf, or into a larger slice, fills it and returns it. The size
// grows with what has been read, so that a small file needs little memory.
func (w *window) borrow(buf []byte) []byte {
	w.own, w.step = w.buf, 0
	size := int(min(4*(w.offset()+maxRead/4), batchBytes))
	w.fill(buf, max(size, len(w.unread())))
	return w.buf
}

// giveBack carries the unread bytes from the borrowed slice to the window's own memory.
func (w *window) giveBack() {
	w.own = append(w.own[:0], w.unread()...)
	w.base, w.buf, w.pos = w.offset(), w.own, 0
}

// fill moves the unread bytes to the front of buf, and reads until it holds size bytes.
func (w *window) fill(buf []byte, size int) {
	if w.readErr != nil {
		size = len(w.unread())
	}
	if cap(buf) < size {
		buf = make([]byte, size)
	}
	buf = buf[:size]
	held := copy(buf, w.unread())
	// io.ReadFull would confuse the end of the file with a compressed stream that was cut.
	for held < size && w.readErr == nil {
		var n int
		n, w.readErr = w.src.Read(buf[held:])
		held += n
	}
	w.base, w.buf, w.pos = w.offset(), buf[:held], 0
}
