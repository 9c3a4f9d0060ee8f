package meter

import (
	"net/netip"

	"github.com/gaissmai/bart"

	"github.com/weir/weir/internal/traffic"
)

// fewPrefixes are tested sooner one by one than through a trie.
const fewPrefixes = 8

type prefixSet struct {
	bart.Lite
	few [2][]traffic.Prefix // IPv6, then IPv4
	all bool                // are in few
}

// setOf returns nil for no prefixes.
func setOf(prefixes []netip.Prefix) *prefixSet {
	if len(prefixes) == 0 {
		return nil
	}
	set := &prefixSet{all: len(prefixes) <= fewPrefixes}
	for _, p := range prefixes {
		if set.Insert(p); set.all {
			few := &set.few[family(p.Addr().Is4())]
			*few = append(*few, traffic.PrefixFrom(p))
		}
	}
	return set
}

func family(is4 bool) int {
	if is4 {
		return 1
	}
	return 0
}

func (s *prefixSet) contains(a traffic.Addr) bool {
	if !s.all {
		return s.Contains(a.Netip())
	}
	few := s.few[family(a.Is4())]
	for i := range few {
		if few[i].Contains(a) {
			return true
		}
	}
	return false
}
