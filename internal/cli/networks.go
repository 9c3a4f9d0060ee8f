package cli

import (
	"net/netip"
	"strings"

	"github.com/weir/weir/internal/config"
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
	networks, err := config.ParseNetworks(value)
	*l = append(*l, networks...)
	return err
}
