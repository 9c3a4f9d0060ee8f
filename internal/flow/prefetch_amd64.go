package flow

// prefetch asks the processor for the keys' buckets, and does not wait for them.
//
//go:noescape
func prefetch(buckets *[tableBuckets]bucket, keys []Key)
