package bgp

import (
	"github.com/osrg/gobgp/v4/pkg/apiutil"
	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"github.com/weir/weir/internal/defend/bgp/route"
)

func familyOf(r route.Route) wire.Family {
	afi, safi := uint16(wire.AFI_IP), uint8(wire.SAFI_UNICAST)
	if r.Dst.Addr().Is6() {
		afi = wire.AFI_IP6
	}
	if r.IsFlowSpec() {
		safi = wire.SAFI_FLOW_SPEC_UNICAST
	}
	return wire.NewFamily(afi, safi)
}

// pathOf returns a route as GoBGP takes it.
func pathOf(r route.Route) (*apiutil.Path, error) {
	family := familyOf(r)
	nlri, err := wire.NLRIFromSlice(family, r.NLRI)
	if err != nil {
		return nil, err
	}
	reach, err := wire.NewPathAttributeMpReachNLRI(family, []wire.PathNLRI{{NLRI: nlri}}, r.NextHop)
	if err != nil {
		return nil, err
	}
	attrs := []wire.PathAttributeInterface{wire.NewPathAttributeOrigin(wire.BGP_ORIGIN_ATTR_TYPE_IGP), reach}
	if r.Filters() { // a rate of zero drops, and a route with no action accepts
		rate := wire.NewTrafficRateExtended(0, float32(r.BytesPerSecond()))
		attrs = append(attrs, wire.NewPathAttributeExtendedCommunities([]wire.ExtendedCommunityInterface{rate}))
	}
	var standard []uint32
	var large []*wire.LargeCommunity
	for _, c := range r.Communities {
		if len(c) == 2 {
			standard = append(standard, c[0]<<16|c[1])
		} else {
			large = append(large, wire.NewLargeCommunity(c[0], c[1], c[2]))
		}
	}
	if len(standard) > 0 {
		attrs = append(attrs, wire.NewPathAttributeCommunities(standard))
	}
	if len(large) > 0 {
		attrs = append(attrs, wire.NewPathAttributeLargeCommunities(large))
	}
	return &apiutil.Path{Family: family, Nlri: nlri, Attrs: attrs}, nil
}
