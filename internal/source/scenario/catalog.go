package scenario

import "time"

// Entry describes a scenario.
type Entry struct {
	Name       string `json:"name"`
	Summary    string `json:"summary"`
	Attack     bool   `json:"attack"`
	Surge      bool   `json:"surge"`       // benign, with a rise in traffic that Rate, Start and Length shape
	FixedTuple bool   `json:"fixed_tuple"` // takes Options.FixedTuple
	Benchmark  bool   `json:"benchmark"`   // millions of packets, in IP versions of its own choosing
}

// recipe is an entry with its defaults, and the function that casts its sources.
type recipe struct {
	Entry
	cast                func(*plan)
	background          float64
	rate                float64 // zero lets the seed choose a flood's, and makes a surge 100 times the background
	peace, event, after time.Duration
	ipv6                bool // of a benchmark
	holding             bool // an exhaustion attack
}

// Catalog lists the scenarios: benign ones, attacks, and then benchmark workloads.
func Catalog() []Entry {
	var entries []Entry
	for _, r := range recipes() {
		entries = append(entries, r.Entry)
	}
	return entries
}

const (
	defaultPeace      = 20 * time.Second
	defaultBackground = 500
)

func recipes() []recipe {
	all := []recipe{
		steady("web", "a web server, HTTP and TLS", webServer, 2000, 30),
		steady("dns-server", "an authoritative DNS server", nameServer, 2000, 30),
		steady("resolver", "a recursive resolver, with answers from thousands of servers", resolver, 3000, 20),
		steady("quic-server", "a web server that mostly speaks QUIC", quicServer, 2000, 30),
		steady("nat-gateway", "one address in front of many users, who browse, download and call", natGateway, 4000, 20),
		steady("idle-connections", "thousands of websockets and kept-alive connections", idleServer, 800, 90),
		steady("tunnel", "a GRE or VXLAN tunnel that carries web traffic, and a VPN", tunnelEnd, 2000, 30),
		steady("busy", "servers, users, calls and VPNs all over a subnet", busySubnet, 4000, 25),
		surge("download", "a quiet host, then a TCP download at 100 times its rate", castDownload(downloads)),
		surge("quic-download", "a quiet host, then a QUIC download at 100 times its rate", castDownload(quicDownloads)),
		surge("flash-crowd", "a quiet web server, then 100 times the visitors, most for one page", castFlashCrowd),
	}
	for _, v := range vectors {
		all = append(all, v.recipe())
	}
	demo := campaign("demo", "a web and DNS server: peace, a harmless download, then NTP reflection and a SYN flood", castDemo, 8)
	demo.background, demo.rate, demo.peace, demo.after = 1200, 16_000, 40*time.Second, 12*time.Second
	return append(all,
		campaign("multi-vector", "a TCP flood, a reflection and a third vector at once", castMultiVector, 4),
		campaign("pulses", "a flood of about a second, every few seconds", castPulses, 20),
		campaign("ramp", "a flood that rises steadily from nothing", castRamp, 12),
		campaign("carpet-bombing", "a flood spread over a /24 or /22; in IPv6, a /64 or /48", castCarpetBombing, 4),
		campaign("outbound-flood", "own hosts flood a victim outside", castOutboundFlood, 4),
		demo,
		benchmark("bench-mixed", "100,000 two-way flows, picked evenly for each packet", recipe{cast: castBenchMixed, background: 1e5}),
		benchmark("bench-syn", "60-byte SYNs from random sources to one host", recipe{cast: castBenchSYNs(benchVictim, false), rate: 1e6}),
		benchmark("bench-busy16", "benign traffic over all hosts of a /16", recipe{cast: castBenchBusy16, background: 1e5}),
		benchmark("bench-random6", "SYNs to random addresses in an IPv6 /32", recipe{cast: castBenchSYNs(benchSlash32, false), rate: 1e6, ipv6: true}),
		benchmark("bench-spoofed-replies", "SYNs from random sources, each of which the victim answers", recipe{cast: castBenchSYNs(benchVictim, true), rate: 5e5}),
	)
}

func steady(name, summary string, r role, background float64, seconds time.Duration) recipe {
	return recipe{
		Entry: Entry{Name: name, Summary: summary}, cast: func(p *plan) { p.peace(r) },
		background: background, peace: seconds * time.Second,
	}
}

func surge(name, summary string, cast func(*plan)) recipe {
	return recipe{
		Entry: Entry{Name: name, Summary: summary, Surge: true}, cast: cast,
		background: 200, peace: defaultPeace, event: 8 * time.Second,
	}
}

func campaign(name, summary string, cast func(*plan), seconds time.Duration) recipe {
	return recipe{
		Entry: Entry{Name: name, Summary: summary, Attack: true}, cast: cast,
		background: defaultBackground, peace: defaultPeace, event: seconds * time.Second,
	}
}

func (v vector) recipe() recipe {
	if v.victim == nil {
		v.victim = webServer
	}
	r := campaign(v.name, v.summary, func(p *plan) {
		p.peace(v.victim)
		p.attack(nil, v.name)
	}, 4)
	r.FixedTuple = v.fixedTuple
	if v.holdingRate > 0 {
		r.holding, r.rate, r.event = true, v.holdingRate, 40*time.Second
	}
	return r
}

func benchmark(name, summary string, r recipe) recipe {
	r.Entry = Entry{Name: name, Summary: summary, Attack: r.rate > 0, Benchmark: true}
	return r
}
