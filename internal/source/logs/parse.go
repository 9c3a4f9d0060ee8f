package logs

import (
	"bytes"
	"strings"
	"unicode"
)

// Kind is the sort of log that a line belongs in.
type Kind uint8

// The kinds.
const (
	Other Kind = iota
	Access
	Error // of a web server
	Syslog
)

// The programs whose messages are told apart.
const (
	Kernel = "kernel"
	Nginx  = "nginx"
	Apache = "apache"
)

// Line is a parsed line. Its slices point into Text.
type Line struct {
	Kind Kind
	Text []byte
	// Program is one of the constants, or empty. Its Message is what follows time, level and process.
	Program string
	Level   []byte // nginx only
	Message []byte
	// Request is valid for the kind Access.
	Request Request

	wrapped bool // in a syslog line
}

// parser remembers the last timestamp, which most lines share.
type parser struct {
	stamp  [stampLen]byte
	second int64
}

func (p *parser) parse(text []byte, line *Line) {
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	*line = Line{Text: text}
	tag, message, ok := cutSyslog(text)
	switch {
	case !ok:
		p.parseMessage(text, line)
	case string(tag) == "kernel:":
		if uptime, rest, ok := bytes.Cut(message, []byte("] ")); ok && bytes.HasPrefix(uptime, []byte("[")) {
			message = rest
		}
		line.Kind, line.Program, line.Message = Syslog, Kernel, message
	default:
		line.Kind, line.wrapped = Syslog, true
		p.parseMessage(message, line)
	}
}

// parseMessage leaves the line as it is unless text is from a web server.
func (p *parser) parseMessage(text []byte, line *Line) {
	switch {
	case fits(text, "0000/00/00 00:00:00 ["):
		// 2026/03/01 12:00:00 [error] 12#12: *5 message
		level, rest, _ := bytes.Cut(text[len("0000/00/00 00:00:00 ["):], []byte("] "))
		_, rest, _ = bytes.Cut(rest, []byte(": "))
		if bytes.HasPrefix(rest, []byte("*")) {
			_, rest = cutWord(rest)
		}
		line.Kind, line.Program, line.Level, line.Message = Error, Nginx, level, rest
	case fits(text, "[??? ??? 00 00:00:00"):
		// [Sun Mar 01 12:00:00.123456 2026] [mpm_event:error] [pid 12:tid 34] AH00484: message
		for bytes.HasPrefix(text, []byte("[")) {
			_, text, _ = bytes.Cut(text, []byte("] "))
		}
		line.Kind, line.Program, line.Message = Error, Apache, text
	case bytes.HasPrefix(text, []byte("{")):
		if parseCaddy(text, &line.Request) {
			line.Kind = Access
		}
	case p.parseCommon(text, &line.Request):
		line.Kind = Access
	}
}

// cutSyslog takes apart "TIME HOST TAG: MESSAGE", with the time in the traditional form or that of RFC 3339.
func cutSyslog(text []byte) (tag, message []byte, ok bool) {
	const traditional = "??? ?0 00:00:00 "
	switch {
	case fits(text, traditional):
		text = text[len(traditional):]
	case fits(text, "0000-00-00T00:00:00"):
		_, text = cutWord(text)
	default:
		return nil, nil, false
	}
	if tag, text = cutWord(text); !bytes.HasSuffix(tag, []byte(":")) {
		tag, text = cutWord(text) // that was the host
	}
	return tag, text, true
}

func cutWord(text []byte) (word, rest []byte) {
	word, rest, _ = bytes.Cut(text, []byte(" "))
	return word, rest
}

// fits reports whether text starts like the shape, in which 0 is any digit and ? any byte.
func fits(text []byte, shape string) bool {
	if len(text) < len(shape) {
		return false
	}
	for i := range len(shape) {
		if c, want := text[i], shape[i]; c != want && want != '?' && (want != '0' || c-'0' > 9) {
			return false
		}
	}
	return true
}

// Printable returns the start of text as valid UTF-8 with no control character.
func Printable(text []byte) string {
	const longest = 300
	return strings.Map(func(c rune) rune {
		if !unicode.IsPrint(c) {
			return ' '
		}
		return c
	}, strings.ToValidUTF8(string(text[:min(len(text), longest)]), "?"))
}
