package api

import (
	"context"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/netip"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/store"
)

const captureType = "application/x-pcapng"

// IncidentPage is a page of incidents. Next is the cursor of the next one, if there is one.
type IncidentPage struct {
	Incidents []incident.Incident `json:"incidents" nullable:"false"`
	Next      string              `json:"next,omitempty"`
}

// Judgement is an operator's verdict.
type Judgement struct {
	Verdict incident.Verdict `json:"verdict" enum:"attack,false-alarm"`
	Note    string           `json:"note,omitempty" maxLength:"1000" doc:"For the audit trail"`
}

// Filters are the parameters that choose incidents. Huma reads an embedded struct only if it is exported.
type Filters struct {
	ID       string    `query:"id" maxLength:"100" doc:"How the id begins"`
	State    string    `query:"state" enum:"active,ended,merged,withdrawn,all" doc:"By default, active and ended"`
	Severity string    `query:"severity" enum:"attack,notice"`
	Verdict  string    `query:"verdict" enum:"attack,false-alarm,none"`
	Target   string    `query:"target" maxLength:"100" doc:"An address or prefix that the target overlaps"`
	Group    string    `query:"group" maxLength:"200"`
	Vector   string    `query:"vector" maxLength:"200"`
	Since    time.Time `query:"since" doc:"Only incidents that went on at or after this time"`
	Until    time.Time `query:"until" doc:"Only incidents that began before this time"`
}

// within returns the filter, narrowed to what the caller may see.
func (f *Filters) within(who caller) (store.Filter, error) {
	group, err := who.narrow(f.Group)
	if err != nil {
		return store.Filter{}, err
	}
	target, err := parseTarget(f.Target)
	return store.Filter{
		IDPrefix: f.ID, State: incident.State(f.State), Severity: incident.Severity(f.Severity), Verdict: incident.Verdict(f.Verdict),
		Target: target, Group: group, Vector: f.Vector, Since: f.Since, Until: f.Until,
	}, err
}

func parseTarget(text string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(text); err == nil {
		addr = addr.Unmap()
		return addr.Prefix(addr.BitLen())
	}
	p, err := netip.ParsePrefix(text)
	if err != nil && text != "" {
		return p, huma.Error422UnprocessableEntity(fmt.Sprintf("target %q is neither an address nor a prefix", text))
	}
	return p.Masked(), nil
}

type incidentID struct {
	ID string `path:"id" maxLength:"100"`
}

func (s *server) routeIncidents() {
	route(s, operation{"list-incidents", http.MethodGet, "/incidents", store.GroupOnly, "List incidents, the latest start first"}, s.listIncidents)
	route(s, operation{"get-incident", http.MethodGet, "/incidents/{id}", store.GroupOnly, "Get an incident"}, s.getIncident)
	route(s, operation{"put-verdict", http.MethodPut, "/incidents/{id}/verdict", store.Admin, "Say what an incident was"}, s.putVerdict)
	op := route(s, operation{"get-capture", http.MethodGet, "/incidents/{id}/capture", store.GroupOnly, "Download an incident's evidence capture"}, s.getCapture)
	op.Responses["200"].Content = map[string]*huma.MediaType{captureType: {Schema: &huma.Schema{Type: huma.TypeString, Format: "binary"}}}
}

func (s *server) listIncidents(ctx context.Context, in *struct {
	Filters
	Cursor string `query:"cursor" maxLength:"200" doc:"The previous page's next"`
	Limit  int    `query:"limit" minimum:"1" maximum:"500" default:"100"`
},
) (*reply[IncidentPage], error) {
	filter, err := in.within(callerOf(ctx))
	if err != nil {
		return nil, err
	}
	page, next, err := s.store.Incidents(ctx, filter, in.Cursor, in.Limit)
	for i := range page {
		fillLists(&page[i])
	}
	return &reply[IncidentPage]{IncidentPage{page, next}}, err
}

func fillLists(inc *incident.Incident) {
	inc.Vectors, inc.Patterns, inc.Ports = listed(inc.Vectors), listed(inc.Patterns), listed(inc.Ports)
	inc.TopSources, inc.Evidence, inc.Rules = listed(inc.TopSources), listed(inc.Evidence), listed(inc.Rules)
	inc.Timeline.PPS = listed(inc.Timeline.PPS)
	if inc.Defence != nil && inc.Defence.Measures == nil {
		filled := *inc.Defence // an event's is shared with other readers
		filled.Measures, inc.Defence = []incident.Measure{}, &filled
	}
}

func (s *server) getIncident(ctx context.Context, in *incidentID) (*reply[incident.Incident], error) {
	inc, err := s.store.Incident(ctx, in.ID)
	if err == nil && !callerOf(ctx).sees(&inc) {
		err = huma.Error403Forbidden("this token sees only the group " + callerOf(ctx).Group)
	}
	fillLists(&inc)
	return &reply[incident.Incident]{inc}, err
}

func (s *server) putVerdict(ctx context.Context, in *struct {
	ID   string `path:"id" maxLength:"100"`
	Body Judgement
},
) (*reply[incident.Incident], error) {
	if err := s.store.Judge(ctx, callerOf(ctx).Name, in.ID, in.Body.Verdict, in.Body.Note); err != nil {
		return nil, err
	}
	s.daemon.Judged(context.WithoutCancel(ctx), in.ID)
	return s.getIncident(ctx, &incidentID{in.ID})
}

func (s *server) getCapture(ctx context.Context, in *incidentID) (*huma.StreamResponse, error) {
	if _, err := s.getIncident(ctx, in); err != nil {
		return nil, err
	}
	capture, size, err := s.store.Capture(ctx, in.ID)
	return &huma.StreamResponse{Body: func(out huma.Context) {
		out.SetHeader("Content-Type", captureType)
		out.SetHeader("Content-Length", strconv.FormatInt(size, 10))
		out.SetHeader("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": "weir-" + in.ID + ".pcapng"}))
		_, _ = io.CopyN(out.BodyWriter(), capture, size) // the length tells a client that it got too little
	}}, err
}
