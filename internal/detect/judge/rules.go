package judge

import (
	"slices"
	"strings"

	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/rule/mine"
	"github.com/weir/weir/internal/traffic"
)

// maxUnmined is how many ended incidents may wait for their rules. The longer they wait, the more
// ordinary traffic there is to check the rules against.
const maxUnmined = 8

// unmined is an incident, with what it takes to mine its rules.
type unmined struct {
	*dossier
	attack, vindicated []sample
	place              int // in Judge.closed
}

// mineAllBut gives the oldest waiting incidents their rules.
func (j *Judge) mineAllBut(latest int) {
	for len(j.unmined) > latest {
		u := j.unmined[0]
		j.closed[u.place].Rules = Rules(j.problem(u, maxLegitimate))
		j.unmined = slices.Delete(j.unmined, 0, 1)
	}
}

// problem gathers the miner's samples, with at most that many of each legitimate kind.
func (j *Judge) problem(u unmined, legitimate int) mine.Problem {
	d, attack, vindicated := u.dossier, u.attack, u.vindicated
	problem := mine.Problem{Target: d.target, Culprits: d.senders.culprits(), Wary: j.following && !d.remote}
	var packets, usual float64
	for _, s := range d.strands {
		packets, usual = packets+s.packets, usual+s.usual
	}
	problem.Lookalikes = min(max(usual-float64(len(vindicated))*d.samples.weight, 0)/packets, 0.9)
	problem.Attack = make([]traffic.Sample, 0, len(attack))
	for _, s := range attack {
		problem.Attack = append(problem.Attack, s.Sample)
	}
	for _, s := range vindicated {
		problem.Bystanders = append(problem.Bystanders, s.Sample)
	}
	j.addLegitimate(&problem, d)
	problem.Peacetime, problem.Bystanders = thinned(problem.Peacetime, legitimate), thinned(problem.Bystanders, legitimate)
	return problem
}

// Rules mines the filters for an attack, in all their forms.
func Rules(problem mine.Problem) []incident.Rule {
	var rules []incident.Rule
	for _, p := range mine.Rules(problem) {
		flowSpec, _ := p.Rule.FlowSpec() // the miner's note names a term that FlowSpec lacks
		note := p.Note
		if problem.Attack[0].Has(traffic.MarkTunnelled) {
			note = strings.TrimSpace(note + " The attack came inside a tunnel: apply the rule where the tunnel ends.")
		}
		rules = append(rules, incident.Rule{
			Value: p.Rule, SourcesProven: p.SourcesProven, ID: p.Rule.ID(), Action: p.Rule.Action.String(), LimitPPS: p.Rule.LimitPPS, Description: p.Rule.String(),
			Tcpdump: p.Rule.Tcpdump(p.Framing), Nftables: p.Rule.Nftables(), FlowSpec: flowSpec,
			AttackShare: rounded(p.AttackShare), Collateral: p.Collateral, CollateralIsBound: p.CollateralIsBound, Note: note,
		})
	}
	return rules
}
