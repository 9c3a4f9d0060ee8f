package notify

import (
	"fmt"
	"net"
	"net/url"
	"strconv"
)

type address struct{ network, address string }

// syslogAddresses returns where to dial, in the order to try.
func syslogAddresses(setting string) ([]address, error) {
	if setting == "local" {
		return sockets("/dev/log", "/var/run/syslog", "/var/run/log"), nil
	}
	u, err := url.Parse(setting)
	switch {
	case err != nil:
	case u.Scheme == "unix" && u.Host == "" && u.Path != "":
		return sockets(u.Path), nil
	case (u.Scheme == "udp" || u.Scheme == "tcp") && u.Hostname() != "" && len(u.Path) <= 1:
		port := u.Port()
		if port == "" {
			port = "514"
		}
		if n, err := strconv.ParseUint(port, 10, 16); err == nil && n > 0 {
			return []address{{u.Scheme, net.JoinHostPort(u.Hostname(), port)}}, nil
		}
	}
	return nil, fmt.Errorf("syslog must be %q, udp://HOST[:PORT], tcp://HOST[:PORT] or unix:///PATH", "local")
}

func sockets(paths ...string) (addresses []address) {
	for _, path := range paths {
		addresses = append(addresses, address{"unixgram", path}, address{"unix", path})
	}
	return addresses
}
