package config

import (
	"fmt"
	"strings"
	"unicode"
)

// Problem is one mistake. Line is zero for a whole file, and a flag has only a Key.
type Problem struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Key     string `json:"key"`
	Message string `json:"message"`
}

func (p Problem) String() string {
	var s string
	if p.Line > 0 {
		s = fmt.Sprintf("%s:%d: ", p.File, p.Line)
	} else if p.File != "" {
		s = p.File + ": "
	}
	if p.Key != "" {
		s += p.Key + ": "
	}
	return s + p.Message
}

// Problems is the error that Load returns.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

const maxProblems, maxMessage = 100, 400

// ledger knows where each key stands in the file, and gathers what is wrong. Keys are written
// as in groups[1].networks[0].
type ledger struct {
	file     string
	lines    map[string]int
	faulty   map[string]bool // keys with a problem at or under them
	problems Problems
	omitted  int
}

func (l *ledger) add(p Problem) {
	for key := p.Key; key != ""; key = parent(key) {
		l.faulty[key] = true
	}
	if len(l.problems) >= maxProblems {
		l.omitted++
		return
	}
	p.Message = strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return '?'
	}, fmt.Sprintf("%.*s", maxMessage, p.Message))
	l.problems = append(l.problems, p)
}

// fail notes a problem with a key, at the line of the nearest key that the file has.
func (l *ledger) fail(key, format string, args ...any) {
	p := Problem{Key: key, Message: fmt.Sprintf(format, args...)}
	if !strings.HasPrefix(key, "--") {
		for p.File = l.file; key != "" && p.Line == 0; key = parent(key) {
			p.Line = l.lines[key]
		}
	}
	l.add(p)
}

// failAll notes the errors of a part's own validation. One that begins with a key of the part is
// put on that key. None is added to a value that could not be read.
func (l *ledger) failAll(key string, err error) {
	errs := []error{err}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		errs = joined.Unwrap()
	} else if err == nil {
		return
	}
	unread := l.faulty[key]
	for _, err := range errs {
		word, rest, _ := strings.Cut(err.Error(), " ")
		if inner := join(key, strings.TrimPrefix(strings.TrimSuffix(word, ":"), key+".")); l.has(inner) {
			if !l.faulty[inner] {
				l.fail(inner, "%s", rest)
			}
		} else if !unread {
			l.fail(key, "%v", err)
		}
	}
}

func (l *ledger) has(key string) bool { return l.lines[key] > 0 }

func parent(key string) string { return key[:max(strings.LastIndexAny(key, ".["), 0)] }

func join(key, name string) string { return strings.TrimPrefix(key+"."+name, ".") }

func item(key string, i int) string { return fmt.Sprintf("%s[%d]", key, i) }
