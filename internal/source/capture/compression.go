package capture

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

const (
	// maxZstdWindow bounds one file's window, and the sum over the files that are open at once.
	maxZstdWindow = 32 << 20
	// usualZstdWindow is the most that zstd's levels 1 to 19 use.
	usualZstdWindow = 8 << 20
)

// decompress puts a decompressor under the window, if the bytes in it call for one.
func (s *stream) decompress() error {
	head := s.unread()
	var frame zstd.Header
	isGzip, isZstd := bytes.HasPrefix(head, []byte{0x1f, 0x8b}), frame.Decode(head) == nil
	if !isGzip && !isZstd {
		return nil
	}

	var r io.ReadCloser
	var err error
	compressed := bufio.NewReaderSize(io.MultiReader(bytes.NewReader(head), s.file), 32<<10)
	if isGzip {
		r, err = gzip.NewReader(compressed)
	} else {
		r, err = newZstdReader(compressed)
		s.in.window = windowOf(&frame)
	}
	if err != nil {
		return fmt.Errorf("cannot be decompressed: %w", err)
	}
	s.decompressor, s.window = r, window{src: r}
	s.extend(minRead)
	return nil
}

func windowOf(frame *zstd.Header) uint64 {
	switch {
	case frame.Skippable: // as pzstd begins; the real frame comes later
		return usualZstdWindow
	case frame.SingleSegment:
		return frame.FrameContentSize
	}
	return frame.WindowSize
}

// zstdDecoders saves a window's worth of garbage for each of thousands of rotated files.
var zstdDecoders sync.Pool

type zstdReader struct{ *zstd.Decoder }

func newZstdReader(src io.Reader) (zstdReader, error) {
	if d, ok := zstdDecoders.Get().(*zstd.Decoder); ok {
		return zstdReader{d}, d.Reset(src)
	}
	// A concurrency of 1 starts no goroutine, so a decoder can be left to the garbage collector.
	d, err := zstd.NewReader(src, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true),
		zstd.WithDecoderMaxMemory(maxZstdWindow))
	return zstdReader{d}, err
}

func (r zstdReader) Close() error {
	err := r.Reset(nil)
	zstdDecoders.Put(r.Decoder)
	return err
}

// explain adds the remedy to a decompressor's error, where there is one.
func explain(err error) error {
	if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		return fmt.Errorf("its zstd window is over the limit of %d MiB; pipe it through zstd -dc --long=31", maxZstdWindow>>20)
	}
	return err
}
