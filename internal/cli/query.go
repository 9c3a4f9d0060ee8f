package cli

import (
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// query gathers the flags that are passed on as the API's parameters of the same name.
type query url.Values

// parameter is the value of one such flag.
type parameter struct {
	query      query
	name, kind string
	parse      func(string) (string, error)
}

func (p parameter) String() string { return url.Values(p.query).Get(p.name) }

func (p parameter) Type() string { return p.kind }

func (p parameter) Set(text string) error {
	value, err := p.parse(text)
	p.query[p.name] = []string{value}
	return err
}

func (q query) choice(flags *pflag.FlagSet, name, choices, usage string) {
	flags.Var(parameter{q, name, choices, func(text string) (string, error) {
		if text = strings.ToLower(text); slices.Contains(strings.Split(choices, "|"), text) {
			return text, nil
		}
		return "", errors.New("the choices are " + strings.ReplaceAll(choices, "|", ", "))
	}}, name, usage)
}

func (q query) limit(flags *pflag.FlagSet, byDefault, most int) {
	q["limit"] = []string{strconv.Itoa(byDefault)}
	flags.Var(parameter{q, "limit", "N", func(text string) (string, error) {
		if n, err := strconv.Atoi(text); err != nil || n < 1 || n > most {
			return "", errors.New("give a number from 1 to " + strconv.Itoa(most))
		}
		return text, nil
	}}, "limit", "the most lines to show")
}

func (q query) text(flags *pflag.FlagSet, name, usage string) {
	flags.Var(parameter{q, name, "string", func(text string) (string, error) { return text, nil }}, name, usage)
}

// filters adds the flags that choose incidents.
func (q query) filters(flags *pflag.FlagSet) {
	q.choice(flags, "state", "active|ended|merged|withdrawn|all", "only in this state (default active and ended)")
	q.choice(flags, "severity", "attack|notice", "only of this severity")
	q.choice(flags, "verdict", "attack|false-alarm|none", "only with this verdict")
	q.text(flags, "group", "only of this host group")
	q.text(flags, "vector", "only with this vector")
	flags.Var(parameter{q, "target", "CIDR", func(text string) (string, error) {
		network, err := parseOneNetwork(text)
		return network.String(), err
	}}, "target", "only on this address or prefix")
	flags.Var(parameter{q, "since", "TIME", parseMoment}, "since", "only from this time on: 90m or 7d ago, 2026-05-01 (UTC), or RFC 3339")
	flags.Var(parameter{q, "until", "TIME", parseMoment}, "until", "only before this time")
}

func parseMoment(text string) (string, error) {
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02T15:04:05", "2006-01-02 15:04", time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			return t.Format(time.RFC3339Nano), nil
		}
	}
	ago, err := time.ParseDuration(text)
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		var days int64
		days, err = strconv.ParseInt(number, 10, 17) // a Duration holds 106,751 days
		ago = time.Duration(days) * 24 * time.Hour
	}
	if err != nil || ago < 0 {
		return "", errors.New("give how long ago, as in 90m or 7d, or a time, as in 2026-05-01 or 2026-05-01T12:00:00Z")
	}
	return time.Now().Add(-ago).UTC().Format(time.RFC3339), nil
}
