package flow

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// useHugePages spares each lookup a miss in the address translation cache, which under
// virtualisation costs more than the lookup.
func useHugePages(buckets []bucket) {
	memory := unsafe.Slice((*byte)(unsafe.Pointer(&buckets[0])), len(buckets)*int(unsafe.Sizeof(buckets[0])))
	_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // only advice: the table works without it
}
