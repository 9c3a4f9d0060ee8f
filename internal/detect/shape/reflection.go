package shape

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/internal/detect"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/meter"
)

const (
	dnsPort, ntpPort = 53, 123
	ntpLength        = 48 // of a message that only tells the time
	// Fragmented replies from many servers are so rare in honest traffic that a few are enough.
	minFragmentedReplies = 50
	// A service is named as a vector from this share of the replies.
	minServiceShare = 0.04
)

var reflectionFloor = floor{300, 200}

// service is the probes that come from one port.
type service struct {
	port   uint16
	probes detect.Probes
}

// servicesOf returns the source ports that have a share worth naming, largest first.
func servicesOf(probes detect.Probes) []service {
	var services []service
	for rest := probes; len(rest) > 0; {
		port := uint16(rest.Spread(detect.SrcPort).Top)
		from := rest.Where(func(p *meter.Probe) bool { return p.SrcPort == port })
		if float64(len(from)) < minServiceShare*float64(len(probes)) {
			break
		}
		services = append(services, service{port, from})
		rest = rest.Where(func(p *meter.Probe) bool { return p.SrcPort != port })
	}
	return services
}

func fromServices(services []service) func(*meter.Probe) bool {
	ports := make([]uint16, len(services))
	for i, s := range services {
		ports[i] = s.port
	}
	return func(p *meter.Probe) bool { return slices.Contains(ports, p.SrcPort) }
}

// reflectedBy names the vectors of the services, and returns their ports in words.
func (e *exam) reflectedBy(services []service) string {
	var ports []string
	for _, s := range services {
		name, known := flow.ReflectorName(s.port)
		if known {
			ports = append(ports, fmt.Sprintf("%d (%s)", s.port, name))
		} else {
			name = "udp"
			ports = append(ports, fmt.Sprint(s.port))
		}
		e.flood(name+"-reflection", flow.Fragment, flow.ICMPError)
	}
	if e.Probes().Share(isFirstFragment) >= 0.2 {
		e.flood("fragments")
	}
	return strings.Join(ports, ", ")
}

// reflectionByBehaviour recognises reflection from any port: many hosts that all send from the
// same port are servers, not clients. Their destination is whatever port the attacker forged.
func (e *exam) reflectionByBehaviour(probes detect.Probes) bool {
	const minServers = 20
	var total int
	services := slices.DeleteFunc(servicesOf(probes), func(s service) bool {
		if !e.couldBeServers(s) || s.probes.Spread(detect.Src).Distinct < min(minServers, len(s.probes)*2/3) {
			return true
		}
		total += len(s.probes)
		return false
	})
	if total < len(probes)/2 || e.Burst.Sources() < minServers {
		return false
	}
	// A reply of several packets may pass for a session, so the attack is split between two signals.
	e.Companions |= flow.SetOf(flow.Datagram, flow.Stream) &^ flow.SetOf(e.signal)
	e.Member = fromServices(services)
	e.add(3, "%s of them come from port %s on many hosts, like replies from servers",
		incident.Percent(float64(total)/float64(len(probes))), e.reflectedBy(services))
	return true
}

// couldBeServers rules out the other reasons for which many hosts may share a source port.
func (e *exam) couldBeServers(s service) bool {
	if _, known := flow.ReflectorName(s.port); known {
		return true
	}
	// Peers of a symmetric protocol send to the port that they send from.
	symmetric := s.probes.Share(func(p *meter.Probe) bool { return p.DstPort == s.port }) > 0.5
	// A tool that forges sources from one place may keep one port, but then keeps one TTL too.
	forged := e.Burst.Sources() > 0.9*e.packets && s.probes.Spread(func(p *meter.Probe) uint64 { return uint64(p.TTL) }).Distinct <= 4
	const smallestReply = 64 // anything less amplifies nothing
	return s.port != 0 && !symmetric && !forged && s.probes.MeanPayload() >= smallestReply
}

// ordinary reports whether a service's packets are what its honest users get, so that they
// would only seem unrequested because the requests are out of view.
func (s service) ordinary() bool {
	switch s.port {
	case dnsPort:
		return s.probes.MeanPayload() < 600 && (s.probes.Spread(nameOf).TopShare < 0.5 || s.probes[0].Captured <= dnsHeaderLength) &&
			s.probes.Spread(detect.DstPort).TopShare < 0.5
	case ntpPort:
		return s.probes.Share(func(p *meter.Probe) bool { return p.PayloadLen == ntpLength }) > 0.8
	default:
		return false
	}
}

// amplified reports whether the burst is large replies, which do harm even as a minority of packets.
func (e *exam) amplified() bool {
	return e.signal == flow.Reflected && e.Probes().MeanPayload() >= 1000
}

// reflected weighs unrequested packets from the ports of known amplifiers.
func (e *exam) reflected() {
	all := e.Probes()
	fragmented := all.Share(isFirstFragment)
	if !e.passes(reflectionFloor) && (fragmented < 0.5 || e.Burst.Sources() < minReflectors && !e.goesOn()) {
		return
	}
	r := e.replies()
	services := servicesOf(all)
	unusual := slices.DeleteFunc(slices.Clone(services), service.ordinary)
	if len(unusual) == 0 {
		if r != repliesAbsent || !e.Surge() {
			return
		}
		unusual = services
	}
	// Services too small to name belong to the attack too, but for those that every host uses.
	named := fromServices(unusual)
	e.Member = func(p *meter.Probe) bool { return named(p) || p.SrcPort != dnsPort && p.SrcPort != ntpPort }
	probes := all.Where(e.Member)
	e.unproved *= float64(len(probes)) / float64(len(all))
	if len(probes) == 0 || !e.passes(reflectionFloor) && fragmented < 0.5 {
		return
	}

	e.add(5, "%s sent %s from port %s that nobody asked for", e.from(), e.volume(), e.reflectedBy(unusual))
	// However lopsided the view, honest replies are not mostly this large.
	if r != repliesPartial || !e.amplified() {
		e.weighReplies()
	}
	if e.Burst.Sources() >= minReflectors || e.goesOn() {
		e.add(2, "so many servers answer at once only if someone forged the target's address")
	}
	switch size := probes.MeanPayload(); {
	case fragmented >= 0.5:
		e.add(2, "%s of the replies are so large that they arrive in fragments", incident.Percent(fragmented))
	case size >= 300:
		e.add(1.5, "the replies carry %s bytes on average, far more than a request", incident.Count(size))
	}
}
