package agent

import (
	"github.com/weir/weir/internal/detect/judge"
	"github.com/weir/weir/internal/rule"
)

// defender mines the rules that would stop each attack, and proposes them.
type defender struct{ shell }

func newDefender(s shell) *defender {
	d := &defender{s}
	askRules.Serve(d.inbox, func(job miningJob) (values []rule.Rule, err error) {
		rules := judge.Rules(job.Problem)
		d.Count("rules_proposed", uint64(len(rules)))
		for _, r := range rules {
			values = append(values, r.Value)
		}
		return values, proposals.Publish(d.bus, proposal{job.Key, rules})
	})
	return d
}

func (d *defender) run() error { return d.serve() }
