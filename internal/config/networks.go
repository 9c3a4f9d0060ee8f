package config

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxNetworks is for the networks files together.
	maxNetworks         = 100_000
	maxNetworksFileSize = 16 << 20
)

// ParseNetworks reads one or more prefixes or addresses, separated by commas, semicolons or spaces.
func ParseNetworks(text string) ([]netip.Prefix, error) {
	var networks []netip.Prefix
	for field := range strings.FieldsFuncSeq(text, separates) {
		p, err := parseNetwork(field)
		if err != nil {
			return nil, err
		}
		networks = append(networks, p)
	}
	if len(networks) == 0 {
		return nil, errors.New("the list is empty")
	}
	return networks, nil
}

// separates is also true of the quotes and invisible marks that come with pasted text.
func separates(r rune) bool {
	return strings.ContainsRune(`,;"'`, r) || unicode.In(r, unicode.White_Space, unicode.Cf, unicode.Pi, unicode.Pf)
}

// parseNetwork takes a prefix, with or without host bits, or a single address.
func parseNetwork(text string) (netip.Prefix, error) {
	p, err := netip.ParsePrefix(text)
	if addr, notAddr := netip.ParseAddr(text); notAddr == nil {
		if strings.HasPrefix(text, "255.") {
			return p, fmt.Errorf("%q looks like a netmask: write the network as a prefix, such as 192.0.2.0/24", text)
		}
		p, err = addr.Prefix(addr.BitLen())
	}
	switch {
	case err != nil:
		return p, fmt.Errorf("%.60q is not a prefix such as 192.0.2.0/24 or 2001:db8::/48, nor an address", text)
	case p.Addr().Is4In6():
		return p, fmt.Errorf("%q is IPv4 in IPv6 form: write it as IPv4", text)
	}
	return p.Masked(), nil
}

// readNetworks shows found each network of a file, with where it stands.
func (l *loader) readNetworks(key, path string, found func(netip.Prefix, Problem)) {
	if l.listed > maxNetworks {
		return
	}
	text, err := readText(path, maxNetworksFileSize)
	if err != nil {
		l.fail(key, "%s: %v", path, err)
		return
	}
	at, before := Problem{File: path, Key: key}, l.listed
	for line := range strings.Lines(text) {
		at.Line++
		line, _, _ = strings.Cut(line, "#")
		for field := range strings.FieldsFuncSeq(line, separates) {
			if l.listed++; l.listed > maxNetworks {
				l.add(at.saying("the networks files may hold %s entries in all", humanize.Comma(maxNetworks)))
				return
			}
			if p, err := parseNetwork(field); err != nil {
				l.add(at.saying("%v", err))
			} else {
				found(p, at)
			}
		}
	}
	if l.listed == before {
		l.fail(key, "%s lists no network", path)
	}
}

func (p Problem) saying(format string, args ...any) Problem {
	p.Message = fmt.Sprintf(format, args...)
	return p
}

// readText returns a file as UTF-8 with plain line ends. Its errors leave the path to the caller.
func readText(path string, limit int64) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", errors.Unwrap(err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if err != nil {
		return "", errors.Unwrap(err)
	}
	if int64(len(data)) > limit {
		return "", fmt.Errorf("the file is larger than %s", humanize.IBytes(uint64(limit)))
	}
	data, _, err = transform.Bytes(textunicode.BOMOverride(textunicode.UTF8.NewDecoder()), data)
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), err
}
