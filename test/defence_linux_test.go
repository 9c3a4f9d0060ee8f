package test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"github.com/weir/weir/bench/siege"
	"github.com/weir/weir/internal/testenv"
)

const floodRate = 6000

// fort is weir on the router of a network under siege.
type fort struct {
	*daemon
	*siege.Network
	flags  []string
	visits *siege.Visits
}

type measure struct {
	ID, State, Enforcer, Description, Reason string
	Rule                                     struct{ Action string }
}

func attackFrames(t *testing.T, name string) [][]byte {
	f, err := siege.Generate(name, 1, 60_000)
	check(t, err)
	return f.Frames
}

// newFort returns once weir has seen some peacetime.
func newFort(t *testing.T, megabits int, yaml string, flags ...string) *fort {
	testenv.Root(t)
	for _, program := range []string{"ip", "nft", "nginx", "dnsmasq"} {
		testenv.Program(t, program)
	}
	t.Parallel()
	world, err := siege.Generate("ntp-reflection", 1, 1)
	check(t, err)
	n, err := siege.New(t.TempDir(), world.Own, world.Victim, megabits)
	check(t, err)
	t.Cleanup(n.Close)
	f := &fort{daemon: newDaemon(t, n.Router), Network: n, flags: append(flags, "--interface", siege.Interfaces, "--networks", world.Own.String())}
	f.write("weir.yaml", "logs: {auto: false}\n"+yaml)
	f.run(f.flags...)
	f.visits = siege.Visit(4*time.Second, n.Fetch, n.Query, n.Resolve)
	t.Cleanup(f.visits.Stop)
	time.Sleep(4 * time.Second)
	return f
}

// flood goes on until stop is called.
func (f *fort) flood(frames [][]byte) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() { _ = f.Send(ctx, frames, floodRate, 3*hangAfter); close(done) }()
	stop = func() { cancel(); <-done }
	f.t.Cleanup(stop)
	return stop
}

func (f *fort) measures() []measure {
	return fetch[struct{ Measures []measure }](f.daemon, "/rules").Measures
}

func (f *fort) waitForMeasure(state, text string) (found measure) {
	f.t.Helper()
	f.waitFor(fmt.Sprintf("a rule that is %s: %s", state, text), func() bool {
		return slices.ContainsFunc(f.measures(), func(m measure) bool { found = m; return m.State == state && strings.Contains(m.Description, text) })
	})
	return found
}

// leak returns the share of the flood that the router forwards over the next seconds.
func (f *fort) leak(seconds int) float64 {
	before, err := f.Passed()
	check(f.t, err)
	time.Sleep(time.Duration(seconds) * time.Second)
	after, err := f.Passed()
	check(f.t, err)
	return float64(after-before) / float64(floodRate*seconds)
}

// wantServed ends the visits.
func (f *fort) wantServed(since time.Time) {
	f.t.Helper()
	until := time.Now()
	f.visits.Stop()
	if served := f.visits.Served(since, until); served < 0.98 {
		f.t.Errorf("%.0f%% of requests were served under %+v", 100*served, f.measures())
	}
}

func (f *fort) wantFiltered(most float64) {
	f.t.Helper()
	if leak := f.leak(2); leak > most {
		f.t.Errorf("%.1f%% of the flood gets through; weir says:\n%s", 100*leak, f.weir("rules").stdout)
	}
}

func forEachKernel(t *testing.T, test func(t *testing.T, enforcer string)) {
	t.Parallel()
	for _, enforcer := range []string{"nftables", "xdp"} {
		t.Run(enforcer, func(t *testing.T) { test(t, enforcer) })
	}
}

func TestAnAttackThatChangesIsFilteredAndThenLetGo(t *testing.T) {
	forEachKernel(t, func(t *testing.T, enforcer string) {
		f := newFort(t, 5, "", "--enforce", enforcer)
		stop := f.flood(attackFrames(t, "ntp-reflection"))
		f.waitForMeasure("active", "port 123")
		f.wantFiltered(0.02)
		stop()
		stop = f.flood(attackFrames(t, "cldap-reflection"))
		second := f.waitForMeasure("active", "port 389")
		since := time.Now().Add(500 * time.Millisecond)
		f.wantFiltered(0.04)
		f.wantServed(since)

		time.Sleep(35 * time.Second) // an attack that could not be seen would have ended by now
		if len(f.alerts("end")) > 0 || f.waitForMeasure("active", "port 389").ID != second.ID {
			t.Errorf("the filtered attack looked finished: %+v", f.alerts("end"))
		}
		stop()
		f.waitForAlert("end")
		f.waitFor("the rules to go", func() bool { return len(f.measures()) == 0 })
		if starts := len(f.alerts("start")); starts != 1 {
			t.Errorf("%d attacks", starts)
		}
	})
}

