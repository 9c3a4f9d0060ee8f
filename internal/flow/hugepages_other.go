//go:build !linux

package flow

func useHugePages([]bucket) {}
