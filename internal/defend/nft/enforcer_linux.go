package nft

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/rule"
)

// transactionBytes bounds the new orders in one transaction.
const transactionBytes = 1 << 20

type enforcer struct {
	maxRules int
	kernel   *kernel
	have     *snapshot
	want     *layout // as last installed
	spared   []rule.Match
	// linger keeps what proxied connections need. They are next looked for at nextCensus.
	linger     bool
	nextCensus time.Time
	refused    map[string]defend.Reading
}

// Open returns an enforcer for the calling thread's network namespace. It changes nothing.
func Open(cfg Config) (defend.Enforcer, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	k, err := dial()
	if err != nil {
		return nil, err
	}
	return &enforcer{maxRules: cfg.MaxRules, kernel: k, want: &layout{}}, nil
}

// Clear removes all that weir installed. That also ends the connections that a SYN proxy made.
func Clear() error {
	k, err := dial()
	if errors.Is(err, unix.EPROTONOSUPPORT) {
		return nil // a kernel without nftables has no table
	} else if err != nil {
		return err
	}
	defer k.conn.CloseLasting() //nolint:errcheck // nothing is buffered
	have, err := k.snapshot(nil, false)
	if err != nil {
		return err
	}
	if err := k.change(have, &layout{}, true); err != nil {
		return fmt.Errorf("delete the table inet %s: %w", table.Name, err)
	}
	return nil
}

func (e *enforcer) Traits() defend.Traits {
	return defend.Traits{Name: defend.Nftables, Actions: []rule.Action{rule.Drop, rule.RateLimit, rule.SYNProxy}, Drops: defend.Seen, MaxRules: e.maxRules}
}

func (e *enforcer) Check(r rule.Rule) error {
	if !r.Filters() && r.Action != rule.SYNProxy {
		return fmt.Errorf("nftables cannot %s", r.Action)
	}
	return nil
}

func (e *enforcer) Close() error { return e.kernel.conn.CloseLasting() }

func (e *enforcer) refresh(counts bool) error {
	have, err := e.kernel.snapshot(e.have, counts)
	if err == nil {
		e.have = have
	}
	return err
}

func (e *enforcer) Apply(ctx context.Context, plan defend.Plan) error {
	if err := e.refresh(false); err != nil {
		return err
	}
	e.spared = plan.Spared
	_, e.linger = e.have.hooks[cookiesChain]
	orders, fresh := e.triage(plan.Orders)
	orders, err := e.install(ctx, orders, fresh)
	if err != nil {
		return err
	}
	if e.linger && !slices.ContainsFunc(orders, func(o defend.Order) bool { return o.Action == rule.SYNProxy }) && e.proxiedAreOver() {
		e.linger = false
		return e.converge(orders, false)
	}
	return nil
}

// triage parts the orders that have rules in the kernel from those that have none yet.
func (e *enforcer) triage(orders []defend.Order) (kept, fresh []defend.Order) {
	present := map[string]bool{}
	for _, rules := range e.have.rules {
		for _, r := range rules {
			present[r.name] = true
		}
	}
	refused, now := map[string]defend.Reading{}, time.Now()
	kept = make([]defend.Order, 0, len(orders))
	for _, o := range orders {
		switch {
		case !o.Expires.After(now):
		case len(o.ID) != idLen || strings.Trim(o.ID, "0123456789abcdef") != "":
			refused[o.ID] = defend.Reading{Problem: fmt.Sprintf("the ID %q is not %d hexadecimal digits", o.ID, idLen), Final: true}
		case e.refused[o.ID].Final:
			refused[o.ID] = e.refused[o.ID]
		case present[o.ID]:
			kept = append(kept, o)
		case o.Action == rule.SYNProxy && e.kernel.translates(o.Match):
			refused[o.ID] = defend.Reading{Problem: "this machine redirects the port with NAT, which a SYN proxy would break", Final: true}
		default:
			fresh = append(fresh, o)
		}
	}
	e.refused = refused
	return kept, fresh
}

