package api

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weir/weir/internal/store"
)

const (
	// Statistics leave some of the store's readers to everything else.
	maxCounting  = 2
	countTimeout = 30 * time.Second

	day            = 24 * time.Hour
	maxTrafficSpan = 366 * day
	maxTargetsSpan = 7 * day // it reads every target's rows
	maxSteps       = 1500
)

var steps = map[string]time.Duration{"minute": time.Minute, "hour": time.Hour, "day": day}

// Traffic is what was received in a span of time: for each Step or, without one, by each top target.
type Traffic struct {
	Since   time.Time      `json:"since"`
	Until   time.Time      `json:"until"`
	Step    string         `json:"step,omitempty"`
	Traffic []store.Rollup `json:"traffic" nullable:"false"`
}

// Tallies are incidents counted by one dimension.
type Tallies struct {
	By      store.Dimension `json:"by"`
	Tallies []store.Tally   `json:"tallies" nullable:"false"`
}

// Span is the parameters that choose a span of time.
type Span struct {
	Since time.Time `query:"since" doc:"By default, a day before until"`
	Until time.Time `query:"until" doc:"By default, now"`
}

func (s *Span) settle(longest time.Duration) error {
	if s.Until.IsZero() {
		s.Until = time.Now().UTC().Truncate(time.Second)
	}
	if s.Since.IsZero() {
		s.Since = s.Until.Add(-day)
	}
	// A client that counts back from now does so a moment before the server.
	if length := s.Until.Sub(s.Since); length <= 0 || length > longest+time.Minute {
		return huma.Error422UnprocessableEntity(fmt.Sprintf("since must be before until, by at most %d days", longest/day))
	}
	return nil
}

func (s *server) routeStatistics() {
	route(s, operation{"traffic-over-time", http.MethodGet, "/stats/traffic", store.ReadOnly, "Get all traffic, or a target's, over time"}, inTurn(s, s.traffic))
	route(s, operation{"top-targets", http.MethodGet, "/stats/targets", store.ReadOnly, "List the targets that received the most bytes"}, inTurn(s, s.topTargets))
	route(s, operation{"count-incidents", http.MethodGet, "/stats/incidents", store.GroupOnly, "Count incidents by time, target, vector or source"}, inTurn(s, s.tallies))
}

// inTurn makes a costly handler wait for a place, and bounds its time.
func inTurn[I, O any](s *server, handle func(context.Context, *I) (*O, error)) func(context.Context, *I) (*O, error) {
	return func(ctx context.Context, in *I) (*O, error) {
		ctx, cancel := context.WithTimeout(ctx, countTimeout)
		defer cancel()
		select {
		case s.counting <- struct{}{}:
			defer func() { <-s.counting }()
			return handle(ctx, in)
		case <-ctx.Done():
			return nil, fmt.Errorf("wait for other statistics: %w", ctx.Err())
		}
	}
}

func (s *server) traffic(ctx context.Context, in *struct {
	Span
	Target string `query:"target" maxLength:"100" doc:"Exactly this address or prefix. By default, all traffic"`
	Step   string `query:"step" enum:"minute,hour,day" doc:"By default, the shortest that gives at most 1,500 steps"`
},
) (*reply[Traffic], error) {
	target, err := parseTarget(in.Target)
	if err != nil {
		return nil, err
	}
	if err := in.settle(maxTrafficSpan); err != nil {
		return nil, err
	}
	for _, step := range []string{"minute", "hour", "day"} {
		if (in.Step == "" || in.Step == step) && in.Until.Sub(in.Since) <= maxSteps*steps[step] {
			rollups, err := s.store.Traffic(ctx, target, in.Since, in.Until, steps[step])
			return &reply[Traffic]{Traffic{in.Since, in.Until, step, rollups}}, err
		}
	}
	return nil, huma.Error422UnprocessableEntity(fmt.Sprintf("that is more than %d steps: take a longer step or a shorter span", maxSteps))
}

func (s *server) topTargets(ctx context.Context, in *struct {
	Span
	Limit int `query:"limit" minimum:"1" maximum:"1500" default:"100"`
},
) (*reply[Traffic], error) {
	if err := in.settle(maxTargetsSpan); err != nil {
		return nil, err
	}
	rollups, err := s.store.TopTargets(ctx, in.Since, in.Until, in.Limit)
	return &reply[Traffic]{Traffic{in.Since, in.Until, "", rollups}}, err
}

func (s *server) tallies(ctx context.Context, in *struct {
	Filters
	By    store.Dimension `query:"by" enum:"time,target,vector,source" default:"time"`
	Step  string          `query:"step" enum:"minute,hour,day" default:"day" doc:"For by=time, in UTC"`
	Limit int             `query:"limit" minimum:"1" maximum:"1500" default:"100"`
},
) (*reply[Tallies], error) {
	filter, err := in.within(callerOf(ctx))
	if err != nil {
		return nil, err
	}
	tallies, err := s.store.Tallies(ctx, filter, in.By, steps[in.Step], in.Limit)
	return &reply[Tallies]{Tallies{in.By, tallies}}, err
}
