package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"time"

	"github.com/weir/weir/internal/traffic"
)

// OverlayOptions say what to lay over what. Only Base is required.
type OverlayOptions struct {
	Base   string // a capture of benign traffic
	Attack string // a capture of an attack; without one, the overlay is a view of the base

	Victim netip.Addr // the attack's target in its capture; by default, the busiest destination
	Host   netip.Addr // what Victim becomes; by default, the base's busiest destination of that IP version
	// Start is when the attack begins, after the base's first packet. Zero means half way
	// through, and a negative value means with that packet.
	Start time.Duration
	// IsAttack picks the attack's own packets among those sent to Victim, when its capture also
	// holds other traffic. The rest are left out. Nil picks them all.
	IsAttack func(*traffic.Record) bool

	Networks []netip.Prefix // own networks, which tell inbound from outbound; by default, Host alone
	Kind     string         // for the truth; by default, KindFlood
	Vectors  []string       // for the truth
	Seed     uint64         // for the view
	View
}

// Check finds what is wrong with the options, without reading the files.
func (o *OverlayOptions) Check() error {
	switch {
	case o.Base == "":
		return errors.New("an overlay needs a base capture")
	case o.Attack == "" && (o.Victim.IsValid() || o.Start != 0 || o.Kind != "" || len(o.Vectors) > 0):
		return errors.New("victim, start, kind and vectors need an attack capture")
	case o.Start > longestDuration:
		return fmt.Errorf("start %v is after %v", o.Start, longestDuration)
	case o.Kind != "" && o.Kind != KindFlood && o.Kind != KindExhaustion:
		return fmt.Errorf("unknown kind %q: want %s or %s", o.Kind, KindFlood, KindExhaustion)
	case o.Victim.IsValid() && o.Host.IsValid() && o.Victim.Unmap().Is4() != o.Host.Unmap().Is4():
		return fmt.Errorf("victim %v and host %v differ in IP version", o.Victim, o.Host)
	}
	return o.check()
}

// Overlay is one capture laid over another. Of the attack's capture it takes what was sent to
// the victim, as the attack, and what the victim sent.
type Overlay struct {
	options      OverlayOptions
	victim, host traffic.Addr
	shift        int64 // added to the attack's times
	attackBegins int64 // in its own capture
}

// NewOverlay reads the captures once, to find the addresses and times that were left open.
func NewOverlay(o OverlayOptions) (*Overlay, error) {
	if err := o.Check(); err != nil {
		return nil, err
	}
	if o.IsAttack == nil {
		o.IsAttack = func(*traffic.Record) bool { return true }
	}
	v := &Overlay{options: o}
	if o.Attack != "" {
		if err := v.findAttack(); err != nil {
			return nil, err
		}
	}
	base, err := outlineOf(o.Base, func(r *traffic.Record) bool { return o.Attack == "" || r.Dst.Is4() == v.victim.Is4() })
	if err != nil {
		return nil, err
	}
	if !base.found {
		return nil, fmt.Errorf("%s holds no IP packets, or none of the attack's IP version", o.Base)
	}
	if v.host = base.busiest; o.Host.IsValid() {
		v.host = traffic.AddrFrom(o.Host)
	}
	if len(o.Networks) == 0 {
		v.options.Networks = []netip.Prefix{hostPrefix(v.host)}
	}
	v.shift = base.first + max(0, cmp.Or(int64(o.Start), (base.last-base.first)/2)) - v.attackBegins
	return v, nil
}

func (v *Overlay) findAttack() error {
	o := &v.options
	if !o.Victim.IsValid() {
		all, err := outlineOf(o.Attack, func(r *traffic.Record) bool {
			return o.IsAttack(r) && (!o.Host.IsValid() || r.Dst.Is4() == o.Host.Unmap().Is4())
		})
		if err != nil {
			return err
		}
		if !all.found {
			return fmt.Errorf("%s holds no IP packets, or none of the host's IP version", o.Attack)
		}
		o.Victim = all.busiest.Netip()
	}
	v.victim = traffic.AddrFrom(o.Victim)
	attack, err := outlineOf(o.Attack, v.isAttack)
	if err == nil && !attack.found {
		err = fmt.Errorf("%s holds no packets to %v", o.Attack, o.Victim)
	}
	v.attackBegins = attack.first
	return err
}

func (v *Overlay) isAttack(r *traffic.Record) bool { return r.Dst == v.victim && v.options.IsAttack(r) }

// Host returns the address in the base at which the attack is aimed.
func (v *Overlay) Host() netip.Addr { return v.host.Netip() }

