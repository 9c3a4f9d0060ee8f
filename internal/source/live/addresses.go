package live

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
)

// Addresses returns the interfaces' addresses as /32 and /128, without the link-local ones.
func Addresses(interfaces []string) ([]netip.Prefix, error) {
	var all []net.Addr
	for _, name := range interfaces {
		ifc, err := findInterface(name)
		if err != nil {
			return nil, err
		}
		addrs, err := ifc.Addrs()
		if err != nil {
			return nil, fmt.Errorf("list the addresses of %s: %w", name, err)
		}
		all = append(all, addrs...)
	}
	return hostsOf(all), nil
}

// AllAddresses is Addresses for every interface.
func AllAddresses() ([]netip.Prefix, error) {
	addrs, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("list this machine's addresses: %w", err)
	}
	return hostsOf(addrs), nil
}

func hostsOf(addrs []net.Addr) (prefixes []netip.Prefix) {
	for _, a := range addrs {
		if network, ok := a.(*net.IPNet); ok && !network.IP.IsLinkLocalUnicast() {
			ip, _ := netip.AddrFromSlice(network.IP)
			prefixes = append(prefixes, netip.PrefixFrom(ip.Unmap(), ip.Unmap().BitLen()))
		}
	}
	slices.SortFunc(prefixes, netip.Prefix.Compare)
	return slices.Compact(prefixes)
}

func findInterface(name string) (net.Interface, error) {
	all, err := net.Interfaces()
	if err != nil {
		return net.Interface{}, fmt.Errorf("list the interfaces: %w", err)
	}
	var names []string
	for _, ifc := range all {
		if ifc.Name == name {
			return ifc, nil
		}
		names = append(names, ifc.Name)
	}
	return net.Interface{}, fmt.Errorf("there is no interface %q: this host has %s", name, strings.Join(names, ", "))
}