// install adds fresh to kept, by halves if they are too many or the kernel refuses one. It returns what is installed.
func (e *enforcer) install(ctx context.Context, kept, fresh []defend.Order) ([]defend.Order, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if len(fresh) == 0 {
		// The second try is for a race with another program, and the last for whatever it has left in the way.
		for range 2 {
			if e.converge(kept, false) == nil {
				return kept, nil
			}
		}
		return kept, e.converge(kept, true)
	}
	if len(fresh) == 1 || size(fresh) <= transactionBytes {
		all := slices.Concat(kept, fresh)
		if e.converge(all, false) == nil {
			return all, nil
		}
	}
	if len(fresh) > 1 {
		kept, err := e.install(ctx, kept, fresh[:len(fresh)/2])
		if err != nil {
			return nil, err
		}
		return e.install(ctx, kept, fresh[len(fresh)/2:])
	}
	// The order is at fault only if all is well without it.
	if _, err := e.install(ctx, kept, nil); err != nil {
		return nil, err
	}
	all := slices.Concat(kept, fresh)
	if err := e.converge(all, false); err != nil {
		e.refused[fresh[0].ID] = refusal(fresh[0].Action, err)
		return kept, nil
	}
	return all, nil
}

// size estimates the bytes that the orders take in a transaction.
func size(orders []defend.Order) (n int) {
	for i := range orders {
		o := &orders[i]
		n += 1000 + 80*(len(o.Sources)+len(o.Except)+len(o.SrcPorts)+len(o.DstPorts)+len(o.Length)+len(o.Window))
	}
	return n
}

func refusal(action rule.Action, err error) defend.Reading {
	// ENOENT is the kernel's word for an expression that it does not know.
	if action == rule.SYNProxy && (errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EOPNOTSUPP)) {
		return defend.Reading{Problem: "this kernel has no SYN proxy for nftables (CONFIG_NFT_SYNPROXY and CONFIG_NFT_CT)", Final: true}
	}
	return defend.Reading{Problem: err.Error(), Final: errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EINVAL)}
}

// converge makes the table hold exactly these orders, in one transaction, and reads it back.
func (e *enforcer) converge(orders []defend.Order, anew bool) error {
	if err := e.refresh(false); err != nil {
		return err
	}
	want := newLayout(orders, e.spared, e.linger)
	anew = anew || e.have.unsound(want)
	if err := e.kernel.change(e.have, want, anew); err != nil {
		return fmt.Errorf("change nftables: %w", err)
	}
	if anew {
		e.have = &snapshot{} // handles start again
	}
	e.want = want
	if err := e.refresh(false); err != nil {
		return err
	}
	if lacking := e.have.lacking(want); len(lacking) > 0 {
		return fmt.Errorf("nftables lacks %d rules that it has just accepted", len(lacking))
	}
	return nil
}

// proxiedAreOver walks the table of connections, and so takes at most a hundredth of the time.
func (e *enforcer) proxiedAreOver() bool {
	began := time.Now()
	if began.Before(e.nextCensus) {
		return false
	}
	open, err := e.kernel.hasProxied()
	if err == nil && !open {
		return true
	}
	e.nextCensus = began.Add(100 * time.Since(began))
	return false
}

func (e *enforcer) Read(context.Context) (map[string]defend.Reading, error) {
	if err := e.refresh(true); err != nil {
		return nil, err
	}
	readings, lacking := map[string]defend.Reading{}, e.have.lacking(e.want)
	for _, rules := range e.have.rules {
		for _, r := range rules {
			if _, live := e.have.expires[r.name]; live && !lacking[r.name] {
				sum := readings[r.name]
				readings[r.name] = defend.Reading{Packets: sum.Packets + r.packets, Bytes: sum.Bytes + r.bytes}
			}
		}
	}
	maps.Copy(readings, e.refused)
	return readings, nil
}
