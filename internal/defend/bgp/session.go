package bgp

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/osrg/gobgp/v4/api"
	"github.com/osrg/gobgp/v4/pkg/apiutil"
	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"
	"github.com/osrg/gobgp/v4/pkg/server"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/defend/bgp/route"
	"github.com/weir/weir/internal/rule"
)

const (
	connectRetry = 5 // seconds
	// maxReceived bounds the routes of one family that a peer may send. GoBGP keeps even those that it rejects.
	maxReceived = 5000
)

// session is one peer and a speaker of its own. So each peer has its own routes and attributes,
// and nothing can pass from one to another.
type session struct {
	Peer
	settings route.Settings
	speaker  *server.BgpServer
	started  bool
	table    route.Table
	given    map[route.Key]route.Route // to the speaker
}

func newSession(ctx context.Context, cfg Config, p Peer, log *slog.Logger) (*session, error) {
	s := &session{Peer: p, settings: cfg.settings(p), given: map[route.Key]route.Route{}}
	s.speaker = server.NewBgpServer(server.LoggerOption(slog.New(speakerLog{log.Handler()}), new(slog.LevelVar)))
	go s.speaker.Serve()
	err := s.speaker.StartBgp(ctx, &api.StartBgpRequest{Global: &api.Global{Asn: cfg.LocalAS, RouterId: cfg.RouterID.String(), ListenPort: -1}})
	if err == nil {
		err = s.rejectReceived(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start BGP for %v: %w", p.Address, err), s.close())
	}
	return s, nil
}

// rejectReceived lets only weir's own routes into the table.
func (s *session) rejectReceived(ctx context.Context) error {
	own := &api.Policy{Name: "own", Statements: []*api.Statement{{
		Name:       "own",
		Conditions: &api.Conditions{RouteType: api.Conditions_ROUTE_TYPE_LOCAL},
		Actions:    &api.Actions{RouteAction: api.RouteAction_ROUTE_ACTION_ACCEPT},
	}}}
	if err := s.speaker.AddPolicy(ctx, &api.AddPolicyRequest{Policy: own}); err != nil {
		return err
	}
	return s.speaker.SetPolicyAssignment(ctx, &api.SetPolicyAssignmentRequest{Assignment: &api.PolicyAssignment{
		Name: "global", Direction: api.PolicyDirection_POLICY_DIRECTION_IMPORT,
		Policies: []*api.Policy{own}, DefaultAction: api.RouteAction_ROUTE_ACTION_REJECT,
	}})
}

func (s *session) families() (families []wire.Family) {
	if s.settings.Takes(rule.Drop) {
		families = append(families, wire.RF_FS_IPv4_UC, wire.RF_FS_IPv6_UC)
	}
	if s.settings.Takes(rule.Blackhole) || s.settings.Takes(rule.Divert) {
		families = append(families, wire.RF_IPv4_UC, wire.RF_IPv6_UC)
	}
	return families
}

// start begins to connect. The routes must be in place: End-of-RIB makes the peer forget all others.
func (s *session) start(ctx context.Context, cfg Config) error {
	hold := uint64(s.holdTime() / time.Second)
	peer := &api.Peer{
		Conf:         &api.PeerConf{NeighborAddress: s.Address.String(), PeerAsn: s.AS, AuthPassword: s.Password},
		Transport:    &api.Transport{RemotePort: uint32(s.port())},
		Timers:       &api.Timers{Config: &api.TimersConfig{ConnectRetry: connectRetry, HoldTime: hold, KeepaliveInterval: hold / 3}},
		EbgpMultihop: &api.EbgpMultihop{Enabled: s.Multihop > 0, MultihopTtl: uint32(s.Multihop)},
	}
	if s.LocalAddress.IsValid() {
		peer.Transport.LocalAddress = s.LocalAddress.String()
	}
	if cfg.GracefulRestart {
		// Any start may be a restart. weir has no use for the peer's routes, so it hardly waits for them.
		peer.GracefulRestart = &api.GracefulRestart{Enabled: true, RestartTime: uint32(cfg.RestartTime / time.Second), LocalRestarting: true, DeferralTime: 1}
	}
	for _, f := range s.families() {
		family := apiutil.ToApiFamily(f.Afi(), f.Safi())
		peer.AfiSafis = append(peer.AfiSafis, &api.AfiSafi{
			Config:            &api.AfiSafiConfig{Family: family, Enabled: true},
			MpGracefulRestart: &api.MpGracefulRestart{Config: &api.MpGracefulRestartConfig{Enabled: cfg.GracefulRestart}},
			PrefixLimits:      &api.PrefixLimit{Family: family, MaxPrefixes: maxReceived},
		})
	}
	err := s.speaker.AddPeer(ctx, &api.AddPeerRequest{Peer: peer})
	s.started = err == nil
	return err
}

// update makes the speaker's routes those of the plan.
func (s *session) update(plan defend.Plan) error {
	s.table = s.settings.Build(plan, s.table, time.Now())
	var problems []error
	for _, step := range s.table.Steps(s.given) {
		problems = append(problems, s.take(step))
	}
	return errors.Join(problems...)
}

func (s *session) take(step route.Step) error {
	r := s.given[step.Key]
	if step.Announce {
		r = s.table.Routes[step.Key]
	}
	path, err := pathOf(r)
	switch {
	case err != nil:
	case step.Announce:
		if _, err = s.speaker.AddPath(apiutil.AddPathRequest{Paths: []*apiutil.Path{path}}); err == nil {
			s.given[step.Key] = r
		}
	default:
		if err = s.speaker.DeletePath(apiutil.DeletePathRequest{Paths: []*apiutil.Path{path}}); err == nil {
			delete(s.given, step.Key)
		}
	}
	return err
}

// The states that are not those of RFC 4271.
const (
	notStarted = "not started"
	syncing    = "synchronising"
	overrun    = "closed, as the router sent too many routes"

	established = "established"
)

func (s *session) state(ctx context.Context) (string, error) {
	state := notStarted
	err := s.speaker.ListPeer(ctx, &api.ListPeerRequest{}, func(p *api.Peer) {
		state = strings.ToLower(strings.TrimPrefix(p.GetState().GetSessionState().String(), "SESSION_STATE_"))
		if p.GetState().GetAdminState() == api.PeerState_ADMIN_STATE_PFX_CT {
			state = overrun
		} else if state == established && p.GetGracefulRestart().GetLocalRestarting() {
			state = syncing
		}
	})
	return state, err
}

// revive tries a session again that GoBGP has closed for good.
func (s *session) revive(ctx context.Context) error {
	if state, err := s.state(ctx); state != overrun {
		return err
	}
	return s.speaker.EnablePeer(ctx, &api.EnablePeerRequest{Address: s.Address.String()})
}

// outgoing returns the session's state and, if it is established, its outgoing table.
func (s *session) outgoing(ctx context.Context) (string, map[route.Key]route.Route, error) {
	state, err := s.state(ctx)
	if state != established {
		return state, nil, err
	}
	out := map[route.Key]route.Route{}
	for _, family := range s.families() {
		request := apiutil.ListPathRequest{TableType: api.TableType_TABLE_TYPE_ADJ_OUT, Name: s.Address.String(), Family: family}
		err = errors.Join(err, s.speaker.ListPath(request, func(nlri wire.NLRI, _ []*apiutil.Path) {
			raw, _ := nlri.Serialize() // it was parsed from these bytes
			key := route.KeyOf(family.Safi() == wire.SAFI_FLOW_SPEC_UNICAST, family.Afi() == wire.AFI_IP6, raw)
			out[key] = s.given[key]
		}))
	}
	return state, out, err
}

func (s *session) read(ctx context.Context) (map[string]defend.Reading, error) {
	state, out, err := s.outgoing(ctx)
	return s.table.Readings(out, func(r route.Route) string {
		if state != established {
			return "the session is down (" + state + ")"
		}
		return fmt.Sprintf("the route is not sent: does the router have the family %v?", familyOf(r))
	}), err
}

// close sends no notification where graceful restart was agreed, so that the routes stay.
func (s *session) close() error {
	err := s.speaker.StopBgp(context.Background(), &api.StopBgpRequest{AllowGracefulRestart: true})
	s.speaker.Stop() // only this ends its BFD goroutine
	return err
}
