package scenario

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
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

// writePcap writes the frames that play yields. It does without gopacket's writer, which would bring
// 5 MB of tables into the binary for the garbage collector to scan.
func writePcap(w io.Writer, view View, play func(yield func(Frame) bool) (Truth, error)) (Truth, error) {
	buffered := bufio.NewWriterSize(w, 1<<18)
	write := func(words ...uint32) {
		header := buffered.AvailableBuffer()
		for _, word := range words {
			header = binary.LittleEndian.AppendUint32(header, word)
		}
		_, _ = buffered.Write(header) // a buffered writer repeats its first error
	}
	const magic, version, ethernet = 0xa1b2c3d4, 4<<16 | 2, 1
	write(magic, version, 0, 0, uint32(cmp.Or(view.SnapLen, longestFrame)), ethernet)
	truth, err := play(func(f Frame) bool {
		write(uint32(f.Time/1e9), uint32(f.Time%1e9/1e3), uint32(len(f.Data)), uint32(max(f.WireLen, len(f.Data))))
		_, err := buffered.Write(f.Data)
		return err == nil
	})
	if err != nil {
		return Truth{}, err
	}
	if err = buffered.Flush(); err != nil {
		return Truth{}, fmt.Errorf("write capture: %w", err)
	}
	return truth, nil
}
