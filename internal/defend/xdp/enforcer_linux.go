package xdp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/cilium/ebpf"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/rule"
)

type enforcer struct {
	cfg     Config
	links   links
	program *program
	*sampler

	installed installed
	lastSlot  uint32
	refused   map[string]defend.Reading
	ingress   map[string]string // by order
	detached  map[string]error  // by interface: why Apply could not attach the program
}

// Open attaches the program, or adopts the one that an earlier process left, with its orders.
// The enforcer is also a defend.Reporter.
func Open(cfg Config) (defend.Enforcer, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	if len(cfg.Interfaces) == 0 {
		return nil, errors.New("XDP needs at least one interface")
	}
	ls, err := dialLinks()
	if err != nil {
		return nil, err
	}
	e := &enforcer{cfg: cfg, links: ls, refused: map[string]defend.Reading{}, ingress: map[string]string{}, detached: map[string]error{}}
	if err := e.open(); err != nil {
		e.Close()
		return nil, explain(err)
	}
	return e, nil
}

func (e *enforcer) open() (err error) {
	var found []link
	var left ebpf.ProgramID
	for _, name := range e.cfg.Interfaces {
		l, err := e.links.named(name)
		if err != nil {
			return err
		}
		if owner, err := l.ours(); err != nil {
			return err
		} else if owner == programName() {
			left = cmp.Or(left, l.program)
		}
		found = append(found, l)
	}
	if left != 0 {
		e.program, err = adoptProgram(left)
	} else if e.program, err = loadProgram(); err == nil {
		err = e.program.swap(newTable(bpfHeader{Seed: rand.Uint64()}, nil))
	}
	if err != nil {
		return err
	}
	if err := e.readBack(); err != nil {
		return err
	}
	if e.sampler, err = newSampler(e.program, left != 0); err != nil {
		return err
	}
	for _, l := range found {
		if l.program != 0 {
			if slices.Contains(modeFlags[e.cfg.Mode], l.mode) {
				continue // another version's rules stay in force until Apply has the new ones ready
			}
			if err := e.links.detach(l); err != nil {
				return err
			}
			l.program = 0
		}
		if err := e.links.attach(l, e.program, e.cfg.Mode); err != nil {
			return err
		}
	}
	return e.detachAllBut(found)
}

func (e *enforcer) detachAllBut(kept []link) error {
	all, err := e.links.all()
	for _, l := range all {
		if l.program == e.program.id && !slices.ContainsFunc(kept, func(k link) bool { return k.index == l.index }) {
			err = errors.Join(err, e.links.detach(l))
		}
	}
	return err
}

func (e *enforcer) Traits() defend.Traits {
	return defend.Traits{Name: defend.XDP, Actions: []rule.Action{rule.Drop, rule.RateLimit}, Drops: defend.Reported, MaxRules: e.cfg.MaxRules}
}

func (e *enforcer) Check(r rule.Rule) error {
	if !r.Filters() {
		return fmt.Errorf("XDP has no action %s", r.Action)
	}
	if r.Ingress != "" && !slices.Contains(e.cfg.Interfaces, r.Ingress) {
		return fmt.Errorf("XDP is not attached to %s", r.Ingress)
	}
	_, err := compile(r)
	return err
}

func (e *enforcer) Apply(_ context.Context, plan defend.Plan) error {
	clear(e.detached)
	indexes, bare := map[string]uint32{}, map[string]link{}
	for _, name := range e.cfg.Interfaces {
		l, err := e.links.named(name)
		if indexes[name] = l.index; err == nil && l.program != e.program.id {
			bare[name] = l
		}
	}
	if err := e.install(plan, indexes); err != nil {
		return fmt.Errorf("install XDP rules: %w", explain(err))
	}
	for name, l := range bare {
		e.detached[name] = e.links.attach(l, e.program, e.cfg.Mode)
	}
	clear(e.ingress)
	for _, o := range plan.Orders {
		e.ingress[o.ID] = o.Ingress
	}
	return nil
}

func (e *enforcer) Read(context.Context) (map[string]defend.Reading, error) {
	readings, err := e.inForce()
	if err != nil {
		return nil, fmt.Errorf("read XDP rules: %w", err)
	}
	for i := 0; len(readings) > 0 && i < len(e.cfg.Interfaces); i++ {
		name := e.cfg.Interfaces[i]
		l, problem := e.links.named(name)
		if problem == nil && l.program != e.program.id {
			problem = cmp.Or(e.detached[name], fmt.Errorf("the XDP program is not attached to %s", name))
		}
		for id, r := range readings {
			if problem != nil && cmp.Or(e.ingress[id], name) == name {
				r.Problem = problem.Error()
				readings[id] = r
			}
		}
	}
	maps.Copy(readings, e.refused)
	return readings, nil
}

// inForce returns the counts of the table's orders that have not expired.
func (e *enforcer) inForce() (map[string]defend.Reading, error) {
	if err := e.readBack(); err != nil {
		return nil, err
	}
	readings, now := map[string]defend.Reading{}, uint64(sinceBoot())
	for id, p := range e.installed.orders {
		var expires uint64
		if err := e.program.Expiries.Lookup(p.slot, &expires); err != nil {
			return nil, err
		}
		packets, bytes, err := e.program.total(p.slot)
		if err != nil {
			return nil, err
		}
		if expires > now {
			readings[id] = defend.Reading{Packets: packets - p.packets, Bytes: bytes - p.bytes}
		}
	}
	return readings, nil
}

// Close detaches the program only if no order is in force.
func (e *enforcer) Close() (err error) {
	if e.sampler != nil {
		err = e.close()
	}
	if e.program != nil {
		orders, unread := e.inForce()
		if unread == nil && len(orders) == 0 {
			err = errors.Join(err, e.detachAllBut(nil))
		}
		err = errors.Join(err, unread, e.program.Close())
	}
	return errors.Join(err, e.links.Close())
}
