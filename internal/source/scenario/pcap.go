package scenario

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
)

// Part chooses frames by their label, so that a filter's hits can be counted on each kind.
type Part uint8

// The victim's replies to an attack are not the attack's own packets, so they are legitimate.
const (
	All Part = iota
	AttackOnly
	LegitimateOnly
)

var partNames = []string{All: "all", AttackOnly: "attack", LegitimateOnly: "legitimate"}

// MarshalText gives the part's name.
func (p Part) MarshalText() ([]byte, error) {
	if int(p) >= len(partNames) {
		return nil, fmt.Errorf("unknown part %d", p)
	}
	return []byte(partNames[p]), nil
}

// UnmarshalText reads a part's name.
func (p *Part) UnmarshalText(name []byte) error {
	i := slices.Index(partNames, string(name))
	if i < 0 {
		return fmt.Errorf("unknown part %q: want all, attack or legitimate", name)
	}
	*p = Part(i)
	return nil
}

// longestFrame is libpcap's largest snap length.
const longestFrame = 262144

// writePcap writes the frames that the witness admits.
func writePcap(w io.Writer, frames iter.Seq[Frame], seen *witness) (Truth, error) {
	buffered := bufio.NewWriterSize(w, 1<<18)
	file := pcapgo.NewWriter(buffered)
	err := file.WriteFileHeader(uint32(cmp.Or(seen.truth.View.SnapLen, longestFrame)), layers.LinkTypeEthernet)
	for f := range frames {
		if err != nil {
			break
		}
		if seen.admit(f) {
			err = file.WritePacket(gopacket.CaptureInfo{Timestamp: utc(f.Time), CaptureLength: len(f.Data), Length: f.WireLen}, f.Data)
		}
	}
	// A buffered writer repeats its first error, which pcapgo does not always wrap.
	if err = cmp.Or(buffered.Flush(), err); err != nil {
		return Truth{}, fmt.Errorf("write capture: %w", err)
	}
	return seen.testify(), nil
}
