package test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"slices"
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/klauspost/compress/zstd"
)

func TestHowACaptureArrivesDoesNotChangeTheReport(t *testing.T) {
	c := generate(t, floodAfterPeace)
	want := analyzeJSON(t, c.path)
	decode[report](t, want).wantOneAttack(t, c.target())

	plain := c.content(t)
	var gzipped bytes.Buffer
	packer, err := gzip.NewWriterLevel(&gzipped, gzip.BestSpeed)
	check(t, err)
	_, err = packer.Write(plain)
	check(t, errors.Join(err, packer.Close()))
	encoder, err := zstd.NewWriter(nil)
	check(t, err)

	for name, content := range map[string][]byte{"pcap": plain, "gzip": gzipped.Bytes(), "zstd": encoder.EncodeAll(plain, nil)} {
		if got := analyzeJSON(t, save(t, content)); got != want {
			t.Errorf("%s in a file: %v\nwant %v", name, got, want)
		}
		if got := pipe(t, content, "analyze", "--format", "json", "-"); got != want {
			t.Errorf("%s on standard input: %v\nwant %v", name, got, want)
		}
	}
}

func TestSeveralFilesAreOneTimeline(t *testing.T) {
	c := generate(t, floodAfterPeace)
	want := analyzeJSON(t, c.path)
	frames := c.frames(t)
	// Packets of the same microsecond stay in one file, since nothing else records their order.
	for name, fileOf := range map[string]func(frame) int{
		"rotated mid-attack": func(f frame) int { return min(max(f.at.Second()-9, 0), 2) },
		"overlapping":        func(f frame) int { return int(f.at.UnixMicro() % 3) },
	} {
		var parts [3][]frame
		for _, f := range frames {
			parts[fileOf(f)] = append(parts[fileOf(f)], f)
		}
		first, second, third := saveFrames(t, parts[0]), saveFrames(t, parts[1]), saveFrames(t, parts[2])
		for _, paths := range [][]string{{first, second, third}, {third, second, first}, {second, third, first}} {
			if got := analyzeJSON(t, paths...); got != want {
				t.Errorf("%s, as %q: %v\nwant %v", name, paths, got, want)
			}
		}
	}
}

func TestCoresDoNotChangeTheReport(t *testing.T) {
	for _, scenario := range []string{"multi-vector --duration 12s --start 10s", "carpet-bombing --ipv6 --duration 12s --start 10s"} {
		path := generate(t, scenario).path
		on := func(cores string) outcome {
			cmd := command(t, "analyze", "--format", "json", path)
			cmd.Env = append(cmd.Environ(), "GOMAXPROCS="+cores)
			return run(t, cmd)
		}
		if one, four := on("1"), on("4"); one != four || len(decode[report](t, one).attacks()) == 0 {
			t.Errorf("%s: want the same attack\non one core: %v\non four: %v", scenario, one, four)
		}
	}
}

func TestAttackInATunnelIsOnTheInnerVictim(t *testing.T) {
	const ethernetLen = 14
	type stack = []gopacket.SerializableLayer
	outer := ethernet(layers.EthernetTypeIPv4)
	gre := func(next layers.EthernetType, sequenced bool) stack {
		return stack{outer, ipv4(layers.IPProtocolGRE), &layers.GRE{Protocol: next, SeqPresent: sequenced}}
	}
	for name, c := range map[string]struct {
		headers stack
		strip   int
	}{
		"VLAN":   {stack{ethernet(layers.EthernetTypeDot1Q), &layers.Dot1Q{VLANIdentifier: 7, Type: layers.EthernetTypeIPv4}}, ethernetLen},
		"GRE":    {gre(layers.EthernetTypeIPv4, false), ethernetLen},
		"ERSPAN": {append(gre(layers.EthernetTypeERSPAN, true), &layers.ERSPANII{Version: 1, SessionID: 7}), 0},
		"VXLAN":  {stack{outer, ipv4(layers.IPProtocolUDP), &layers.UDP{SrcPort: 49152, DstPort: 4789}, &layers.VXLAN{ValidIDFlag: true, VNI: 7}}, 0},
	} {
		for _, scenario := range []string{floodAfterPeace, floodAlone} {
			t.Run(name+"/"+scenario, func(t *testing.T) {
				inner := generate(t, scenario)
				frames := inner.frames(t)
				for i, f := range frames {
					frames[i].data = serialize(t, append(slices.Clip(c.headers), gopacket.Payload(f.data[c.strip:]))...)
				}
				path := saveFrames(t, frames)
				// A mirror's tunnel may well run between addresses that are not the protected ones.
				for _, args := range [][]string{{path}, {"--networks", inner.Networks[0], path}} {
					r := analyze(t, args...)
					if inc := r.wantOneAttack(t, inner.target()); !slices.Equal(inc.Vectors, []string{"syn-flood"}) {
						t.Errorf("the vectors are %v", inc.Vectors)
					}
					if len(r.Incidents) != 1 || r.Packets != inner.Packets || len(r.Warnings) > 0 {
						t.Errorf("with networks %v: want one incident in %d packets and no warning, got %d in %d and %q",
							r.Networks, inner.Packets, len(r.Incidents), r.Packets, r.Warnings)
					}
				}
			})
		}
	}
}
