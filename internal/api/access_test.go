package api

import (
	"bufio"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/store"
)

func TestEveryRouteChecksItsToken(t *testing.T) {
	r := newRig(t)
	reader, customer, revoked := r.token("reader", store.ReadOnly, ""), r.token("customer", store.GroupOnly, "web"), r.token("old", store.Admin, "")
	r.expect(204, admin, "DELETE /tokens/old", "")

	calls := []string{"GET //metrics", "GET /openapi.json", "GET /openapi.yaml", "GET //", "GET //docs", "GET //healthz/", "GET /nothing", "PATCH /status"}
	for path, methods := range decode[struct{ Paths map[string]map[string]any }](r.get(admin, "/openapi.json")).Paths {
		for method := range methods {
			calls = append(calls, strings.ToUpper(method)+" "+regexp.MustCompile(`\{\w+\}`).ReplaceAllString(strings.TrimPrefix(path, base), "x"))
		}
	}
	equal(t, "the document has the routes", len(calls) > 20, true)
	ofGroups := []string{"GET /incidents", "GET /incidents/x", "GET /incidents/x/capture", "GET /events", "GET /stats/incidents", "GET /rules"}
	for _, call := range calls {
		for _, token := range []string{"", "wrong", admin[1:], admin + "x", revoked} {
			r.expect(401, token, call, "")
		}
		status, _ := r.open(reader, call, "")
		equal(t, call+" is refused to a reader", status == 403, !strings.HasPrefix(call, "GET") || call == "GET /tokens")
		status, _ = r.open(customer, call, "")
		equal(t, call+" is refused to a group", status == 403, !slices.Contains(ofGroups, call))
	}
}

func TestAGroupSeesOnlyItsOwn(t *testing.T) {
	r := newRig(t)
	customer := r.token("customer", store.GroupOnly, "web")
	_, stream := r.open(customer, "GET /events", "")
	r.raise("theirs", 0, "mail")
	r.raise("nobodys", 1)
	r.raise("ours", 2, "mail", "web")
	for _, id := range []string{"theirs", "ours"} {
		must(0, r.AppendCapture(t.Context(), id, []byte("of ")))
		must(0, r.AppendCapture(t.Context(), id, []byte(id)))
	}

	page := decode[IncidentPage](r.get(customer, "/incidents?state=all"))
	equal(t, "incidents", len(page.Incidents), 1)
	equal(t, "capture", r.get(customer, "/incidents/ours/capture"), "of ours")
	equal(t, "tally", decode[Tallies](r.get(customer, "/stats/incidents?by=vector")).Tallies[0].Incidents, 1)
	for _, path := range []string{"/incidents/theirs", "/incidents/nobodys", "/incidents/theirs/capture", "/incidents?group=mail", "/stats/incidents?group=mail"} {
		r.expect(403, customer, "GET "+path, "")
	}
	e := nextEvent(bufio.NewScanner(stream))
	equal(t, "first event", e.Incident, page.Incidents[0])
	equal(t, "its receivers", e.Receivers, nil)
}

func nextEvent(lines *bufio.Scanner) incident.Event {
	for lines.Scan() {
		if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
			return decode[incident.Event](data)
		}
	}
	return incident.Event{}
}

func TestStreamsAreCappedAndEnd(t *testing.T) {
	r := newRig(t)
	reader := r.token("reader", store.ReadOnly, "")
	var revoked []io.Reader
	for range maxStreamsOfToken {
		_, stream := r.open(reader, "GET /events", "")
		revoked = append(revoked, stream)
	}
	r.expect(429, reader, "GET /events", "")
	_, other := r.open(admin, "GET /events", "")

	r.expect(204, admin, "DELETE /tokens/reader", "")
	r.raise("a", 0)
	for _, stream := range revoked {
		equal(t, "a revoked stream", string(must(io.ReadAll(stream))), ": connected\n\n")
	}
	lines := bufio.NewScanner(other)
	equal(t, "receivers in the other stream", nextEvent(lines).Receivers, []string{"ops"})
	r.locked(func() { close(r.listeners[maxStreamsOfToken]) })
	equal(t, "after falling behind", nextEvent(lines).Incident.ID, "")

	status, _ := r.open(r.token("reader", store.ReadOnly, ""), "GET /events", "")
	equal(t, "a new stream", status, 200)
}

func TestBadTokenRequests(t *testing.T) {
	r := newRig(t)
	secret := r.token("ann", store.Admin, "")
	for body, status := range map[string]int{
		`{"name":"ann","role":"admin"}`:                  409,
		`{"name":"Admin","role":"admin"}`:                422,
		`{"name":"a\nb","role":"admin"}`:                 422,
		`{"name":"a","role":"root"}`:                     422,
		`{"name":"a","role":"group"}`:                    422,
		`{"name":"a","role":"group","group":"dns"}`:      422,
		`{"name":"a","role":"admin","group":"web"}`:      422,
		`{"name":"` + strings.Repeat("a", 20_000) + `"}`: 413,
		`{`: 400,
	} {
		r.expect(status, admin, "POST /tokens", body)
	}
	r.expect(404, admin, "DELETE /tokens/bob", "")
	list := r.get(admin, "/tokens")
	equal(t, "tokens", len(decode[TokenList](list).Tokens), 1)
	equal(t, "the secret is shown again", strings.Contains(list+r.get(admin, "/audit"), secret), false)
}
