package config

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/weir/weir/internal/detect/threshold"
)

const (
	minUnitSize, maxUnitSize = 5, 50
	maxNameSize              = 64
	// maxRules is for one list. Every packet is compared with the rules of two.
	maxRules = 64
)

func (l *loader) check() {
	l.checkInterfaces(func(i int) string { return item("interfaces", i) })
	l.require(l.DataDir != "", "data_dir", "needs a folder")
	l.checkListen("api.listen")
	l.checkTLS()
	l.checkPrior("detection.prior", l.Detection.Prior)
	size := l.Detection.UnitSize
	l.require(size >= minUnitSize && size <= maxUnitSize, "detection.unit_size", "%d is not from %d to %d", size, minUnitSize, maxUnitSize)
	l.failAll("capture", l.Capture.Validate())
	l.failAll("retention", l.Retention.Validate())
	for i, f := range l.Logs.Files {
		l.failAll(item("logs.files", i), f.Validate())
	}
	l.failAll("logs", l.Logs.Validate())
	l.checkDefence()

	var receivers []string
	taken := names{}
	for i, r := range l.Receivers {
		key := item("receivers", i)
		receivers = append(receivers, r.Name)
		r.Name = "r" // the key says which it is, and checkName judges the name
		if err := r.Validate(); err != nil {
			l.failAll(key, cmp.Or(errors.Unwrap(err), err))
		}
		l.checkName(key, receivers[i], taken)
	}
	l.checkSection("", l.Thresholds, l.Maintenance, l.Alerts, receivers)
	taken = names{}
	for i, g := range l.Groups {
		key := item("groups", i)
		l.checkName(key, g.Name, taken)
		l.checkPrior(key+".prior", g.Prior)
		l.checkSection(key, g.Thresholds, g.Maintenance, g.Alerts, receivers)
	}
}

// require notes a problem unless all is well, or the key has one already.
func (l *ledger) require(well bool, key, format string, args ...any) {
	if !well && !l.faulty[key] {
		l.fail(key, format, args...)
	}
}

// checkSection checks the keys that the top level and the groups share.
func (l *loader) checkSection(section string, rules []threshold.Rule, windows []Window, alerts, receivers []string) {
	l.require(len(rules) <= maxRules, join(section, "thresholds"), "has more than %d rules", maxRules)
	taken := names{}
	for i, r := range rules {
		key := item(join(section, "thresholds"), i)
		l.failAll(key, r.Validate())
		l.checkName(key, r.Name, taken)
	}
	taken = names{}
	for i, w := range windows {
		key := item(join(section, "maintenance"), i)
		_, err := w.schedule()
		l.failAll(key, err)
		l.checkName(key, w.Name, taken)
	}
	for i, name := range alerts {
		if l.omitted == 0 && !slices.Contains(receivers, name) {
			name = fmt.Sprintf("%.*s", maxNameSize, name)
			l.require(false, item(join(section, "alerts"), i), "no receiver has this name: %s", suggest(name, receivers))
		}
	}
}

// names are those of one list, with their lines.
type names map[string]int

func (l *loader) checkName(entry, name string, taken names) {
	key := entry + ".name"
	odd := func(r rune) bool { return !unicode.IsPrint(r) || r == ',' }
	line, isTaken := taken[name]
	switch {
	case strings.TrimSpace(name) == "":
		l.require(false, key, "is missing")
	case len(name) > maxNameSize || strings.ContainsFunc(name, odd) || name != strings.TrimSpace(name):
		l.fail(key, "must be at most %d bytes, with no comma, control character or space at either end", maxNameSize)
	case isTaken:
		l.fail(key, "%q is already used on line %d", name, line)
	default:
		taken[name] = l.lines[key]
	}
}

func (l *loader) checkPrior(key string, prior float64) {
	l.require(!l.has(key) || prior > 0 && prior < 1, key, "%v is not above 0 and below 1", prior)
}

func (l *loader) checkInterfaces(key func(int) string) {
	seen := map[string]bool{}
	for i, name := range l.Interfaces {
		odd := strings.ContainsFunc(name, func(r rune) bool { return r == ' ' || r == '/' || !unicode.IsPrint(r) })
		l.require(name != "" && !odd, key(i), "%.60q is not the name of an interface", name)
		l.require(!seen[name], key(i), "%.60q is listed twice", name)
		seen[name] = true
	}
}

func (l *loader) checkListen(key string) {
	_, port, err := net.SplitHostPort(l.API.Listen)
	_, badPort := strconv.ParseUint(port, 10, 16)
	l.require(err == nil && badPort == nil, key, `%.60q is not an address and port, such as 127.0.0.1:8470 or "[::1]:8470"`, l.API.Listen)
}

func (l *loader) checkTLS() {
	switch cert, key := l.API.TLSCert, l.API.TLSKey; {
	case cert == "" && key == "", l.faulty["api.tls_cert"], l.faulty["api.tls_key"]:
	case strings.Contains(cert+key, "-----BEGIN"): // the next error would show it
		l.fail("api", "tls_cert and tls_key are the paths of files, not their contents")
	case key == "":
		l.fail("api.tls_cert", "needs tls_key as well")
	case cert == "":
		l.fail("api.tls_key", "needs tls_cert as well")
	default:
		_, err := tls.LoadX509KeyPair(cert, key)
		l.require(err == nil, "api.tls_cert", "cannot be loaded with tls_key: %v", err)
	}
}
