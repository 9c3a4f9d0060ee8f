package shape

import (
	"hash/crc32"

	"github.com/weir/weir/internal/detect"
	"github.com/weir/weir/internal/meter"
)

// digest is the same in every run, unlike the runtime's hashes, so that ties break alike.
func digest(b []byte) uint64 { return uint64(crc32.ChecksumIEEE(b)) }

const (
	shortestRandomWord = 5
	// Sizes of alphabets, less a few characters that a sample may lack.
	anyDigit, moreThanHex = 8, 18
)

// randomLetters reports whether the probes' words were drawn at random from an alphabet of
// at least that size. Real names are words and serial numbers: at some position, few
// characters occur or one dominates.
func randomLetters(probes detect.Probes, word func(*meter.Probe) []byte, minAlphabet int) bool {
	const maxShare = 0.25
	for i := range shortestRandomWord {
		letters := probes.Spread(func(p *meter.Probe) uint64 {
			if w := word(p); i < len(w) {
				return uint64(w[i] | 0x20)
			}
			return 0
		})
		if letters.Distinct < minAlphabet || letters.TopShare > maxShare {
			return false
		}
	}
	return true
}

// exceptRepeated returns a test that rejects the values that several of the probes share.
func exceptRepeated(probes detect.Probes, field func(*meter.Probe) uint64) func(*meter.Probe) bool {
	seen := make(map[uint64]int, len(probes))
	for _, p := range probes {
		seen[field(p)]++
	}
	return func(p *meter.Probe) bool { return seen[field(p)] < 2 }
}
