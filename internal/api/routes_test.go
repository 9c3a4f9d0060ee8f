package api

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/agent/roster"
	"github.com/weir/weir/internal/store"
)

func TestIncidents(t *testing.T) {
	r := newRig(t)
	equal(t, "none", r.get(admin, "/incidents"), `{"incidents":[]}`+"\n")
	inc := r.raise("a", 0).Incident
	r.raise("b", 1)
	r.raise("c", 1)
	fillLists(&inc)
	equal(t, "one", r.get(admin, "/incidents/a"), string(must(json.Marshal(inc)))+"\n")

	first := decode[IncidentPage](r.get(admin, "/incidents?limit=1&target=192.0.2.0/24&severity=attack&verdict=none"))
	rest := decode[IncidentPage](r.get(admin, "/incidents?cursor="+url.QueryEscape(first.Next)))
	equal(t, "pages", first.Incidents[0].ID+rest.Incidents[0].ID+rest.Incidents[1].ID+rest.Next, "cba")
	equal(t, "until", len(decode[IncidentPage](r.get(admin, "/incidents?until=2021-06-05T00:00:30Z")).Incidents), 1)

	for _, query := range []string{"limit=501", "limit=0", "cursor=x", "target=x", "state=x", "since=yesterday", "sevrity=attack"} {
		r.expect(422, admin, "GET /incidents?"+query, "")
	}
	r.expect(404, admin, "GET /incidents/z", "")
	r.expect(404, admin, "GET /incidents/a/capture", "")
	for _, path := range []string{"/incidents", "/rules", "/rules?state=all", "/status", "/agents", "/audit", "/models", "/tokens", "/stats/traffic", "/stats/targets", "/stats/incidents?by=source"} {
		equal(t, path+" has a null", strings.Contains(r.get(admin, path), "null"), false)
	}
}

func TestPrefixesAreStringsInTheDocument(t *testing.T) {
	type schema struct{ Properties map[string]struct{ Type any } }
	document := decode[struct {
		Components struct{ Schemas map[string]schema }
	}](newRig(t).get(admin, "/openapi.json"))
	for name, field := range map[string]string{"Incident": "target", "Source": "prefix", "Rollup": "target", "Match": "dst", "Rule": "action", "ProposedRule": "tcpdump", "DefenceStatus": "mode"} {
		equal[any](t, name, document.Components.Schemas[name].Properties[field].Type, "string")
	}
}

func TestChangesAreAudited(t *testing.T) {
	r := newRig(t)
	r.raise("a", 0)
	must(r.AddModel(t.Context(), []byte("model"), true, ""))
	ann := r.token("ann", store.Admin, "")

	contains(t, r.expect(200, ann, "PUT /incidents/a/verdict", `{"verdict":"false-alarm","note":"a test"}`), `"verdict":"false-alarm"`)
	r.expect(422, ann, "PUT /incidents/a/verdict", `{"verdict":"maybe"}`)
	r.expect(404, ann, "PUT /incidents/z/verdict", `{"verdict":"attack"}`)
	contains(t, r.get(ann, "/models"), `"active":1`)
	contains(t, r.expect(200, ann, "POST /models/rollback", ""), `"version":0`)
	r.expect(409, ann, "POST /models/rollback", "")
	r.expect(204, ann, "POST /alerts/test", `{"receiver":"ops"}`)
	r.expect(204, ann, "POST /config/reload", "")
	r.locked(func() { r.failure = errors.New("weir.yaml:3: unknown key") })
	contains(t, r.expect(422, ann, "POST /config/reload", ""), "weir.yaml:3: unknown key")
	r.expect(204, ann, "DELETE /tokens/ann", "")

	var trail []string
	for cursor := int64(100); cursor != 0; {
		page := decode[AuditPage](r.get(admin, fmt.Sprint("/audit?limit=3&cursor=", cursor)))
		for _, e := range page.Entries {
			trail = append(trail, strings.TrimSpace(e.Actor+" "+e.Action+" "+e.Subject+" "+e.Detail))
		}
		cursor = page.Next
	}
	equal(t, "trail", trail, []string{
		"ann token-revoke ann", "ann reload config failed", "ann reload config", "ann alert-test ops",
		"ann rollback model version 0 is active", "ann verdict a false-alarm: a test", "admin token-create ann admin",
	})
	r.locked(func() { equal(t, "judged", r.judged, []string{"a"}) })
}

