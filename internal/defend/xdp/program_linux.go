package xdp

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// ourName fits the program of any version of weir.
var ourName = regexp.MustCompile(`^weir_[0-9a-f]{8}$`)

// programName holds a hash of the object as its version, so a layout is never mistaken for another.
func programName() string {
	sum := sha256.Sum256(_BpfBytes)
	return fmt.Sprintf("weir_%x", sum[:4])
}

// program is the loaded program and its maps. The kernel keeps them while they are attached.
type program struct {
	*ebpf.Program
	bpfMaps
	id ebpf.ProgramID
}

func loadProgram() (*program, error) {
	spec, err := loadBpf()
	if err != nil {
		return nil, err
	}
	spec.Programs["weir"].Name = programName()
	var objects bpfObjects
	if err := spec.LoadAndAssign(&objects, nil); err != nil {
		return nil, fmt.Errorf("load the XDP program, which needs Linux 5.18 or later: %w", err)
	}
	p := &program{Program: objects.Weir, bpfMaps: objects.bpfMaps}
	info, err := p.Info()
	if err != nil {
		return nil, errors.Join(err, p.Close())
	}
	p.id, _ = info.ID()
	return p, nil
}

// adoptProgram takes over what an earlier process of this version left.
func adoptProgram(id ebpf.ProgramID) (_ *program, err error) {
	p := &program{id: id}
	defer func() {
		if err != nil {
			p.Close()
			err = fmt.Errorf("adopt XDP program %d: %w", id, err)
		}
	}()
	if p.Program, err = ebpf.NewProgramFromID(id); err != nil {
		return nil, err
	}
	info, err := p.Info()
	if err != nil {
		return nil, err
	}
	missing := map[string]**ebpf.Map{
		"tables": &p.Tables, "expiries": &p.Expiries, "budgets": &p.Budgets, "tallies": &p.Tallies, "samples": &p.Samples,
	}
	ids, _ := info.MapIDs()
	for _, id := range ids {
		m, err := ebpf.NewMapFromID(id)
		if err != nil {
			return nil, err
		}
		if info, err := m.Info(); err == nil && missing[info.Name] != nil {
			*missing[info.Name] = m
			delete(missing, info.Name)
		} else {
			m.Close()
		}
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("%d of its maps are missing", len(missing))
	}
	return p, nil
}

func (p *program) Close() error { return errors.Join(p.Program.Close(), p.bpfMaps.Close()) }

// counts returns a slot's tally on each CPU.
func (p *program) counts(slot uint32) (perCPU []bpfTally, err error) {
	err = p.Tallies.Lookup(slot, &perCPU)
	return perCPU, err
}

func (p *program) total(slot uint32) (packets, bytes uint64, err error) {
	perCPU, err := p.counts(slot)
	for _, t := range perCPU {
		packets, bytes = packets+t.Packets, bytes+t.Bytes
	}
	return packets, bytes, err
}

func nameOf(id ebpf.ProgramID) (string, error) {
	p, err := ebpf.NewProgramFromID(id)
	if err != nil {
		return "", fmt.Errorf("look at XDP program %d: %w", id, err)
	}
	defer p.Close()
	info, err := p.Info()
	if err != nil {
		return "", err
	}
	return info.Name, nil
}

// sinceBoot reads the program's clock.
func sinceBoot() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // it fails only for an unknown clock
	return time.Duration(now.Nano())
}
