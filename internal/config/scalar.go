package config

import (
	"encoding"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

var (
	truths = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}
	levels = map[string]slog.Level{
		"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "warning": slog.LevelWarn, "error": slog.LevelError,
	}
)

// setScalar quotes no string in its errors, since those are where secrets are.
func setScalar(v reflect.Value, text string) error {
	if strings.ContainsRune(text, utf8.RuneError) {
		return errors.New("the value is not UTF-8: save the file in that encoding")
	}
	var ok bool
	var wanted string
	switch target := v.Addr().Interface().(type) {
	case *slog.Level:
		*target, ok = levels[strings.ToLower(text)]
		wanted = "debug, info, warn or error"
	case encoding.TextUnmarshaler:
		return target.UnmarshalText([]byte(text))
	case *time.Duration:
		*target, ok = ParseDuration(text)
		wanted = "a length of time with a unit, such as 30s, 10m, 1h30m or 7d"
	case *bool:
		*target, ok = truths[strings.ToLower(text)]
		wanted = "true or false"
	default:
		if v.Kind() == reflect.String {
			v.SetString(text)
			return nil
		}
		wanted, ok = setNumber(v, text)
	}
	if !ok {
		return fmt.Errorf("%.60q is not %s", text, wanted)
	}
	return nil
}

func setNumber(v reflect.Value, text string) (wanted string, ok bool) {
	switch {
	case v.CanFloat():
		n, err := strconv.ParseFloat(text, 64)
		v.SetFloat(n)
		return "a number such as 0.1", err == nil
	case v.CanInt():
		n, err := strconv.ParseInt(text, 10, v.Type().Bits())
		v.SetInt(n)
		return "a whole number", err == nil
	default:
		n, err := strconv.ParseUint(text, 10, v.Type().Bits())
		v.SetUint(n)
		return fmt.Sprintf("a whole number from 0 to %d", ^uint64(0)>>(64-v.Type().Bits())), err == nil
	}
}

// ParseDuration adds days to the standard library's units.
func ParseDuration(text string) (time.Duration, bool) {
	const day, mostDays = 24 * time.Hour, 36500
	text = strings.ReplaceAll(text, " ", "")
	days, rest, hasDays := strings.Cut(text, "d")
	if !hasDays {
		days, rest = "0", text
	} else if rest == "" {
		rest = "0"
	}
	n, badDays := strconv.ParseUint(days, 10, 16)
	d, err := time.ParseDuration(rest)
	return time.Duration(n)*day + d, badDays == nil && err == nil && n <= mostDays && d >= 0 && d <= mostDays*day
}