func TestTrafficStatistics(t *testing.T) {
	r := newRig(t)
	host := netip.MustParsePrefix("192.0.2.10/32")
	must(0, r.AddTraffic(t.Context(), []store.Rollup{{Time: epoch, Bytes: 9}, {Time: epoch.Add(time.Minute), Bytes: 1}, {Time: epoch, Target: host, Bytes: 4}}))
	const until = "until=2021-06-05T01:00:00Z"
	equal(t, "minutes", len(decode[Traffic](r.get(admin, "/stats/traffic?"+until)).Traffic), 2)
	contains(t, r.get(admin, "/stats/traffic?since=2021-06-01T00:00:00Z&"+until), `"step":"hour"`, `"bytes":10,`)
	contains(t, r.get(admin, "/stats/traffic?target=192.0.2.10&"+until), `"bytes":4,`)
	equal(t, "top", decode[Traffic](r.get(admin, "/stats/targets?"+until)).Traffic, []store.Rollup{{Target: host, Bytes: 4}})
	for _, query := range []string{
		"traffic?since=2019-01-01T00:00:00Z", "traffic?since=2021-06-01T00:00:00Z&step=minute",
		"traffic?since=2022-01-01T00:00:00Z", "targets?since=2021-05-01T00:00:00Z",
	} {
		r.expect(422, admin, "GET /stats/"+query+"&"+until, "")
	}
}

func TestHealthAndMetrics(t *testing.T) {
	r := newRig(t)
	r.raise("a", 0)
	equal(t, "well", r.get("", "//healthz"), `{"status":"ok","problems":[]}`+"\n")
	contains(t, r.get(admin, "//metrics"), "\nweir_records_total 42\n", `weir_interface_dropped_total{interface="eth0"} 7`,
		`weir_active_incidents{severity="attack"} 1`, `weir_agent_healthy{role="monitor"} 1`,
		`weir_agent_events_total{event="suspects",role="monitor"} 3`, "go_goroutines")

	r.locked(func() {
		r.status.Agents[1] = roster.Report{Role: "archivist", Running: true, Problems: []roster.Problem{{Summary: "the disk is full", Detail: "private"}}}
	})
	equal(t, "degraded", r.get("", "//healthz"), `{"status":"degraded","problems":[{"role":"archivist","summary":"the disk is full"}]}`+"\n")
	r.locked(func() { r.status.Agents[0].Running = false })
	contains(t, r.expect(503, "", "GET //healthz", ""), `"down"`, `"monitor"`)
	r.locked(func() { r.failure = errors.New("private") })
	equal(t, "the cause is public", strings.Contains(r.expect(503, "", "GET //healthz", ""), "private"), false)
	r.expect(500, admin, "GET //metrics", "")
}

func TestAdminTokenIsMadeOnce(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "admin-token")
	equal(t, "token", must(AdminToken(dir)), must(AdminToken(dir)))
	if runtime.GOOS != "windows" {
		equal(t, "mode", must(os.Stat(path)).Mode(), 0o600)
	}
	must(0, os.WriteFile(path, []byte("\n"), 0o600))
	_, err := AdminToken(dir)
	equal(t, "an empty file is refused", err != nil, true)
}

func TestLocalClientTrustsOnlyItsDaemon(t *testing.T) {
	r, dir := newRig(t), t.TempDir()
	r.raise("abc", 0)
	unlock := must(store.Lock(dir))
	must(0, os.WriteFile(filepath.Join(dir, "admin-token"), []byte(admin+"\r\n"), 0o600))
	pin := func(certificate []byte) *Client {
		must(0, WriteEndpoint(dir, Endpoint{r.server.URL, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))}))
		return must(Local(dir))
	}
	equal(t, "found", must(pin(r.server.Certificate().Raw).Find(t.Context(), "a")).ID, "abc")
	_, err := pin([]byte("another")).Find(t.Context(), "a")
	contains(t, err.Error(), "certificate is not the one")

	unlock()
	_, err = Local(dir)
	equal(t, "a stopped daemon is not called", errors.Is(err, ErrNoDaemon), true)
}
