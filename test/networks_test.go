package test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
)

func TestNetworksAsPeopleTypeThem(t *testing.T) {
	c := generate(t, floodAlone)
	own, other := c.Networks[0], "2001:db8::/48"
	slash24 := netip.MustParsePrefix(c.victim() + "/24")
	for _, typed := range []struct{ values, want []string }{
		{[]string{own + "," + other}, []string{own, other}},
		{[]string{" " + own + " , 2001:DB8::/48, "}, []string{own, other}},
		{[]string{own + " " + other}, []string{own, other}},
		{[]string{own, other}, []string{own, other}},
		{[]string{c.victim()}, []string{c.target()}},
		{[]string{slash24.String()}, []string{slash24.Masked().String()}},
	} {
		t.Run(strings.Join(typed.values, "+"), func(t *testing.T) {
			args := []string{c.path}
			for _, value := range typed.values {
				args = append(args, "--networks", value)
			}
			r := analyze(t, args...)
			if inc := r.wantOneAttack(t, c.target()); !slices.Equal(r.Networks, typed.want) || inc.Direction != "inbound" {
				t.Errorf("an %s attack with networks %v, want inbound and %v", inc.Direction, r.Networks, typed.want)
			}
		})
	}
	for _, bad := range []string{"", "office", "192.0.2.0/33", "192.0.2/24", "192.0.2.1-192.0.2.9", "::ffff:192.0.2.0/120"} {
		if o := weir(t, "analyze", "--networks", bad, c.path); o.status != 2 || o.stdout != "" || !strings.Contains(o.stderr, `"`+bad+`"`) {
			t.Errorf("--networks %q: want a usage error that quotes it, got %v", bad, o)
		}
	}
}

func TestWrongNetworksAreWarnedOf(t *testing.T) {
	o := analyzeJSON(t, "--networks", "203.0.113.0/24", generate(t, floodAlone).path)
	decode[report](t, o).wantNoAttack(t)
	wantText(t, o.stderr, "warning", "--networks")
}

func TestOutboundFlood(t *testing.T) {
	c := generate(t, "outbound-flood --start 10s --duration 12s")
	own := strings.Join(c.Networks, ",")
	inc := analyze(t, "--networks", own, c.path).wantOneAttack(t, c.target())
	source, err := netip.ParsePrefix(inc.Source)
	if err != nil || inc.Direction != "outbound" || !source.Overlaps(netip.MustParsePrefix(c.Attacks[0].Source)) {
		t.Errorf("want an outbound attack from %s, got %+v", c.Attacks[0].Source, inc)
	}
	wantText(t, weir(t, "analyze", "--networks", own, c.path).stdout, "your own hosts")
}
