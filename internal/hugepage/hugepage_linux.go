package hugepage

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

func advise(start unsafe.Pointer, size uintptr) {
	_ = unix.Madvise(unsafe.Slice((*byte)(start), size), unix.MADV_HUGEPAGE) // tables work without it
}
