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
