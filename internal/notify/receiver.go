// Package notify delivers alerts to webhooks, email and chat, syslog, files and scripts. Each
// receiver has a queue of its own, so that one that hangs or fails holds up no other.
package notify

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

// Receiver is somewhere that alerts go. Exactly one of Webhook, URL, Syslog, File and Script is set.
type Receiver struct {
	Name string `yaml:"name"`
	// Webhook is an http or https URL, and Headers are added to its requests.
	Webhook string            `yaml:"webhook,omitempty"`
	Headers map[string]string `yaml:"headers,omitempty"`
	// URL is a shoutrrr URL, for email and chat.
	URL string `yaml:"url,omitempty"`
	// Syslog is "local", or a udp://, tcp:// or unix:// address.
	Syslog string `yaml:"syslog,omitempty"`
	// File is the path of a file of JSON lines.
	File string `yaml:"file,omitempty"`
	// Script is the path of a program.
	Script string `yaml:"script,omitempty"`
}

// Validate returns what is wrong with the receiver. It contacts nobody, and shows no secret.
func (r Receiver) Validate() error {
	if strings.TrimSpace(r.Name) == "" {
		return errors.New("a receiver needs a name")
	}
	if err := r.check(); err != nil {
		return fmt.Errorf("receiver %q: %w", r.Name, err)
	}
	return nil
}

func (r Receiver) check() error {
	set := slices.DeleteFunc([]string{r.Webhook, r.URL, r.Syslog, r.File, r.Script}, func(s string) bool { return s == "" })
	switch {
	case len(set) != 1:
		return fmt.Errorf("needs exactly one of webhook, url, syslog, file and script, but has %d", len(set))
	case r.Webhook != "":
		return r.checkWebhook()
	case len(r.Headers) > 0:
		return errors.New("headers are only for a webhook")
	case r.URL != "":
		return r.redact(checkService(r.URL))
	case r.Syslog != "":
		_, err := syslogAddresses(r.Syslog)
		return err
	case r.File != "":
		if info, err := os.Stat(r.File); err == nil && info.IsDir() {
			return fmt.Errorf("file %s is a folder", r.File)
		}
		return nil
	}
	_, err := program(r.Script)
	return err
}

func (r Receiver) checkWebhook() error {
	u, err := url.Parse(r.Webhook)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return errors.New("webhook is not an http:// or https:// URL")
	}
	for _, name := range slices.Sorted(maps.Keys(r.Headers)) {
		if name == "" || strings.ContainsFunc(name, notInToken) {
			return errors.New("a header's name has a character that HTTP does not allow, such as a space or colon")
		}
		if strings.ContainsFunc(r.Headers[name], unicode.IsControl) {
			return fmt.Errorf("header %s has a line break or another control character", name)
		}
	}
	return nil
}

// notInToken follows RFC 9110, section 5.6.2.
func notInToken(c rune) bool {
	return c <= ' ' || c > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, c)
}

// program returns a script's absolute path, so that a bare name is never looked up in PATH.
func program(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", fmt.Errorf("script: %w", err)
	}
	if _, err := exec.LookPath(path); err != nil {
		return "", fmt.Errorf("script %s must exist and be executable: %w", path, errors.Unwrap(err))
	}
	return path, nil
}

func (r Receiver) equal(o Receiver) bool {
	return r.Webhook == o.Webhook && r.URL == o.URL && r.Syslog == o.Syslog && r.File == o.File &&
		r.Script == o.Script && maps.Equal(r.Headers, o.Headers)
}
