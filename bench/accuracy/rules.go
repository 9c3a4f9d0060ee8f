package accuracy

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/source/scenario"
)

// RuleScore is what an incident's printed tcpdump expressions match, as tcpdump counts it.
type RuleScore struct {
	// Attack is the share of the attack's own packets that any rule matches.
	Attack float64
	// Dropped and Limited are the shares of the legitimate packets to the target that drop rules
	// and rate limits match.
	Dropped, Limited float64
	// RateLimit is set when a rule is a rate limit.
	RateLimit bool
}

func (o *Outcome) scoreRules(inc *incident.Incident, c scenario.Capture) error {
	if inc == nil {
		return nil
	}
	if len(inc.Rules) == 0 {
		o.fault("no rule")
		return nil
	}
	score := &RuleScore{}
	var drops, limits []string
	var claimed float64
	for _, r := range inc.Rules {
		claimed += r.AttackShare
		if r.Action == rule.Drop.String() {
			drops = append(drops, "("+r.Tcpdump+")")
			continue
		}
		limits, score.RateLimit = append(limits, "("+r.Tcpdump+")"), true
		if r.Note == "" {
			o.fault("a rate limit does not say why it is not a drop")
		}
	}

	toTarget := []string{"dst net " + inc.Target.String()}
	attack, err := countMatches(c, scenario.AttackOnly, toTarget, append(limits, drops...))
	if err != nil {
		return err
	}
	legitimate, err := countMatches(c, scenario.LegitimateOnly, toTarget, drops, limits)
	if err != nil {
		return err
	}
	score.Attack = attack[1] / max(attack[0], 1)
	score.Dropped, score.Limited = legitimate[1]/max(legitimate[0], 1), legitimate[2]/max(legitimate[0], 1)
	o.Rules = score
	if score.Attack < MinAttackShare {
		o.fault("the rules match %s of the attack", incident.Percent(score.Attack))
	}
	if claimed > score.Attack+1-MinAttackShare {
		o.fault("the rules claim %s of the attack and match %s", incident.Percent(claimed), incident.Percent(score.Attack))
	}
	if score.Dropped > MaxCollateral {
		o.fault("the rules drop %s of the legitimate packets", incident.Percent(score.Dropped))
	}
	return nil
}

// countMatches returns how many packets of a part match any expression of each list.
func countMatches(c scenario.Capture, part scenario.Part, lists ...[]string) ([]float64, error) {
	pcap, err := os.CreateTemp("", "weir-score-*.pcap")
	if err != nil {
		return nil, err
	}
	defer os.Remove(pcap.Name())
	defer pcap.Close()
	if _, err := c.WritePcap(pcap, part); err != nil {
		return nil, err
	}

	counts := make([]float64, len(lists))
	for i, expressions := range lists {
		if len(expressions) == 0 {
			continue
		}
		tcpdump := exec.Command("tcpdump", "--count", "-r", pcap.Name(), strings.Join(expressions, " or "))
		var complaint bytes.Buffer
		tcpdump.Stderr = &complaint
		out, err := tcpdump.Output()
		if err == nil {
			_, err = fmt.Sscan(string(out), &counts[i])
		}
		if err != nil {
			return nil, fmt.Errorf("run tcpdump: %w: %s", err, complaint.String())
		}
	}
	return counts, nil
}
