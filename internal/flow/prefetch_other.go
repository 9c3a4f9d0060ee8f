//go:build !amd64

package flow

// prefetch loads a word of each bucket. The loads do not depend on each other, so their misses overlap.
//
//go:noinline
func prefetch(buckets []bucket, shift uint, keys []Key) (sum uint32) {
	for _, k := range keys {
		sum += buckets[k>>shift].touched
	}
	return sum
}
