package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"math"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/weir/weir/bench/siege"
)

const (
	siegeRate, linkMegabits = 20_000, 5
	peacetime, wave         = 5 * time.Second, 6 * time.Second
	// A request gets time for one retransmission of its SYN.
	requestPatience = 2 * time.Second
	pollEvery       = 20 * time.Millisecond
)

// outcome is that of an attack's last wave.
type outcome struct {
	// filtering is when the flood last came through at over a tenth of its rate, and the shares count from then.
	filtering       time.Duration
	dropped, served float64
}

// defence floods the link from a router to a server, with each way of defending it.
func (b *bench) defence(ctx context.Context) error {
	if os.Geteuid() != 0 {
		log.Print("the defence is not measured: that needs root")
		return nil
	}
	t := b.newTable("A flooded link", []string{"Attack", "Defence", "Filtering after, s", "Flood dropped", "Requests served"})
	for _, attack := range []string{"ntp-reflection", "dns-reflection", "udp-flood", "fragment-flood", "carpet-bombing", "ntp-reflection, then cldap-reflection", "ssdp-reflection, then icmp-flood", "syn-flood"} {
		var waves []siege.Flood
		for name := range strings.SplitSeq(attack, ", then ") {
			f, err := siege.Generate(name, b.seed, siegeRate*int(wave/time.Second))
			if err != nil {
				return err
			}
			waves = append(waves, f)
		}
		for _, defence := range []string{"nftables", "xdp", "none", "blackhole"} {
			if !byWeir(defence) && len(waves) > 1 {
				continue
			}
			log.Print(attack, " against ", defence)
			o, err := b.besiege(ctx, waves, defence)
			if err != nil {
				return err
			}
			after := seconds(o.filtering)
			if !byWeir(defence) {
				after = ""
			}
			t.row(attack, defence, after, percent(o.dropped), percent(o.served))
		}
	}
	return nil
}

func byWeir(defence string) bool { return defence == "nftables" || defence == "xdp" }

// percent never rounds up.
func percent(share float64) string { return fmt.Sprintf("%.1f%%", math.Floor(1000*share)/10) }

func (b *bench) besiege(ctx context.Context, waves []siege.Flood, defence string) (o outcome, err error) {
	dir, err := os.MkdirTemp(b.scratch, "siege")
	if err != nil {
		return o, err
	}
	n, err := siege.New(dir, waves[0].Own, waves[0].Victim, linkMegabits)
	if err != nil {
		return o, err
	}
	defer n.Close()
	switch defence {
	case "none":
	case "blackhole":
		err = n.Router.IP("route add blackhole " + netip.PrefixFrom(n.Victim, 32).String())
	default:
		var d *daemon
		d, err = b.startDaemon(func(d *daemon, networks []netip.Prefix) error {
			return b.weirOn(d, networks, "--interface", siege.Interfaces, "--enforce", defence)
		}, n.Router, []netip.Prefix{waves[0].Own})
		if err == nil {
			defer d.stop()
		}
	}
	if err != nil {
		return o, err
	}
	visits := siege.Visit(requestPatience, n.Fetch, n.Query)
	defer visits.Stop()
	if byWeir(defence) {
		time.Sleep(peacetime)
	} else {
		time.Sleep(time.Second) // for the servers to start
	}
	for _, f := range waves[:len(waves)-1] {
		if err := n.Send(ctx, f.Frames, siegeRate, wave); err != nil {
			return o, err
		}
	}

	sent := make(chan error, 1)
	before, err := n.Passed()
	began := time.Now()
	go func() { sent <- n.Send(ctx, waves[len(waves)-1].Frames, siegeRate, wave) }()
	passedThen, passed := before, before
	for last := began; len(sent) == 0 && err == nil; {
		time.Sleep(pollEvery)
		previous := passed
		passed, err = n.Passed()
		if now := time.Now(); float64(passed-previous) > 0.1*siegeRate*now.Sub(last).Seconds() && now.Sub(began) < wave-time.Second && byWeir(defence) {
			o.filtering, passedThen = now.Sub(began), passed
		}
		last = time.Now()
	}
	if err := cmp.Or(<-sent, err); err != nil {
		return o, fmt.Errorf("against %s: %w", defence, err)
	}
	visits.Stop()
	o.dropped = max(1-float64(passed-passedThen)/(siegeRate*(wave-o.filtering).Seconds()), 0)
	// Later requests could finish in the calm after the flood.
	o.served = visits.Served(began.Add(o.filtering), began.Add(wave-requestPatience))
	return o, nil
}
