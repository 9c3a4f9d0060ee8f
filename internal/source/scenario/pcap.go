package scenario

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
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

// writePcap writes the frames that play yields.
func writePcap(w io.Writer, view View, play func(yield func(Frame) bool) (Truth, error)) (Truth, error) {
	buffered := bufio.NewWriterSize(w, 1<<18)
	file := pcapgo.NewWriter(buffered)
	writeErr := file.WriteFileHeader(uint32(cmp.Or(view.SnapLen, longestFrame)), layers.LinkTypeEthernet)
	truth, err := play(func(f Frame) bool {
		info := gopacket.CaptureInfo{Timestamp: utc(f.Time), CaptureLength: len(f.Data), Length: f.WireLen}
		writeErr = cmp.Or(writeErr, file.WritePacket(info, f.Data))
		return writeErr == nil
	})
	if err != nil {
		return Truth{}, err
	}
	// A buffered writer repeats its first error, which pcapgo does not always wrap.
	if err = cmp.Or(buffered.Flush(), writeErr); err != nil {
		return Truth{}, fmt.Errorf("write capture: %w", err)
	}
	return truth, nil
}