func TestRulesSurviveKill9AndThenExpire(t *testing.T) {
	forEachKernel(t, func(t *testing.T, enforcer string) {
		f := newFort(t, 100, "defence: {limits: {lifetime: 20s}}\n", "--enforce", enforcer)
		f.flood(attackFrames(t, "udp-flood"))
		f.waitForMeasure("active", "drop")
		time.Sleep(2 * time.Second)
		before := f.measures()
		f.kill()
		f.wantFiltered(0.02)
		f.run(f.flags...)
		f.wantFiltered(0.02)
		time.Sleep(6 * time.Second)
		if after := f.measures(); !slices.Equal(after, before) || len(f.alerts("start")) != 1 {
			t.Errorf("the rules were %+v, and are %+v", before, after)
		}
		f.kill()
		f.waitFor("the rules to expire", func() bool { return f.leak(1) > 0.5 })
	})
}

// forged returns frames to the victim. Each has the layers that build gives, over IPv4 from its source.
func (f *fort) forged(build func(random *rand.Rand, ip *layers.IPv4) []gopacket.SerializableLayer) (frames [][]byte) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 100_000 {
		ip := &layers.IPv4{Version: 4, TTL: 64, SrcIP: net.IPv4(100, 64+byte(random.IntN(64)), byte(random.Uint32()), byte(random.Uint32())), DstIP: f.Victim.AsSlice()}
		upper := build(random, ip)
		if l, ok := upper[0].(interface {
			SetNetworkLayerForChecksum(gopacket.NetworkLayer) error
		}); ok {
			check(f.t, l.SetNetworkLayerForChecksum(ip))
		}
		buffer := gopacket.NewSerializeBuffer()
		options := gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}
		check(f.t, gopacket.SerializeLayers(buffer, options, append([]gopacket.SerializableLayer{ethernet(layers.EthernetTypeIPv4), ip}, upper...)...))
		frames = append(frames, buffer.Bytes())
	}
	return frames
}

// linuxSYN is what the client's own SYNs look like.
func linuxSYN(random *rand.Rand, ip *layers.IPv4) []gopacket.SerializableLayer {
	ip.Protocol, ip.Flags = layers.IPProtocolTCP, layers.IPv4DontFragment
	return []gopacket.SerializableLayer{&layers.TCP{
		SrcPort: layers.TCPPort(32768 + random.IntN(28000)), DstPort: 80, SYN: true, Seq: random.Uint32(), Window: 64240,
		Options: []layers.TCPOption{
			{OptionType: layers.TCPOptionKindMSS, OptionData: []byte{5, 180}}, {OptionType: layers.TCPOptionKindSACKPermitted},
			{OptionType: layers.TCPOptionKindTimestamps, OptionData: []byte{0, 0, 0, 1, 0, 0, 0, 0}}, {OptionType: layers.TCPOptionKindNop},
			{OptionType: layers.TCPOptionKindWindowScale, OptionData: []byte{7}},
		},
	}}
}

func TestNewClientsConnectThroughASYNFloodThatLooksLikeThem(t *testing.T) {
	forEachKernel(t, func(t *testing.T, enforcer string) {
		f := newFort(t, 3, "", "--enforce", enforcer)
		f.flood(f.forged(linuxSYN))
		f.waitForMeasure("active", map[string]string{"nftables": "syn-proxy", "xdp": "limit"}[enforcer])
		check(t, f.Move()) // a client that weir has never seen
		since := time.Now().Add(500 * time.Millisecond)
		f.wantFiltered(0.2)
		time.Sleep(2 * time.Second)
		f.wantServed(since)
	})
}

