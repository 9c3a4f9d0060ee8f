package main

import (
	"net/netip"
	"slices"

	"github.com/weir/weir/internal/source/scenario"
	"github.com/weir/weir/internal/testenv"
)

// stream is frames to send, and the networks that they are for.
type stream struct {
	frames   [][]byte
	networks []netip.Prefix
}

func generate(name string, o scenario.Options) (stream, error) {
	s, err := scenario.New(name, o)
	if err != nil {
		return stream{}, err
	}
	generated := stream{networks: s.Networks()}
	for f := range s.Frames {
		generated.frames = append(generated.frames, slices.Clone(f.Data))
	}
	return generated, nil
}

// onLink starts daemons at one end of a new veth pair, and gives measure a sender at the other.
func (b *bench) onLink(starters []starter, networks []netip.Prefix, measure func([]*daemon, *testenv.Sender) error) error {
	pair, err := testenv.NewPair()
	if err != nil {
		return err
	}
	defer pair.Close()
	sender, err := pair.Far.Sender(testenv.Link)
	if err != nil {
		return err
	}
	defer sender.Close()
	var daemons []*daemon
	for _, start := range starters {
		d, err := b.startDaemon(start, pair.Near, networks)
		if err != nil {
			return err
		}
		defer d.stop()
		daemons = append(daemons, d)
	}
	return measure(daemons, sender)
}

// contestants returns weir, and FastNetMon if it is installed.
func (b *bench) contestants(tracking string) []starter {
	if !installed("fastnetmon") {
		return []starter{b.weirDaemon}
	}
	return []starter{b.weirDaemon, fastNetMon(tracking)}
}
