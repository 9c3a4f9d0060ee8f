package api

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/store"
)

const (
	// maxRuleBytes has room for the most IPv6 sources and exceptions, indented.
	maxRuleBytes  = 256 << 10
	changeTimeout = 30 * time.Second
)

// RulePage is measures, and how the defence is. Next is the cursor of the next page, if there is one.
type RulePage struct {
	Status   *defend.Status     `json:"status,omitempty" doc:"Not for a group's token, nor in the history while the defender does not answer"`
	Measures []incident.Measure `json:"measures" nullable:"false"`
	Next     string             `json:"next,omitempty"`
}

// Block asks for an operator's own rule.
type Block struct {
	Rule     rule.Rule `json:"rule"`
	Seconds  int       `json:"seconds,omitempty" minimum:"1" maximum:"2592000" default:"3600" doc:"How long it lasts"`
	Enforcer string    `json:"enforcer,omitempty" maxLength:"32" doc:"By default, the first that can apply it"`
}

type ruleQuery struct {
	ID       string `query:"id" maxLength:"100" doc:"How the measure's id begins"`
	State    string `query:"state" enum:"observed,awaiting,pending,active,paused,refused,lifted,all" doc:"With this or an incident, the stored history"`
	Incident string `query:"incident" maxLength:"100" doc:"An incident's whole id"`
	Group    string `query:"group" maxLength:"200"`
	Cursor   string `query:"cursor" maxLength:"200" doc:"The previous page's next"`
	Limit    int    `query:"limit" minimum:"1" maximum:"500" default:"100" doc:"Only the history has pages"`
}

func (s *server) routeRules() {
	route(s, operation{"list-rules", http.MethodGet, "/rules", store.GroupOnly, "List the open measures, or the history, newest first"}, s.listRules)
	route(s, operation{"block", http.MethodPost, "/rules", store.Admin, "Apply a rule of your own"}, s.block,
		func(op *huma.Operation) { op.MaxBodyBytes = maxRuleBytes })

	byID := func(op operation, command defend.Command) {
		route(s, op, func(ctx context.Context, in *incidentID) (*reply[RulePage], error) {
			return s.command(ctx, defend.Request{Command: command, ID: in.ID}, in.ID, "")
		})
	}
	byID(operation{"unblock", http.MethodDelete, "/rules/{id}", store.Admin, "Lift a measure, or all of an incident's"}, defend.Unblock)
	byID(operation{"approve", http.MethodPost, "/rules/{id}/approve", store.Admin, "Approve a measure, or all of an incident's"}, defend.Grant)

	whole := func(op operation, command defend.Command) {
		route(s, op, func(ctx context.Context, _ *struct{}) (*reply[RulePage], error) {
			return s.command(ctx, defend.Request{Command: command}, "defence", "")
		})
	}
	whole(operation{"halt", http.MethodDelete, "/rules", store.Admin, "Lift every measure, and take no more automatically"}, defend.Halt)
	whole(operation{"resume", http.MethodPost, "/rules/resume", store.Admin, "Take measures again after a halt"}, defend.Resume)
}

// ask returns an answer with no null in it.
func (s *server) ask(ctx context.Context, request defend.Request, timeout time.Duration) (defend.Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	answer, err := s.daemon.Defend(ctx, request)
	if err != nil {
		return defend.Answer{}, huma.Error503ServiceUnavailable("ask the defender: " + err.Error())
	}
	answer.Measures, answer.Status.Enforcers = listed(answer.Measures), listed(answer.Status.Enforcers)
	return answer, nil
}

func (s *server) defence(ctx context.Context) (defend.Answer, error) {
	return s.ask(ctx, defend.Request{Command: defend.Show}, statusTimeout)
}

func (s *server) listRules(ctx context.Context, in *ruleQuery) (_ *reply[RulePage], err error) {
	who := callerOf(ctx)
	if in.Group, err = who.narrow(in.Group); err != nil {
		return nil, err
	}
	var page RulePage
	live, err := s.defence(ctx)
	if err == nil && who.Role != store.GroupOnly {
		page.Status = &live.Status
	}
	if in.State != "" || in.Incident != "" {
		page.Measures, page.Next, err = s.history(ctx, in, live.Measures)
		return &reply[RulePage]{page}, err
	}
	page.Measures = slices.DeleteFunc(slices.Clone(live.Measures), func(m incident.Measure) bool {
		return !strings.HasPrefix(m.ID, in.ID) || in.Group != "" && !slices.Contains(m.Groups, in.Group)
	})
	slices.SortStableFunc(page.Measures, func(a, b incident.Measure) int { return b.Created.Compare(a.Created) })
	return &reply[RulePage]{page}, err
}

// history takes the counts and expiry of the measures that are still open from live, which is fresher.
func (s *server) history(ctx context.Context, in *ruleQuery, live []incident.Measure) ([]incident.Measure, string, error) {
	filter := store.MeasureFilter{IDPrefix: in.ID, Incident: in.Incident, Group: in.Group}
	if in.State != "all" {
		filter.State = incident.MeasureState(in.State)
	}
	page, next, err := s.store.Measures(ctx, filter, in.Cursor, in.Limit)
	for i := range page {
		m := &page[i]
		if at := slices.IndexFunc(live, func(l incident.Measure) bool { return l.ID == m.ID && l.State == m.State }); at >= 0 {
			m.DroppedPackets, m.DroppedBytes, m.Expires = live[at].DroppedPackets, live[at].DroppedBytes, live[at].Expires
		}
	}
	return page, next, err
}

func (s *server) block(ctx context.Context, in *struct{ Body Block }) (*reply[RulePage], error) {
	r := &in.Body.Rule
	if err := r.Validate(); err != nil {
		reason := fmt.Sprintf("%.1000s", strings.ReplaceAll(err.Error(), "\n", "; "))
		_ = s.audit(ctx, string(defend.Block), r.Dst.String(), "refused: "+reason) // nothing changed, and the reason matters more
		return nil, huma.Error422UnprocessableEntity(reason)
	}
	request := defend.Request{Command: defend.Block, Rule: r, For: time.Duration(in.Body.Seconds) * time.Second, Enforcer: in.Body.Enforcer}
	return s.command(ctx, request, r.Dst.String(), fmt.Sprintf("; %v, for %v", r, request.For))
}

// command has the defender carry out a change, even if the caller hangs up, and audits the outcome with a suffix.
func (s *server) command(ctx context.Context, request defend.Request, subject, suffix string) (*reply[RulePage], error) {
	request.Actor = callerOf(ctx).Name
	audit := func(outcome string) error { return s.audit(ctx, string(request.Command), subject, outcome+suffix) }
	answer, err := s.ask(context.WithoutCancel(ctx), request, changeTimeout)
	switch { // a failure matters more than that it is not recorded
	case err != nil:
		_ = audit("outcome unknown: the defender did not answer")
		return nil, err
	case answer.Unknown:
		_ = audit("refused: " + answer.Refusal)
		return nil, huma.Error404NotFound(answer.Refusal)
	case answer.Refusal != "":
		_ = audit("refused: " + answer.Refusal)
		return nil, huma.Error422UnprocessableEntity(answer.Refusal)
	}
	outcome := []string{"done"}
	for _, m := range answer.Measures {
		outcome = append(outcome, m.ID+" "+string(m.State))
	}
	return &reply[RulePage]{RulePage{Status: &answer.Status, Measures: answer.Measures}}, audit(strings.Join(outcome, ", "))
}
