package flow

// amplifiers are UDP services that answer a small request at length, and do little else.
var amplifiers = map[uint16]string{
	7: "echo", 17: "qotd", 19: "chargen", 53: "dns", 69: "tftp", 111: "portmap", 123: "ntp",
	137: "netbios", 161: "snmp", 177: "xdmcp", 389: "cldap", 427: "slp", 520: "rip", 623: "ipmi",
	1434: "mssql", 1900: "ssdp", 3283: "ard", 3702: "ws-discovery", 5093: "sentinel", 5351: "nat-pmp",
	5353: "mdns", 5683: "coap", 10001: "ubiquiti", 11211: "memcached", 32414: "plex", 33848: "jenkins",
	37810: "dahua", 47808: "bacnet",
}

// sessionServices are abused as reflectors too, but their ordinary traffic is long streams.
var sessionServices = map[uint16]string{
	443: "quic", 500: "isakmp", 1194: "openvpn", 1701: "l2tp", 3389: "rdp", 3478: "stun", 4500: "isakmp",
	5060: "sip", 6881: "bittorrent", 10074: "tp240", 27015: "steam", 27960: "quake",
}

var amplifierPorts = func() (set [1 << 16 / 64]uint64) {
	for port := range amplifiers {
		set[port/64] |= 1 << (port % 64)
	}
	return set
}()

// IsAmplifier reports whether a port's service does little but answer small requests at length.
func IsAmplifier(port uint16) bool { return amplifierPorts[port/64]>>(port%64)&1 != 0 }

// ReflectorName names the UDP service that answers from a port, if it is a known reflector.
func ReflectorName(port uint16) (string, bool) {
	if name, ok := amplifiers[port]; ok {
		return name, true
	}
	name, ok := sessionServices[port]
	return name, ok
}

// IsWebPort reports whether web servers commonly listen on the port.
func IsWebPort(port uint16) bool {
	return port == 80 || port == 443 || port == 8000 || port == 8080 || port == 8443
}
