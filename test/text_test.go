package test

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
)

func wantPlain(t *testing.T, text string) {
	t.Helper()
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
		t.Errorf("a terminal would act on some of %q", text)
	}
}

func TestTextReportHasEveryPart(t *testing.T) {
	c := generate(t, floodAfterPeace)
	got := weir(t, "analyze", c.path).stdout
	rule := analyze(t, c.path).wantOneAttack(t, c.target()).Rules[0]
	wantText(t, got, "1 attack", "ATTACK syn-flood on "+c.victim(), "2025-01-15 12:00:", "packets/s", "Timeline", "█", "Sources",
		"Why", "handshake", "Rule", "of the attack", "of legitimate traffic", "dst host "+c.victim(), rule.Nftables, "FlowSpec")
	wantPlain(t, got)

	wantText(t, weir(t, "analyze", generate(t, floodAlone).path).stdout, "collateral unknown")
}

// Reports quote what a flood asks for, and the attacker chooses that.
func TestEscapesInTrafficDoNotReachTheReport(t *testing.T) {
	// Each plants bytes in a request, without changing its length.
	httpPath := func(request, planted []byte) {
		if rest, ok := bytes.CutPrefix(request, []byte("GET /")); ok {
			// What varied in the path goes on varying in the query, and the last header gets shorter.
			copy(bytes.TrimSuffix(rest, []byte("\r\n\r\n")), slices.Concat(planted, []byte("?"), rest))
		}
	}
	dnsName := func(query, planted []byte) {
		const headerLen, oneQuestionOnly = 12, "\x00\x01\x00\x00"
		if len(query) <= headerLen || string(query[4:8]) != oneQuestionOnly {
			return
		}
		name := query[headerLen+1:]
		if end := bytes.IndexByte(name, 0); end > 0 {
			query[headerLen] = byte(end) // the whole name becomes one label
			copy(name[:end], planted)
		}
	}
	for scenario, flood := range map[string]struct {
		plant    func(payload, planted []byte)
		evidence string
	}{"http-flood": {httpPath, `the path "/ab`}, "dns-query-flood": {dnsName, "the same name"}} {
		t.Run(scenario, func(t *testing.T) {
			c := generate(t, scenario+" --start 10s --duration 12s")
			for _, planted := range []string{"ab\x1b[2J\a", "ab\u009b2J", "ab\x9b\b\u202e"} {
				frames := c.frames(t)
				for _, f := range frames {
					if transport := gopacket.NewPacket(f.data, layers.LayerTypeEthernet, gopacket.DecodeOptions{Lazy: true, NoCopy: true}).TransportLayer(); transport != nil {
						flood.plant(transport.LayerPayload(), []byte(planted))
					}
				}
				file := encode(t, layers.LinkTypeEthernet, frames)
				if bytes.Count(file, []byte(planted)) < 100 {
					t.Fatal("the escapes were not planted")
				}
				o := weir(t, "analyze", save(t, file))
				wantText(t, o.stdout, flood.evidence)
				wantPlain(t, o.stdout+o.stderr)
			}
		})
	}
}
