package cli

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"unicode"
)

// networkList is the value of --networks. Giving the flag again adds to it.
type networkList []netip.Prefix

func (*networkList) Type() string { return "CIDR,..." }

func (l *networkList) String() string {
	names := make([]string, len(*l))
	for i, p := range *l {
		names[i] = p.String()
	}
	return strings.Join(names, ",")
}

func (l *networkList) Set(value string) error {
	fields := strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(`,;"'`, r) || unicode.IsSpace(r) })
	if len(fields) == 0 {
		return errors.New("the list is empty")
	}
	for _, field := range fields {
		p, err := parseNetwork(field)
		if err != nil {
			return err
		}
		*l = append(*l, p)
	}
	return nil
}

// parseNetwork takes a prefix, with or without host bits, or a single address.
func parseNetwork(text string) (netip.Prefix, error) {
	p, err := netip.ParsePrefix(text)
	if addr, notAddr := netip.ParseAddr(text); notAddr == nil {
		p, err = addr.Prefix(addr.BitLen())
	}
	switch {
	case err != nil:
		return p, fmt.Errorf("%q is not a prefix such as 192.0.2.0/24 or 2001:db8::/48, nor an address", text)
	case p.Addr().Is4In6():
		return p, fmt.Errorf("%q is IPv4 in IPv6 form: write it as IPv4", text)
	}
	return p.Masked(), nil
}
