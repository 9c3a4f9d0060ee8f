package cli

import (
	"errors"
	"net/netip"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir/weir/internal/api"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/detect/threshold"
	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/traffic"
)

// blockJob is the rule that the flags of `weir block` describe.
type blockJob struct {
	api.Block
	protocols                   []string // what icmp means depends on the target
	synProxy, blackhole, divert bool
}

func newBlockCommand() *cobra.Command {
	j := blockJob{Block: api.Block{Rule: rule.Rule{Action: rule.Drop}, Seconds: int(time.Hour.Seconds())}}
	cmd := withDaemon(&cobra.Command{
		Use:   "block [flags] TARGET",
		Short: "Drop or limit traffic to an address or prefix, for a while",
		Long: `Drop or limit the traffic to TARGET that meets every term. With no term, that is all of it.

The rule is shown as active once its enforcer has confirmed it. A refusal exits with status 1.`,
		Example: `  weir block 192.0.2.10 --protocol udp --src-port 53,123 --except 198.51.100.53
  weir block 192.0.2.0/24 --from 203.0.113.0/24 --limit-bps 10M --for 2d`,
		Args:    cobra.ExactArgs(1),
		PreRunE: func(_ *cobra.Command, args []string) error { return j.finish(args[0]) },
	}, func(c *call) error { return applyRules(c, "/rules", j.Block) })
	j.registerTerms(cmd.Flags())
	j.registerActions(cmd.Flags())
	cmd.MarkFlagsMutuallyExclusive("limit-pps", "limit-bps", "syn-proxy", "blackhole", "divert")
	return cmd
}

// appendTo makes a flag that can be repeated.
func appendTo[S ~[]T, T any](list *S, parse func(string) (S, error)) func(string) error {
	return func(text string) error {
		more, err := parse(text)
		*list = append(*list, more...)
		return err
	}
}

func (j *blockJob) registerTerms(flags *pflag.FlagSet) {
	m := &j.Rule.Match
	flags.Func("from", "only from these `networks`", appendTo(&m.Sources, config.ParseNetworks))
	flags.Func("except", "never from these `networks`", appendTo(&m.Except, config.ParseNetworks))
	flags.StringArrayVar(&j.protocols, "protocol", nil, "only these `protocols`: tcp, udp, icmp, gre or numbers")
	flags.Func("src-port", "only from these `ports`, such as 53,1024-2048", appendTo(&m.SrcPorts, parseSet))
	flags.Func("dst-port", "only to these `ports`", appendTo(&m.DstPorts, parseSet))
	flags.Func("tcp-flags", "only with these `flags` set or, after !, clear: 'syn,!ack'; repeat it for alternatives", appendTo(&m.TCPFlags, parseTCPFlags))
	flags.Func("icmp-type", "only these ICMP `types`, as numbers", appendTo(&m.ICMPTypes, parseSet))
	flags.Func("length", "only these `lengths` of the IP packet, such as 1200-1500", appendTo(&m.Length, parseSet))
	flags.Func("ttl", "only these `TTLs` or hop limits", appendTo(&m.TTL, parseSet))
	flags.Func("fragments", "only this `kind` of fragment: any, first, later or none", func(text string) (err error) {
		m.Fragments, err = parseFragments(text)
		return err
	})
	flags.Func("ingress", "only what comes in by this `interface`", func(text string) error {
		if m.Ingress = text; text == "" { // an unset variable must not widen the rule
			return errors.New("the name is empty")
		}
		return nil
	})
}

func (j *blockJob) registerActions(flags *pflag.FlagSet) {
	limit := func(into *uint64) func(string) error {
		return func(text string) error {
			var rate threshold.Rate
			err := rate.UnmarshalText([]byte(text))
			j.Rule.Action, *into = rule.RateLimit, uint64(rate)
			return err
		}
	}
	flags.Func("limit-pps", "let this `rate` of packets a second pass, such as 5k", limit(&j.Rule.LimitPPS))
	flags.Func("limit-bps", "let this `rate` of bits a second pass, such as 100M", limit(&j.Rule.LimitBPS))
	flags.BoolVar(&j.synProxy, "syn-proxy", false, "pass on only the connections to --dst-port that finish their handshake")
	flags.BoolVar(&j.blackhole, "blackhole", false, "have all traffic to the target dropped upstream")
	flags.BoolVar(&j.divert, "divert", false, "have all traffic to the target sent through the scrubber")
	flags.StringVar(&j.Enforcer, "enforcer", "", "`name` of the enforcer (default: the first that can apply the rule)")
	flags.Func("for", "the `time` that the rule lasts, such as 90s or 7d (default 1h)", func(text string) error {
		d, ok := config.ParseDuration(text)
		if j.Seconds = int(d.Seconds()); !ok || d < time.Second || d > defend.MaxBlock {
			return errors.New("give a length of time from 1s to 30d")
		}
		return nil
	})
}

// finish completes the rule, and checks it.
func (j *blockJob) finish(target string) (err error) {
	r := &j.Rule
	if r.Dst, err = parseOneNetwork(target); err != nil {
		return err
	}
	if len(j.protocols) > 0 {
		if r.Protocols, err = parseProtocols(strings.Join(j.protocols, ","), r.Dst); err != nil {
			return err
		}
	}
	switch {
	case j.synProxy:
		if r.Action = rule.SYNProxy; len(r.Protocols) == 0 {
			r.Protocols = rule.Values(traffic.TCP)
		}
	case j.blackhole:
		r.Action = rule.Blackhole
	case j.divert:
		r.Action = rule.Divert
	}
	return r.Validate()
}

func parseOneNetwork(text string) (netip.Prefix, error) {
	networks, err := config.ParseNetworks(text)
	if err != nil {
		return netip.Prefix{}, err
	} else if len(networks) != 1 {
		return netip.Prefix{}, errors.New("give one address or prefix")
	}
	return networks[0], nil
}
