package siege

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/source/scenario"
	"github.com/weir/weir/internal/testenv"
)

// Flood is an attack's frames, and whom they are for.
type Flood struct {
	Frames [][]byte
	Own    netip.Prefix
	Victim netip.Addr
}

// Generate returns that many frames of a scenario's attack. One seed gives the same victim in every scenario.
func Generate(name string, seed uint64, frames int) (Flood, error) {
	s, err := scenario.New(name, scenario.Options{Seed: seed, Start: scenario.AlreadyRunning, Background: scenario.NoBackground, Duration: time.Minute, Rate: 20_000})
	if err != nil {
		return Flood{}, err
	}
	f := Flood{Own: s.Networks()[0]}
	truth := s.Play(scenario.AttackOnly, func(frame scenario.Frame) bool {
		f.Frames = append(f.Frames, slices.Clone(frame.Data))
		return len(f.Frames) < frames
	})
	if f.Victim = truth.Attacks[0].Target.Addr(); !truth.Attacks[0].Target.IsSingleIP() {
		f.Victim = f.Victim.Next()
	}
	return f, nil
}

// Send sends frames from the flood's host to the router, over and over, for so long.
func (n *Network) Send(ctx context.Context, frames [][]byte, perSecond float64, length time.Duration) error {
	sender, err := n.flood.Sender("eth0")
	if err != nil {
		return err
	}
	defer sender.Close()
	mac, _ := net.ParseMAC(routerMAC)
	for _, frame := range frames {
		copy(frame, mac)
	}
	_, err = sender.Send(ctx, frames, int(perSecond*length.Seconds()), perSecond)
	return err
}

// Request is something that an honest host does, and whether it worked.
type Request func(context.Context) bool

// Fetch is the client getting a page over a new connection.
func (n *Network) Fetch(ctx context.Context) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+n.Victim.String(), nil)
	if err != nil {
		return false
	}
	response, err := (&http.Transport{DialContext: n.client.Dial, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	size, _ := io.Copy(io.Discard, response.Body)
	return size == pageBytes
}

// Query is the client asking the server for a name.
func (n *Network) Query(ctx context.Context) bool { return lookUp(ctx, n.client, n.Victim) }

// Resolve is the server asking its resolver for a name.
func (n *Network) Resolve(ctx context.Context) bool { return lookUp(ctx, n.server, Client) }

func lookUp(ctx context.Context, from *testenv.Namespace, server netip.Addr) bool {
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return from.Dial(ctx, network, netip.AddrPortFrom(server, 53).String())
	}}
	addrs, err := resolver.LookupNetIP(ctx, "ip4", fmt.Sprintf("www%d.example.com.", rand.IntN(100)))
	return err == nil && len(addrs) == 1
}

// Visits is the record of honest requests.
type Visits struct {
	mu      sync.Mutex
	visits  []visit
	running sync.WaitGroup
	stop    func()
}

type visit struct {
	began  time.Time
	served bool
}

// Visit makes each kind of request 25 times a second until Stop. One that takes longer than patience has failed.
func Visit(patience time.Duration, requests ...Request) *Visits {
	ctx, stop := context.WithCancel(context.Background())
	v := &Visits{stop: stop}
	v.running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(40 * time.Millisecond) {
			for _, request := range requests {
				v.running.Go(func() {
					ctx, cancel := context.WithTimeout(context.Background(), patience)
					defer cancel()
					began := time.Now()
					served := request(ctx)
					v.mu.Lock()
					defer v.mu.Unlock()
					v.visits = append(v.visits, visit{began, served})
				})
			}
		}
	})
	return v
}

// Stop waits for the last requests.
func (v *Visits) Stop() {
	v.stop()
	v.running.Wait()
}

// Served returns the share of the requests that began between two times that were served. Call Stop first.
func (v *Visits) Served(from, until time.Time) float64 {
	var all, served float64
	for _, one := range v.visits {
		if one.began.After(from) && one.began.Before(until) {
			if all++; one.served {
				served++
			}
		}
	}
	return served / max(all, 1)
}
