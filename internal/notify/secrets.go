package notify

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

var anyURL = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[a-zA-Z][a-zA-Z0-9+]*://[^\s"]+`) })

// redact returns an error with the same meaning, on one short line, that shows none of the
// receiver's secrets. Libraries and servers quote URLs and tokens in their errors.
func (r Receiver) redact(err error) error {
	if err == nil {
		return nil
	}
	text := err.Error()
	if r.Webhook != "" || r.URL != "" {
		text = anyURL().ReplaceAllString(text, "[URL]")
		for _, secret := range r.secrets() {
			text = strings.ReplaceAll(text, secret, "[hidden]")
		}
	}
	return errors.New(oneLine(text, 300))
}

// secrets returns every part of the receiver that may be one, longest first. Services keep their
// tokens in a URL's user, path, query and even host.
func (r Receiver) secrets() []string {
	const shortestToken = 6
	raw := r.Webhook + r.URL
	scheme, rest, _ := strings.Cut(raw, "://")
	decoded, _ := url.PathUnescape(rest) // if it fails, there is only the raw form
	all := rest + " " + decoded
	for _, value := range r.Headers {
		all += " " + value
	}
	var secrets []string
	var host string
	if u, err := url.Parse(raw); err == nil {
		if password, _ := u.User.Password(); password != "" {
			secrets = append(secrets, password)
		}
		if strings.Contains(u.Hostname(), ".") {
			host = u.Hostname()
		}
		for key := range u.Query() {
			all = strings.ReplaceAll(all, key+"=", " ")
		}
	}
	for _, part := range strings.FieldsFunc(all, func(c rune) bool { return strings.ContainsRune(" :/@?&=,#", c) }) {
		if len(part) >= shortestToken && part != host && part != scheme {
			secrets = append(secrets, part)
		}
	}
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return secrets
}

// oneLine returns at most the first characters of text, with a space for each that cannot be printed.
func oneLine(text string, most int) string {
	runes := []rune(strings.TrimSpace(text))
	if len(runes) > most {
		runes = append(runes[:most-3], '.', '.', '.')
	}
	for i, c := range runes {
		if !unicode.IsPrint(c) {
			runes[i] = ' '
		}
	}
	return string(runes)
}
