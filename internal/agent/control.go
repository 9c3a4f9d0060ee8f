package agent

import (
	"context"
	"net/netip"

	"github.com/weir/weir/internal/agent/bus"
	"github.com/weir/weir/internal/agent/roster"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/store"
)

// Status says how the daemon is. Its traffic figures are up to a second old.
func (d *Daemon) Status(context.Context) (roster.Status, error) {
	s := d.admin.summary.Load()
	status := roster.Status{
		Started: d.started, Source: d.kind, Finished: s.Finished,
		Interfaces: append([]roster.Interface{}, s.Interfaces...), Networks: append([]netip.Prefix{}, d.admin.settings.Load().Own...),
		Records: s.Records, Packets: s.Packets, Bytes: s.Bytes, PPS: s.PPS, BPS: s.BPS, Baselines: s.Baselines,
	}
	d.admin.checkReceivers()
	for _, agent := range d.shells {
		agent.Reach("messages_dropped", agent.inbox.Dropped())
		status.Agents = append(status.Agents, agent.Report())
	}
	return status, nil
}

// Events yields events as they are stored, until ctx ends or the reader falls behind.
func (d *Daemon) Events(ctx context.Context) <-chan incident.Event { return d.admin.audience.join(ctx) }

// Judged has the model learn from a verdict that has been stored.
func (d *Daemon) Judged(_ context.Context, incidentID string) {
	d.admin.Trouble("a verdict was not learned from", verdicts.Publish(d.bus, incidentID))
}

// Reload applies the config file as it is now, or keeps the old settings and says why.
func (d *Daemon) Reload(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	s, err := askSettings.Ask(ctx, d.bus, true)
	if err == nil {
		d.admin.settings.Store(&s) // before the caller asks for them
	}
	return err
}

// RollBack returns to the model before the one in use.
func (d *Daemon) RollBack(ctx context.Context) (store.Model, error) {
	if active, err := d.Store.ActiveModel(ctx); err == nil && active.Version == 0 {
		return active, store.ErrShippedModel // the bus would keep only its text
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return askRollBack.Ask(ctx, d.bus, bus.None{})
}

// Defend passes an operator's request to the defender.
func (d *Daemon) Defend(ctx context.Context, r defend.Request) (defend.Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return askDefender.Ask(ctx, d.bus, r)
}

// Config returns the configuration in force. It is a new value after each reload.
func (d *Daemon) Config() *config.Config { return &d.admin.settings.Load().Config }

// Lanes returns how many shares the traffic is read in.
func (d *Daemon) Lanes() int { return d.monitor.source.Lanes() }

// Groups names the host groups.
func (d *Daemon) Groups() (names []string) {
	for _, g := range d.Config().Groups {
		names = append(names, g.Name)
	}
	return names
}

// TestAlert sends a test message to a receiver.
func (d *Daemon) TestAlert(ctx context.Context, receiver string) error {
	return d.admin.notifier.Test(ctx, receiver)
}
