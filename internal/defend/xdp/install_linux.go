package xdp

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/rule"
)

// installed is what the kernel's table says. All that a restart needs is in there, so a process
// may die between any two steps.
type installed struct {
	table  ebpf.MapID
	header bpfHeader
	orders map[string]place
}

// place is an order's slot, and what that had counted before. Tallies are never cleared.
type place struct {
	slot           uint32
	packets, bytes uint64
}

// readBack brings e.installed up to date.
func (e *enforcer) readBack() error {
	var id ebpf.MapID
	if err := e.program.Tables.Lookup(uint32(0), (*uint32)(&id)); err != nil || id == e.installed.table {
		return err
	}
	cells, err := ebpf.NewMapFromID(id)
	if err != nil {
		return err
	}
	defer cells.Close()
	var c cell
	if err := cells.Lookup(uint32(0), &c); err != nil {
		return err
	}
	found := installed{id, *as[bpfHeader](&c), map[string]place{}}
	for i := range found.header.Orders {
		if err := cells.Lookup(1+i, &c); err != nil {
			return err
		}
		r := as[bpfRule](&c)
		found.orders[unix.ByteSliceToString(r.Id[:])] = place{r.Slot, r.PacketsBefore, r.BytesBefore}
	}
	e.installed = found
	return nil
}

// swap puts a table in force. The kernel returns once no packet is still using the old one.
func (p *program) swap(t table) error {
	cells, err := ebpf.NewMap(&ebpf.MapSpec{
		Name: "weir_table", Type: ebpf.Array, KeySize: 4, ValueSize: uint32(8 * len(cell{})), MaxEntries: maxCells,
	})
	if err != nil {
		return err
	}
	defer cells.Close()
	for i := range t {
		if err := cells.Put(uint32(i), &t[i]); err != nil {
			return err
		}
	}
	return p.Tables.Put(uint32(0), cells)
}

// install makes a new table only if more than the expiries has changed.
func (e *enforcer) install(plan defend.Plan, indexes map[string]uint32) error {
	if err := e.readBack(); err != nil {
		return err
	}
	orders := e.admit(plan)
	digest := sha256.New()
	if err := json.NewEncoder(digest).Encode([]any{plan.Spared, indexes}); err != nil {
		return err
	}
	for _, o := range orders {
		fmt.Fprintln(digest, o.ID)
		if p, ok := e.installed.orders[o.ID]; ok {
			if err := e.expire(p.slot, o.Expires); err != nil {
				return err
			}
		}
	}
	header := bpfHeader{Seed: e.installed.header.Seed, Orders: uint32(len(orders)), Digest: [sha256.Size]byte(digest.Sum(nil))}
	if header.Digest == e.installed.header.Digest {
		return nil
	}

	filters, err := e.place(orders, indexes)
	if err != nil {
		return err
	}
	for i, m := range plan.Spared {
		compiled, err := compile(rule.Rule{Match: m})
		if err != nil {
			return fmt.Errorf("spare %v: %w", m, err)
		}
		filters = append(filters, filter{&plan.Spared[i], compiled, true})
	}
	if err := e.program.swap(newTable(header, filters)); err != nil {
		return err
	}
	return e.readBack()
}

// admit returns the orders that there is room for, and notes why the others are left out.
// Those in force keep their room.
func (e *enforcer) admit(plan defend.Plan) (admitted []defend.Order) {
	clear(e.refused)
	orders := plan.Orders
	count, cells := 0, 1+2*treeCells(e.cfg.MaxRules+len(plan.Spared)) // the header and the destinations
	for i := range plan.Spared {
		cells += cellsOf(&plan.Spared[i])
	}
	for _, inForce := range []bool{true, false} {
		for _, o := range orders {
			if _, ok := e.installed.orders[o.ID]; ok != inForce {
				continue
			}
			if err := e.Check(o.Rule); err != nil {
				e.refused[o.ID] = defend.Reading{Problem: err.Error(), Final: true}
			} else if count == e.cfg.MaxRules {
				e.refused[o.ID] = defend.Reading{Problem: fmt.Sprintf("XDP already holds its %d rules", count)}
			} else if size := cellsOf(&o.Match); cells+size > maxCells {
				e.refused[o.ID] = defend.Reading{Problem: "the XDP table is full of sources and spares"}
			} else {
				count, cells = count+1, cells+size
			}
		}
	}
	for _, o := range orders {
		if _, out := e.refused[o.ID]; !out {
			admitted = append(admitted, o)
		}
	}
	return admitted
}

// place compiles the orders, and gives each new one a slot that the table in force does not use.
func (e *enforcer) place(orders []defend.Order, indexes map[string]uint32) ([]filter, error) {
	taken := map[uint32]bool{}
	for _, p := range e.installed.orders {
		taken[p.slot] = true
	}
	filters := make([]filter, len(orders))
	for i, o := range orders {
		r, err := compile(o.Rule)
		if err != nil {
			return nil, err
		}
		p, ok := e.installed.orders[o.ID]
		if !ok {
			// Slots are used in turn, so that the samples of an order that is gone are long since read.
			for ok = true; ok; ok = taken[e.lastSlot] {
				e.lastSlot = (e.lastSlot + 1) % e.program.Expiries.MaxEntries()
			}
			if p, err = e.prepare(e.lastSlot, o.Expires); err != nil {
				return nil, err
			}
		}
		r.Slot, r.PacketsBefore, r.BytesBefore = p.slot, p.packets, p.bytes
		copy(r.Id[:], o.ID)
		if r.Ifindex = indexes[o.Ingress]; o.Ingress != "" && r.Ifindex == 0 {
			r.Ifindex = math.MaxUint32 // the interface is gone
		}
		filters[i] = filter{Match: &orders[i].Match, compiled: r}
	}
	return filters, nil
}

func (e *enforcer) prepare(slot uint32, expires time.Time) (p place, err error) {
	p.slot = slot
	if p.packets, p.bytes, err = e.program.total(slot); err != nil {
		return p, err
	}
	if err := e.program.Budgets.Put(slot, &bpfBudget{}); err != nil {
		return p, err
	}
	return p, e.expire(slot, expires)
}

func (e *enforcer) expire(slot uint32, at time.Time) error {
	return e.program.Expiries.Put(slot, uint64(sinceBoot())+uint64(max(0, time.Until(at))))
}
