package config

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // for containers with no zone files; it is read only when they are missing
)

// Window is a time without alerts: once, From and Until, or weekly, on Days from At and For so long.
type Window struct {
	Name  string        `yaml:"name"`
	From  string        `yaml:"from"`
	Until string        `yaml:"until"`
	Days  []string      `yaml:"days"`
	At    string        `yaml:"at"`
	For   time.Duration `yaml:"for"`
	// Timezone is that of At, and of a From or Until that names none.
	Timezone string `yaml:"timezone"`
}

const daysInWeek = 7

// schedule is a window that has been parsed. A weekly one has a length.
type schedule struct {
	name        string
	from, until time.Time
	days        [daysInWeek]bool
	at          time.Time // only its time of day
	length      time.Duration
	zone        *time.Location
}

// schedule's errors begin with the key that they are about.
func (w Window) schedule() (s schedule, err error) {
	s.name, s.length = w.Name, w.For
	if w.Timezone != "" {
		if s.zone, err = time.LoadLocation(w.Timezone); err != nil {
			return s, fmt.Errorf("timezone: %.60q is not a time zone such as Europe/Berlin, UTC or Local", w.Timezone)
		}
	}
	switch {
	case w.From != "" && w.Until != "" && len(w.Days) == 0 && w.At == "" && w.For == 0:
		var badUntil error
		s.from, err = parseMoment("from", w.From, s.zone)
		s.until, badUntil = parseMoment("until", w.Until, s.zone)
		if err == nil && badUntil == nil && !s.until.After(s.from) {
			err = errors.New("until: is not after from")
		}
		return s, errors.Join(err, badUntil)
	case w.From == "" && w.Until == "" && len(w.Days) > 0 && w.At != "" && w.For != 0 && s.zone != nil:
		var errs []error
		var ok bool
		if s.at, ok = parseClock(w.At, "", "", time.UTC); !ok {
			errs = append(errs, fmt.Errorf("at: %.60q is not a time of day such as 22:30", w.At))
		}
		if w.For < 0 || w.For > daysInWeek*24*time.Hour {
			errs = append(errs, errors.New("for: must be at most 7d"))
		}
		errs = append(errs, s.setDays(w.Days))
		return s, errors.Join(errs...)
	}
	return s, errors.New("a window needs either from and until, or days, at, for and timezone")
}

func (s *schedule) setDays(days []string) error {
	for _, text := range days {
		span := strings.ToLower(text)
		if span == "daily" {
			span = "mon-sun"
		}
		from, to, isSpan := strings.Cut(span, "-")
		if !isSpan {
			to = from
		}
		first, last := weekday(from), weekday(to)
		if first < 0 || last < 0 {
			return fmt.Errorf("days: %.60q is not a day such as mon, a span such as mon-fri, or daily", text)
		}
		for s.days[last] = true; first != last; first = (first + 1) % daysInWeek {
			s.days[first] = true
		}
	}
	return nil
}

// weekday returns -1 for no day.
func weekday(name string) time.Weekday {
	name = strings.TrimSpace(name)
	for day := range time.Weekday(daysInWeek) {
		if len(name) >= 3 && strings.HasPrefix(strings.ToLower(day.String()), name) {
			return day
		}
	}
	return -1
}

// Dates such as 01/02/2027 are missing because they can be read in two ways.
var (
	dateLayouts   = []string{"2006-1-2T", "2006-1-2 ", "2006/1/2 ", "2 Jan 2006 ", "2 January 2006 ", "Jan 2 2006 ", "January 2 2006 "}
	clockLayouts  = []string{"15:04", "15:04:05", "3:04PM", "3:04 PM", "3PM", "3 PM"}
	offsetLayouts = []string{"Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " Z07"}
)

// parseClock parses a time of day between two other layouts.
func parseClock(text, before, after string, zone *time.Location) (time.Time, bool) {
	for _, clock := range clockLayouts {
		if t, err := time.ParseInLocation(before+clock+after, strings.ToUpper(text), zone); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

func parseMoment(key, text string, zone *time.Location) (time.Time, error) {
	words := strings.Fields(strings.ReplaceAll(text, ",", " "))
	// The library would take an abbreviation that it does not know for UTC, so zones go by name.
	if last := len(words) - 1; last > 0 {
		if named, err := time.LoadLocation(words[last]); err == nil {
			zone, words = named, words[:last]
		}
	}
	moment := strings.Join(words, " ")
	for _, date := range dateLayouts {
		for _, offset := range offsetLayouts {
			if t, ok := parseClock(moment, date, offset, time.UTC); ok {
				return t, nil
			}
		}
		if t, ok := parseClock(moment, date, "", time.UTC); ok && zone == nil {
			return t, fmt.Errorf("%s: %q has no zone: add UTC, +01:00 or a name such as Europe/Berlin, or set timezone", key, text)
		} else if ok {
			return onTheWall(t, t, zone), nil
		}
	}
	return time.Time{}, fmt.Errorf("%s: %.60q is not a date and time such as 2027-03-01 22:00 +01:00", key, text)
}

// onTheWall returns when a zone's clocks show a date and a time of day. A time that they skip
// comes as much later as they jump.
func onTheWall(date, clock time.Time, zone *time.Location) time.Time {
	in := func(zone *time.Location) time.Time {
		return time.Date(date.Year(), date.Month(), date.Day(), clock.Hour(), clock.Minute(), clock.Second(), 0, zone)
	}
	t := in(zone)
	_, offset := t.Zone()
	return t.Add(max(in(time.UTC).Sub(t)-time.Duration(offset)*time.Second, 0))
}

func (s *schedule) isOpen(now time.Time) bool {
	if s.length == 0 {
		return !now.Before(s.from) && now.Before(s.until)
	}
	year, month, today := now.In(s.zone).Date()
	for back := range daysInWeek + 2 {
		date := time.Date(year, month, today-back, 0, 0, 0, 0, time.UTC)
		if since := now.Sub(onTheWall(date, s.at, s.zone)); s.days[date.Weekday()] && since >= 0 && since < s.length {
			return true
		}
	}
	return false
}
