package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

const (
	// AlreadyRunning as Start, like any negative value, means that the capture begins in mid-attack.
	AlreadyRunning time.Duration = -1
	// NoBackground as Background, like any negative value, leaves out the benign traffic.
	NoBackground = -1
)

// Options shape a scenario. Zero values mean the scenario's defaults.
//
// Rates are those on the wire, before sampling. Default rates are multiplied by Sample, so that
// a sampled scenario is a busier network and not an empty file.
type Options struct {
	Seed       uint64
	IPv6       bool
	Duration   time.Duration // of the whole capture
	Start      time.Duration // when the attack or surge begins
	Length     time.Duration // how long it lasts; by default, to the end of the capture
	Rate       float64       // the attack's own packets/s at its peak, or the surge's
	Background float64       // benign packets/s, both directions together
	FixedTuple bool          // flood from one address and port to one address and port
	Packets    int           // stop after so many; 5,000,000 for a benchmark

	Sample       int     // keep 1 packet in Sample, at random
	InboundOnly  bool    // keep only what enters the own networks
	ReplyLoss    float64 // share to lose of what the answering side of a conversation sends
	OutboundLoss float64 // share to lose of what leaves the own networks
	LossByFlow   bool    // lose whole flows' packets, as asymmetric routing does
	SnapLen      int     // keep at most so many bytes of a frame
}

const (
	longestDuration  = 7 * 24 * time.Hour
	benchmarkPackets = 5_000_000
	thinnestSample   = 1 << 16
	// Packets are planned a session ahead, so memory grows with the rate that is kept.
	highestKeptRate    = 2e6
	highestRate        = 1e9
	highestHoldingRate = 50_000
)

func (o Options) view() View {
	return View{o.Sample, o.InboundOnly, o.ReplyLoss, o.OutboundLoss, o.LossByFlow, o.SnapLen}
}

// check finds what is wrong with the options as given.
func (r *recipe) check(o Options) error {
	switch {
	case o.Duration < 0 || o.Length < 0 || max(o.Duration, o.Length, o.Start) > longestDuration:
		return fmt.Errorf("duration, start and length must be between 0 and %v", longestDuration)
	case o.Duration > 0 && o.Start >= o.Duration:
		return fmt.Errorf("start %v is not before the end at %v", o.Start, o.Duration)
	case o.Packets < 0:
		return fmt.Errorf("packets is %d, below 0", o.Packets)
	case !r.Attack && !r.Surge && (o.Rate != 0 || o.Start != 0 || o.Length != 0):
		return errors.New("it has no attack or surge for rate, start or length to shape; set background or duration")
	case !r.Attack && !r.Surge && o.Background < 0:
		return errors.New("it is nothing but background")
	case r.Benchmark && (o.IPv6 || o.Start > 0 || r.Attack && o.Background > 0):
		return errors.New("a benchmark has its own IP versions, and no peacetime")
	case o.FixedTuple && !r.FixedTuple:
		return errors.New("it cannot be sent on one five-tuple")
	}
	return o.view().check()
}

// resolve fills in the defaults.
func (r *recipe) resolve(o Options) (Options, error) {
	if err := r.check(o); err != nil {
		return o, err
	}
	sample := float64(max(1, o.Sample))
	o.Background = max(0, cmp.Or(o.Background, r.background*sample))
	switch {
	case o.Rate != 0:
	case r.Surge:
		o.Rate = 100 * cmp.Or(o.Background, r.background*sample)
	case r.holding:
		o.Rate = r.rate // a server has no more connections to lose for being sampled
	case r.Attack:
		o.Rate = sample * cmp.Or(r.rate, float64(newDice(o.Seed, "rate").between(12_000, 20_000)))
	}
	limit := min(highestKeptRate*sample, highestRate)
	if r.holding && o.Rate > highestHoldingRate {
		return o, fmt.Errorf("rate is %v, above the %d packets/s that an exhaustion attack may have", o.Rate, highestHoldingRate)
	}
	for _, rate := range []float64{o.Rate, o.Background} {
		if !(rate == 0 || rate >= 0.01 && rate <= limit) {
			return o, fmt.Errorf("%v packets/s is not between 0.01 and %.0f", rate, limit)
		}
	}
	if r.Benchmark {
		return r.resolveBenchmark(o, sample), nil
	}
	return r.resolveTimes(o), nil
}

func (r *recipe) resolveBenchmark(o Options, sample float64) Options {
	o.IPv6, o.Start = r.ipv6, AlreadyRunning
	if o.Duration == 0 {
		o.Packets = cmp.Or(o.Packets, benchmarkPackets)
		// The count ends the run. This only has to outlast it, and to end one that a view empties.
		seconds := 10 + 4*float64(o.Packets)*sample/(o.Rate+o.Background)
		o.Duration = time.Duration(min(seconds, longestDuration.Seconds()) * float64(time.Second))
	}
	o.Length = cmp.Or(o.Length, o.Duration)
	return o
}

func (r *recipe) resolveTimes(o Options) Options {
	whole := r.peace + r.event + r.after
	if o.Start == 0 {
		o.Start = r.peace
		if o.Duration > 0 && o.Duration < whole {
			o.Start = time.Duration(float64(o.Duration) * float64(r.peace) / float64(whole))
		}
	}
	begin := max(0, o.Start)
	o.Duration = cmp.Or(o.Duration, begin+cmp.Or(o.Length, r.event)+r.after)
	if r.after > 0 {
		o.Length = cmp.Or(o.Length, r.event)
	}
	o.Length = cmp.Or(o.Length, o.Duration-begin)
	return o
}
