package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/rule"
	"github.com/weir/weir/internal/store"
)

func (r *rig) Defend(_ context.Context, request defend.Request) (answer defend.Answer, err error) {
	r.locked(func() { r.asked, answer, err = request, r.answer, r.failure })
	return answer, err
}

func (r *rig) lastAsked() (request defend.Request) {
	r.locked(func() { request = r.asked })
	return request
}

func TestRulesAreListedAndCounted(t *testing.T) {
	r := newRig(t)
	customer := r.token("customer", store.GroupOnly, "web")
	measures := []incident.Measure{
		{ID: "a", Incident: "i", Groups: []string{"web"}, State: incident.Lifted},
		{ID: "b", Incident: "i", Groups: []string{"web"}, State: incident.InForce, Enforcer: "bgp", Created: epoch},
		{ID: "c", Incident: "j", Groups: []string{"mail"}, State: incident.Awaiting, Enforcer: "bgp", Created: epoch.Add(time.Hour)},
	}
	must(0, r.SaveMeasures(t.Context(), measures))
	measures[1].DroppedPackets = 9
	r.locked(func() {
		r.answer = defend.Answer{Measures: measures[1:], Status: defend.Status{Halted: true, Enforcers: []defend.EnforcerStatus{
			{Name: "bgp", DroppedBytes: 70, Peers: []defend.Peer{{Address: netip.MustParseAddr("192.0.2.2"), Up: true}}},
		}}}
	})
	list := func(token, query, want string) RulePage {
		t.Helper()
		page, got := decode[RulePage](r.get(token, "/rules?"+query)), ""
		for _, m := range page.Measures {
			got += fmt.Sprint(m.ID, m.DroppedPackets)
		}
		equal(t, query, got, want)
		return page
	}
	equal(t, "halted", list(admin, "", "c0b9").Status.Halted, true)
	list(admin, "id=b", "b9")
	list(admin, "incident=i", "b9a0")
	list(admin, "state=lifted", "a0")
	list(admin, "state=all&cursor="+list(admin, "state=all&limit=2", "c0b9").Next, "a0")
	equal(t, "the status for a group", list(customer, "", "b9").Status, nil)
	list(customer, "state=all", "b9a0")
	list(customer, "incident=j", "")
	r.expect(403, customer, "GET /rules?group=mail", "")
	contains(t, r.get(admin, "//metrics"), `weir_measures{enforcer="bgp",state="active"} 1`, `weir_measures{enforcer="bgp",state="paused"} 0`,
		`weir_dropped_bytes_total{enforcer="bgp"} 70`, "weir_defence_halted 1", `weir_bgp_peer_up{enforcer="bgp",peer="192.0.2.2"} 1`)

	r.locked(func() { r.failure = errors.New("it is restarting") })
	r.expect(503, admin, "GET /rules", "")
	r.expect(503, admin, "DELETE /rules", "")
	list(admin, "state=all", "c0b0a0")
}

func TestCommandsReachTheDefenderAndTheTrail(t *testing.T) {
	r := newRig(t)
	ann := r.token("ann", store.Admin, "")
	for call, want := range map[string]defend.Request{
		"DELETE /rules": {Command: defend.Halt}, "POST /rules/resume": {Command: defend.Resume},
		"DELETE /rules/a": {Command: defend.Unblock, ID: "a"}, "POST /rules/a/approve": {Command: defend.Grant, ID: "a"},
	} {
		r.expect(200, ann, call, "")
		want.Actor = "ann"
		equal(t, call, r.lastAsked(), want)
	}
	r.expect(404, ann, "DELETE /rules/", "") // an empty id must not halt

	large := rule.Rule{Action: rule.Drop, Match: rule.Match{
		Dst: netip.MustParsePrefix("2001:db8::1/128"), Protocols: rule.Values(17), Payload: []byte{1}, Fragments: rule.Unfragmented,
	}}
	for i := range rule.MaxSources {
		source := "2001:1db8:1111:2222:3333:4444:%s:" + fmt.Sprintf("%x/128", 0x1000+i)
		large.Sources = append(large.Sources, netip.MustParsePrefix(fmt.Sprintf(source, "5555")))
		large.Except = append(large.Except, netip.MustParsePrefix(fmt.Sprintf(source, "6666")))
	}
	r.expect(200, ann, "POST /rules", string(must(json.MarshalIndent(Block{Rule: large}, "", "    "))))
	equal(t, "block", r.lastAsked(), defend.Request{Command: defend.Block, Actor: "ann", Rule: &large, For: time.Hour})

	const body = `{"rule": {"action": "drop", "match": {"dst": "192.0.2.1/32"%s}}%s}`
	for _, bad := range [][2]string{
		{`, "dst_ports": [{"lo": 1, "hi": 1}]`}, {`, "ttl": [{"lo": 1, "hi": 65537}]`}, {`, "sources": ["x"]`}, {`, "source": ["10.0.0.0/8"]`},
		{"", `, "seconds": 0`}, {"", fmt.Sprint(`, "seconds": `, int(defend.MaxBlock.Seconds())+1)},
	} {
		r.expect(422, ann, "POST /rules", fmt.Sprintf(body, bad[0], bad[1]))
	}
	r.expect(413, ann, "POST /rules", strings.Repeat(" ", maxRuleBytes+1))
	r.locked(func() { r.answer = defend.Answer{Refusal: "it is not yours"} })
	contains(t, r.expect(422, ann, "POST /rules", fmt.Sprintf(body, "", "")), "it is not yours")
	r.locked(func() { r.answer.Unknown = true })
	r.expect(404, ann, "DELETE /rules/x", "")
	contains(t, r.get(admin, "/audit"), `"actor":"ann","action":"halt","subject":"defence","detail":"done"`,
		"refused: ports need the protocol", "refused: it is not yours; drop all traffic to 192.0.2.1, for 1h0m0s", `"action":"unblock","subject":"x"`)
}