// Play yields the frames of a part, until yield returns false, and returns the truth about those
// it reached. They are in time order if each capture is.
func (v *Overlay) Play(only Part, yield func(Frame) bool) (Truth, error) {
	seen := v.witness(only)
	if err := v.merge(&seen.truth.Warnings, func(f Frame) bool { return !seen.admit(f) || yield(f) }); err != nil {
		return Truth{}, err
	}
	return seen.testify(), nil
}

// WritePcap writes the frames of a part as a pcap file.
func (v *Overlay) WritePcap(w io.Writer, only Part) (Truth, error) {
	return writePcap(w, v.options.View, func(yield func(Frame) bool) (Truth, error) { return v.Play(only, yield) })
}

func (v *Overlay) witness(only Part) *witness {
	o := &v.options
	return newWitness(
		Truth{Name: "overlay", Seed: o.Seed, Networks: slices.Clone(o.Networks), View: o.View, Part: only},
		Attack{Kind: cmp.Or(o.Kind, KindFlood), Target: hostPrefix(v.host), Vectors: append([]string{}, o.Vectors...)})
}

func (v *Overlay) merge(warnings *[]string, yield func(Frame) bool) (err error) {
	finish := func(r *recording) {
		*warnings = append(*warnings, r.reader.Totals().Warnings...)
		err = errors.Join(err, r.close())
	}
	base, err := openRecording(v.options.Base)
	if err != nil {
		return err
	}
	defer finish(base)
	var attack *recording
	if v.options.Attack != "" {
		if attack, err = openRecording(v.options.Attack); err != nil {
			return err
		}
		defer finish(attack)
	}

	out := newReframer(&v.options)
	moreBase, moreAttack := base.next(), attack != nil && v.nextOfAttack(attack)
	for moreBase || moreAttack {
		var f Frame
		var seen bool
		if moreBase && (!moreAttack || base.frame.Time <= attack.frame.Time) {
			f, seen = out.reframe(base, nil)
			moreBase = base.next()
		} else {
			f, seen = out.reframe(attack, v)
			moreAttack = v.nextOfAttack(attack)
		}
		if seen && !yield(f) {
			break
		}
	}
	return nil
}

// nextOfAttack moves to the next frame that is laid over the base, and shifts its time.
func (v *Overlay) nextOfAttack(r *recording) bool {
	for r.next() {
		if r.record == nil || r.frame.Time < v.attackBegins || r.record.Has(traffic.MarkIPv6) == v.victim.Is4() {
			continue
		}
		if v.isAttack(r.record) || r.record.Src == v.victim && r.record.Dst != v.victim {
			r.frame.Time += v.shift
			return true
		}
	}
	return false
}

// reframer puts recorded packets into plain Ethernet, and applies the view.
type reframer struct {
	lens
	networks []netip.Prefix
	openers  *openers
	data     []byte
}

func newReframer(o *OverlayOptions) *reframer {
	return &reframer{lens: newLens(o.View, o.Seed), networks: o.Networks, openers: new(openers)}
}

// reframe returns the recording's frame, if the view shows it. It is moved to the overlay's
// host if one is given.
func (e *reframer) reframe(r *recording, moved *Overlay) (Frame, bool) {
	f := Frame{Time: r.frame.Time - r.frame.Time%int64(time.Microsecond)}
	p, kept := packet{inbound: true}, r.frame.Data
	e.data = e.data[:0]
	if rec := r.record; rec != nil {
		kept = r.ip()
		p = packet{src: rec.Src, dst: rec.Dst, srcPort: rec.SrcPort, dstPort: rec.DstPort, proto: rec.Proto, flags: rec.TCPFlags}
		if moved != nil {
			readdress(kept, rec, moved.victim, moved.host)
			if f.Attack = p.dst == moved.victim; f.Attack {
				p.dst = moved.host
			} else {
				p.src = moved.host
			}
		}
		p.inbound = slices.ContainsFunc(e.networks, func(own netip.Prefix) bool { return own.Contains(p.dst.Netip()) })
		p.reply = e.openers.isReply(&p) && !f.Attack
		e.data = appendEthernet(e.data, p.inbound, !rec.Has(traffic.MarkIPv6))
	} else if r.frame.Link != traffic.LinkEthernet {
		return f, false
	}
	e.data = append(e.data, kept...)
	f.Data = e.snap(e.data)
	f.WireLen = len(e.data) + max(0, int(r.frame.WireLen)-len(r.frame.Data))
	return f, e.sees(&p) && e.dice.misses(e.Sample) == 0
}
