// Package hugepage allocates large tables on huge pages where the system has them. That spares
// thousands of page faults, and misses in the address translation cache.
package hugepage

import "unsafe"

// New is the built-in new, for a value of several megabytes.
func New[T any]() *T {
	table := new(T)
	advise(unsafe.Pointer(table), unsafe.Sizeof(*table))
	return table
}

const pageSize = 2 << 20

// Make returns a slice that begins on a huge page, so that all of it can be on them. T's size must
// be a power of two.
func Make[T any](n int) []T {
	size := unsafe.Sizeof(*new(T))
	table := make([]T, n+int(pageSize/size)) // what is never touched takes no memory
	table = table[-uintptr(unsafe.Pointer(&table[0]))%pageSize/size:][:n:n]
	advise(unsafe.Pointer(&table[0]), uintptr(n)*size)
	return table
}