func TestImitationCutsNobodyOff(t *testing.T) {
	t.Parallel()
	for name, build := range map[string]func(*rand.Rand, *layers.IPv4) []gopacket.SerializableLayer{
		"the resolver": func(random *rand.Rand, ip *layers.IPv4) []gopacket.SerializableLayer {
			ip.Protocol, ip.SrcIP = layers.IPProtocolUDP, siege.Client.AsSlice()
			answer := append([]byte{byte(random.Uint32()), byte(random.Uint32()), 0x85, 0x80, 0, 1, 0, 1}, make([]byte, 32+random.IntN(40))...)
			return []gopacket.SerializableLayer{&layers.UDP{SrcPort: 53, DstPort: layers.UDPPort(32768 + random.IntN(28000))}, gopacket.Payload(answer)}
		},
		"a client": func(random *rand.Rand, ip *layers.IPv4) []gopacket.SerializableLayer {
			ip.SrcIP = siege.Client.AsSlice()
			return linuxSYN(random, ip)
		},
		"path-MTU messages": func(_ *rand.Rand, ip *layers.IPv4) []gopacket.SerializableLayer {
			ip.Protocol = layers.IPProtocolICMPv4
			return []gopacket.SerializableLayer{&layers.ICMPv4{TypeCode: layers.CreateICMPv4TypeCode(3, 4), Seq: 1400}, gopacket.Payload(make([]byte, 28))}
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFort(t, 100, "", "--enforce", "nftables")
			f.flood(f.forged(build))
			since := time.Now()
			f.waitForAlert("start")
			time.Sleep(8 * time.Second)
			f.wantServed(since)
			if all := f.measures(); slices.ContainsFunc(all, func(m measure) bool { return m.Rule.Action == "drop" }) || len(all) == 0 && name != "the resolver" {
				t.Errorf("weir says:\n%s", f.weir("incidents", f.alerts("start")[0].ID).stdout)
			}
		})
	}
}

func TestAnOperatorApprovesBlocksAndWithdraws(t *testing.T) {
	f := newFort(t, 100, "defence: {mode: approve, nftables: true}\n")
	f.flood(attackFrames(t, "ssdp-reflection"))
	waiting := f.waitForMeasure("awaiting", "port 1900")
	if leak := f.leak(1); leak < 0.5 {
		t.Errorf("%.0f%% gets through before approval", 100*leak)
	}
	wantText(t, f.weir("rules", "approve", waiting.ID[:6]).stdout, "active")
	f.wantFiltered(0.05)

	if o := f.weir("block", "203.0.113.1", "--protocol", "udp"); o.status != 1 || !strings.Contains(o.stderr, "not within the own networks") {
		t.Errorf("a rule for another's host: %v", o)
	}
	wantText(t, f.weir("block", f.Victim.String(), "--protocol", "udp", "--dst-port", "53", "--ingress", "client").stdout, "active")
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if f.Query(ctx) {
		t.Error("the blocked port answers")
	}
	f.weir("unblock", "--all")
	if leak := f.leak(2); leak < 0.5 || !f.Query(t.Context()) {
		t.Errorf("%.0f%% gets through after everything was withdrawn", 100*leak)
	}
	wantText(t, f.weir("audit").stdout, "rule active", "rule lifted", "203.0.113.1")
}

const birdConfig = `router id 192.0.2.1; log stderr { error };
protocol device {}
flow4 table flows;
protocol bgp weir { local 127.0.0.1 port 1790 as 64512; neighbor 127.0.0.2 as 64512; passive; multihop; graceful restart;
	ipv4 { import all; export none; }; flow4 { table flows; import all; export none; }; }`

func TestRoutersAreAskedWhenTheUplinkIsFull(t *testing.T) {
	testenv.Program(t, "bird")
	f := newFort(t, 100, `defence:
  uplink: 10M
  harm: {bps: 10M}
  ban_script: {path: script}
  ladders: {default: [drop, flowspec, blackhole, ban-script]}
  bgp:
    local_as: 64512
    router_id: 192.0.2.5
    blackhole: {next_hop_ipv4: 192.0.2.99}
    peers: [{address: 127.0.0.1, port: 1790, as: 64512, local_address: 127.0.0.2, announce: [flowspec, blackhole]}]
`, "--enforce", "nftables")
	f.write("bird.conf", birdConfig)
	bird := f.Router.Command("bird", "-f", "-c", f.path("bird.conf"), "-s", f.path("bird.ctl"))
	check(t, bird.Start())
	t.Cleanup(func() { _ = bird.Process.Kill(); _ = bird.Wait() })
	routes := func() string {
		out, _ := f.Router.Command("birdc", "-s", f.path("bird.ctl"), "show route table all all").Output()
		return string(out)
	}

	f.flood(attackFrames(t, "ntp-reflection")) // BIRD applies nothing, so each rung fails
	f.waitFor("FlowSpec", func() bool { return strings.Contains(routes(), "sport 123") })
	f.waitFor("the blackhole", func() bool { return strings.Contains(routes(), "(65535,666)") })
	f.waitFor("the ban", func() bool { return strings.Contains(f.read("alerts"), f.Victim.String()+" incoming") })
	wantText(t, f.weir("status").stdout, "uplink is full")
	f.weir("unblock", "--all")
	f.waitFor("the routes to go", func() bool { return !strings.Contains(routes(), f.Victim.String()) })
}
