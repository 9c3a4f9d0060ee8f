package agent

import (
	"fmt"
	"log/slog"

	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/defend/banscript"
	"github.com/weir/weir/internal/defend/bgp"
	"github.com/weir/weir/internal/defend/exabgp"
	"github.com/weir/weir/internal/defend/nft"
	"github.com/weir/weir/internal/defend/xdp"
	"github.com/weir/weir/internal/source/live"
)

// openEnforcers opens those that are configured. A replay gets only the simulator.
func (d *Daemon) openEnforcers(cfg *config.Config, source live.Source, log *slog.Logger) (enforcers []defend.Enforcer, err error) {
	capture, isLive := source.(*live.Capture)
	if !isLive {
		return []defend.Enforcer{defend.NewSimulator()}, nil
	}
	c := &cfg.Defence
	openers := map[string]func() (defend.Enforcer, error){
		defend.Nftables:  func() (defend.Enforcer, error) { return nft.Open(c.Nftables) },
		defend.XDP:       func() (defend.Enforcer, error) { return xdp.Open(c.XDP) },
		defend.BGP:       func() (defend.Enforcer, error) { return bgp.Open(c.BGP, cfg.DataDir, log) },
		defend.ExaBGP:    func() (defend.Enforcer, error) { return exabgp.Open(c.ExaBGP, cfg.DataDir, log) },
		defend.BanScript: func() (defend.Enforcer, error) { return banscript.Open(c.BanScript, cfg.DataDir, log) },
	}
	for _, name := range c.Enforcers() {
		e, err := openers[name]()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		d.closers, enforcers = append(d.closers, func() { e.Close() }), append(enforcers, e)
		if reporter, ok := e.(defend.Reporter); ok {
			capture.Feed(reporter.Dropped)
		}
	}
	return enforcers, nil
}
