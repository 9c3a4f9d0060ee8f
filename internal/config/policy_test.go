package config

import (
	"net/netip"
	"testing"
	"time"
)

func moment(text string) time.Time { return must(time.Parse(time.RFC3339, text)) }

func TestPlace(t *testing.T) {
	c := must(load(t, Flags{}, `
receivers: [{name: all, file: a}, {name: both, file: b}, {name: outer, file: c}, {name: inner, file: d}]
alerts: both
allow: {hosts: [10.0.9.0/25, 10.0.9.128/25]}
maintenance: {name: everywhere, from: 2027-01-04 00:00Z, until: 2027-01-05 00:00Z}
groups:
  - name: outer
    networks: 10.0.0.0/16
    alerts: outer, both
    maintenance: {name: big, from: 2027-01-03 00:00Z, until: 2027-01-04 00:00Z}
  - name: inner
    networks: [10.0.1.0/24, 2001:db8::/64]
    alerts: inner
    maintenance: {name: small, from: 2027-01-02 00:00Z, until: 2027-01-04 00:00Z}
`))
	policy := NewPolicy(&c)
	for _, tt := range [][3]string{
		{"10.0.0.1/32", "01", "{[outer] [all both outer]  false}"},
		{"10.0.1.1/32", "01", "{[inner] [all both inner]  false}"},
		{"10.0.0.0/20", "01", "{[outer inner] [all both outer inner]  false}"},
		{"192.0.2.1/32", "01", "{[] [all both]  false}"},
		{"", "03", "{[] [all both]  false}"},
		{"10.0.9.0/24", "04", "{[outer] [] allowlist true}"},
		{"10.0.8.0/23", "01", "{[outer] [all both outer]  false}"},
		{"2001:db8::1/128", "02", "{[inner] [] maintenance: small false}"},
		{"2001:db8::/48", "02", "{[inner] [all both]  false}"},
		{"10.0.0.0/20", "02", "{[outer inner] [all both outer]  false}"},
		{"10.0.0.0/20", "03", "{[outer inner] [] maintenance: big false}"},
		{"", "04", "{[] [] maintenance: everywhere false}"},
		{"", "05", "{[] [all both]  false}"},
	} {
		own, _ := netip.ParsePrefix(tt[0])
		expect(t, policy.Place(own, moment("2027-01-"+tt[1]+"T00:00:00Z")), tt[2])
	}
}

func TestWaysOfWritingAMoment(t *testing.T) {
	berlin := must(time.LoadLocation("Europe/Berlin"))
	for _, text := range []string{
		"2027-03-01T21:00:00Z", "2027-03-01t21:00:00.000z", "2027-03-01 22:00 +01:00", "2027-03-01 22:00:00+0100", "2027-3-1 16:00 -05",
		"2027-03-01 21:00 UTC", "2027/03/01 4pm America/New_York", "1 March 2027, 22:00", "Mar 1, 2027 10:00 PM", "2027-03-01 22:00 CET",
	} {
		if got, err := parseMoment("from", text, berlin); err != nil || !got.Equal(moment("2027-03-01T21:00:00Z")) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"2027-03-01", "01/03/2027 22:00", "2027-03-01 22:00 IST", "2027-02-30 22:00"} {
		if got, err := parseMoment("from", text, berlin); err == nil {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func TestWeeklyWindows(t *testing.T) {
	for _, tt := range []struct{ days, at, zone, opens string }{
		{"Saturday", "23:00", "Europe/Berlin", "2027-01-09T22:00:00Z"}, // over midnight
		{"fri-mon", "11pm", "Europe/Berlin", "2027-07-04T21:00:00Z"},
		{"sun", "01:30", "Europe/Berlin", "2027-03-28T00:30:00Z"},      // the clocks jump during it
		{"sun", "02:30", "Europe/Berlin", "2027-03-28T01:30:00Z"},      // they skip its start
		{"daily", "02:30", "America/New_York", "2027-03-14T07:30:00Z"}, // likewise
		{"sun", "01:30", "Europe/Berlin", "2027-10-30T23:30:00Z"},      // they go back during it
	} {
		s := must(Window{Days: []string{tt.days}, At: tt.at, For: 2 * time.Hour, Timezone: tt.zone}.schedule())
		for after, want := range map[time.Duration]bool{-1: false, 0: true, 2*time.Hour - 1: true, 2 * time.Hour: false, 73 * time.Hour: false} {
			if s.isOpen(moment(tt.opens).Add(after)) != want {
				t.Errorf("%v: %v after it opens, open is not %v", tt, after, want)
			}
		}
	}
}
