package api

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weir/weir/internal/agent/roster"
	"github.com/weir/weir/internal/store"
)

const statusTimeout = 5 * time.Second

type agentList struct {
	Agents []roster.Report `json:"agents" nullable:"false"`
}

func (s *server) routeStatus() {
	route(s, operation{"get-status", http.MethodGet, "/status", store.ReadOnly, "Get the state of the daemon"},
		func(ctx context.Context, _ *struct{}) (*reply[roster.Status], error) {
			status, err := s.status(ctx)
			return &reply[roster.Status]{status}, err
		})
	route(s, operation{"list-agents", http.MethodGet, "/agents", store.ReadOnly, "List the agents and their health"},
		func(ctx context.Context, _ *struct{}) (*reply[agentList], error) {
			status, err := s.status(ctx)
			return &reply[agentList]{agentList{status.Agents}}, err
		})
}

// status returns the daemon's status with no null in it.
func (s *server) status(ctx context.Context) (roster.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	status, err := s.daemon.Status(ctx)
	if err != nil {
		return status, huma.Error503ServiceUnavailable("get the status: " + err.Error())
	}
	status.Interfaces, status.Networks, status.Agents = listed(status.Interfaces), listed(status.Networks), listed(slices.Clone(status.Agents))
	for i := range status.Agents {
		agent := &status.Agents[i]
		agent.Problems = listed(agent.Problems)
		if agent.Counters == nil {
			agent.Counters = map[string]uint64{}
		}
	}
	return status, nil
}

// health is public, so it holds only fixed phrases.
type health struct {
	Status   string          `json:"status"`
	Problems []publicProblem `json:"problems"`
}

type publicProblem struct {
	Role    string `json:"role"`
	Summary string `json:"summary"`
}

func (s *server) health(w http.ResponseWriter, r *http.Request) {
	h, code := health{"down", []publicProblem{{"admin", "the status is unknown"}}}, http.StatusServiceUnavailable
	if status, err := s.status(r.Context()); err == nil {
		h = healthOf(status.Agents)
	}
	if h.Status != "down" {
		code = http.StatusOK
	}
	writeJSON(w, code, "application/json", h)
}

func healthOf(agents []roster.Report) health {
	h := health{"ok", []publicProblem{}}
	for _, agent := range agents {
		for _, problem := range agent.Problems {
			h.Problems = append(h.Problems, publicProblem{agent.Role, problem.Summary})
		}
		if !agent.Running && len(agent.Problems) == 0 {
			h.Problems = append(h.Problems, publicProblem{agent.Role, "it is not running"})
		}
		if !agent.Healthy || len(h.Problems) > 0 {
			h.Status = "degraded"
		}
	}
	if !slices.ContainsFunc(agents, func(a roster.Report) bool { return a.Role == "monitor" && a.Running }) {
		h.Status = "down"
	}
	return h
}
