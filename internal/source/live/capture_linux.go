package live

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/traffic"
)

// Capture is a Source that reads network interfaces.
type Capture struct {
	cfg         Config
	control     int // a socket for asking about interfaces; -1 once closed
	promiscuous bool
	ports       []*port
	lanes       []lane
	feed        *feed // a further lane, or nil
	totals      Totals

	opened            time.Time
	clock             clock
	surveyed, checkAt time.Duration // since opened: the last round, and the next check
	pause             time.Duration
	hurried           bool
}

// Open starts to capture. An interface must exist, but may be down.
func Open(interfaces []string, promiscuous bool, cfg Config) (*Capture, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	control, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
	if errors.Is(err, unix.EPERM) {
		return nil, fmt.Errorf("capturing needs CAP_NET_RAW: run weir with sudo, "+
			"or grant it once with `sudo setcap cap_net_raw+ep \"$(command -v weir)\"`: %w", err)
	} else if err != nil {
		return nil, fmt.Errorf("open a packet socket: %w", err)
	}
	c := &Capture{cfg: cfg, control: control, lanes: make([]lane, cfg.lanes()), opened: time.Now(), pause: usualPause}
	c.clock = newClock(c.opened.UnixNano())
	for i := range c.lanes {
		c.lanes[i] = lane{clock: &c.clock, history: newHistory(len(c.lanes), cfg.PayloadBytes)}
		c.lanes[i].shedder.random.Seed(rand.Uint64(), rand.Uint64())
	}
	if err := c.SetInterfaces(interfaces, promiscuous); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// SetInterfaces changes what is captured. An interface that stays loses no frame. On failure,
// nothing changes.
func (c *Capture) SetInterfaces(interfaces []string, promiscuous bool) error {
	ports, err := c.portsFor(interfaces, promiscuous)
	if err == nil && promiscuous != c.promiscuous {
		err = c.switchPromiscuous(promiscuous)
	}
	if err != nil {
		for _, p := range ports {
			if !slices.Contains(c.ports, p) {
				p.close()
			}
		}
		return err
	}
	for _, p := range c.ports {
		if !slices.Contains(ports, p) {
			p.collect(&c.totals)
			p.close()
		}
	}
	c.ports, c.promiscuous = ports, promiscuous
	c.dealRings()
	return nil
}

// portsFor opens the ports that are new. With an error, it returns those that it had got to.
func (c *Capture) portsFor(interfaces []string, promiscuous bool) (ports []*port, err error) {
	if len(interfaces) == 0 {
		return nil, errors.New("no interface given")
	}
	for i, name := range interfaces {
		if slices.Contains(interfaces[:i], name) {
			return ports, fmt.Errorf("interface %s is named twice", name)
		}
		if at := slices.IndexFunc(c.ports, func(p *port) bool { return p.Name == name }); at >= 0 {
			ports = append(ports, c.ports[at])
			continue
		}
		if _, err := findInterface(name); err != nil {
			return ports, err
		}
		p := &port{InterfaceTotals: InterfaceTotals{Name: name}}
		if c.check(p, promiscuous); p.trouble != nil && !errors.Is(p.trouble, errDown) {
			return ports, fmt.Errorf("capture on %s: %w", name, p.trouble)
		}
		ports = append(ports, p)
	}
	return ports, nil
}

func (c *Capture) switchPromiscuous(on bool) error {
	for i, p := range c.ports {
		if err := p.setPromiscuous(on); err != nil {
			err = fmt.Errorf("capture on %s: %w", p.Name, err)
			for _, done := range c.ports[:i] {
				err = errors.Join(err, done.setPromiscuous(!on))
			}
			return err
		}
	}
	return nil
}

// check brings a port into line with the device that has its name. Rings whose device has gone
// stay until the next check, so that their last frames are read.
func (c *Capture) check(p *port, promiscuous bool) {
	if p.leaving {
		p.collect(&c.totals)
		p.close()
	}
	dev, err := lookUp(c.control, p.Name)
	switch {
	case p.rings != nil && !p.boundTo(dev):
		p.leaving, err = true, errGone
	case errors.Is(err, unix.ENODEV):
		err = errGone
	case err == nil && p.rings == nil && dev.flags&unix.IFF_UP != 0:
		err = p.open(dev, len(c.lanes), c.cfg, promiscuous)
	}
	if err == nil && dev.flags&unix.IFF_RUNNING == 0 {
		err = errDown
	}
	p.Up, p.trouble = err == nil, err
}

func (c *Capture) dealRings() {
	for i := range c.lanes {
		l := &c.lanes[i]
		l.rings = l.rings[:0]
		for _, p := range c.ports {
			if p.rings != nil {
				l.rings = append(l.rings, p.rings[i])
			}
		}
	}
}

// Feed adds a lane for the frames that a filter drops before capture. Call it before Lanes.
func (c *Capture) Feed(dropped Dropped) {
	c.feed = &feed{dropped: dropped, history: newHistory(len(c.lanes), c.cfg.PayloadBytes)}
}

// Lanes implements Source.
func (c *Capture) Lanes() int {
	if c.feed != nil {
		return len(c.lanes) + 1
	}
	return len(c.lanes)
}

// Read implements Source.
func (c *Capture) Read(lane int, b *traffic.Batch) bool {
	if lane == len(c.lanes) {
		return c.feed.fill(b, &c.clock)
	}
	return c.lanes[lane].read(b)
}

// Shed has the lanes yield only a sample of the floods' packets, each standing for others. Totals stay exact.
func (c *Capture) Shed(floods []Flood) {
	for i := range c.lanes {
		c.lanes[i].shedder.replace(floods)
	}
}

// Totals implements Source.
func (c *Capture) Totals() Totals {
	var interfaces []InterfaceTotals
	var warnings []string
	for _, p := range c.ports {
		p.collect(&c.totals)
		interfaces = append(interfaces, p.InterfaceTotals)
		if p.trouble != nil {
			warnings = append(warnings, fmt.Sprintf("nothing is captured on %s: %v", p.Name, p.trouble))
		}
	}
	totals := c.totals
	if f := c.feed; f != nil {
		totals.Records, totals.Packets, totals.Bytes = totals.Records+f.records, totals.Packets+f.packets, totals.Bytes+f.bytes
	}
	totals.Interfaces, totals.Warnings = interfaces, warnings
	return totals
}

// Evidence implements Source.
func (c *Capture) Evidence(about netip.Prefix, after int64, limit int) (pcapng []byte, frames int, last int64) {
	var histories []*history
	for i := range c.lanes {
		histories = append(histories, &c.lanes[i].history)
	}
	if c.feed != nil {
		histories = append(histories, &c.feed.history)
	}
	return evidence(histories, about, after, limit)
}

// Close implements Source. No batch may be used after it.
func (c *Capture) Close() error {
	if c.control < 0 {
		return nil
	}
	for _, p := range c.ports {
		p.collect(&c.totals)
		p.close()
	}
	c.dealRings()
	err := unix.Close(c.control)
	c.control = -1
	return err
}
