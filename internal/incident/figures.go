package incident

import (
	"math"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
)

// Count writes a number of things: 7,055.
func Count(n float64) string { return humanize.Comma(int64(math.Round(n))) }

// About writes an estimate with no more digits than it deserves: 12, or about 7,100.
func About(n float64) string {
	if n < 20 {
		return Count(n)
	}
	return "about " + Count(significant(n, 2))
}

// Percent writes a share, and never rounds a part up to the whole or down to nothing.
func Percent(share float64) string {
	p := significant(100*share, 2)
	if share < 1 && share >= 0.99 {
		p = math.Floor(1000*share) / 10
	}
	return strconv.FormatFloat(min(p, 100), 'f', -1, 64) + "%"
}

// Bits writes a rate in bits a second: 27 Mbit/s.
func Bits(perSecond float64) string {
	return humanize.SIWithDigits(significant(perSecond, 3), 2, "bit/s")
}

// Duration writes a span of seconds to about three digits: 147 ms, 23.7 s, 2m24s.
func Duration(seconds float64) string {
	switch {
	case seconds < 0.9995:
		return strconv.FormatFloat(significant(1000*seconds, 3), 'f', -1, 64) + " ms"
	case seconds < 60:
		return strconv.FormatFloat(significant(seconds, 3), 'f', -1, 64) + " s"
	default:
		return (time.Duration(math.Round(seconds)) * time.Second).String()
	}
}

func significant(x float64, digits int) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'e', digits-1, 64), 64) // it parses what it printed
	return rounded
}
