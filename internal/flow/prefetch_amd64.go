package flow

// prefetch asks the processor for the keys' buckets, and does not wait for them.
//
//go:noescape
func prefetch(buckets []bucket, shift uint, keys []Key)
